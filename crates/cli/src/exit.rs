//! How a command ends when it does not succeed.

use std::process::ExitCode;

use annotate_snippets::{AnnotationKind, Group, Level, Renderer, Snippet};
use hotcold_experiment::file;
use hotcold_experiment::file::secrets::Secrets;
use hotcold_experiment::file::source::{Mistake, Origin, Source};
use hotcold_model::Problem;

use crate::terminal::{self, ERROR, HELP};

const REGRESSION: u8 = 1;
const BAD_INPUT: u8 = 2;
const FAILED: u8 = 3;
/// `git bisect run` skips a commit on this status.
const UNDECIDED: u8 = 125;
const INTERRUPTED: u8 = 130;

pub struct Exit {
    status: u8,
    message: String,
    /// A final line of advice. It is kept even if the error turns out to be an interruption.
    note: String,
}

/// A problem that is not marked as bad input is a failure to measure.
impl From<Problem> for Exit {
    fn from(problem: Problem) -> Self {
        Self::new(FAILED, &problem)
    }
}

impl Exit {
    fn new(status: u8, problem: &Problem) -> Self {
        let mut message = format!("{ERROR}error{ERROR:#}: {}", terminal::plain(&problem.cause));
        if !problem.remedy.is_empty() {
            message += &format!("\n{HELP}help{HELP:#}: {}", terminal::plain(&problem.remedy));
        }
        Self::plain(status, message)
    }

    fn plain(status: u8, message: String) -> Self {
        Self { status, message, note: String::new() }
    }

    pub fn bad_input(problem: Problem) -> Self {
        Self::new(BAD_INPUT, &problem)
    }

    pub fn interrupted() -> Self {
        Self::plain(INTERRUPTED, "interrupted".into())
    }

    /// Reports a failure to measure as an interruption. Call this after Ctrl-C, which causes such
    /// failures.
    pub fn interrupting(self) -> Self {
        if self.status == FAILED { Self { note: self.note, ..Self::interrupted() } } else { self }
    }

    pub fn regression() -> Self {
        Self::plain(REGRESSION, String::new())
    }

    pub fn undecided() -> Self {
        Self::plain(UNDECIDED, String::new())
    }

    pub fn undecided_if_failed(self) -> Self {
        Self { status: if self.status == FAILED { UNDECIDED } else { self.status }, ..self }
    }

    /// Shows the line of the experiment that is wrong.
    pub fn mistake(source: &Source, Mistake { problem, origin }: Mistake) -> Self {
        let span = match origin {
            Origin::File(span) => span,
            Origin::Override(assignment) => {
                let assignment = file::masked_override(&assignment);
                return Self::bad_input(problem.within(format!("--set {assignment}")));
            }
            Origin::Default => return Self::bad_input(problem.within(&source.path)),
        };
        let (cause, remedy) = (terminal::plain(&problem.cause), terminal::plain(&problem.remedy));
        let text = file::masked(&source.text);
        let snippet = Snippet::source(&text)
            .path(&source.path)
            .annotation(AnnotationKind::Primary.span(span));
        let group = Group::with_title(Level::ERROR.primary_title(cause))
            .element(snippet)
            .element(Level::HELP.message(remedy));
        Self::plain(BAD_INPUT, Renderer::styled().render(&[group]))
    }

    /// The same, without the secrets that another program's output may have brought in.
    pub fn without(self, secrets: &Secrets) -> Self {
        if self.status == FAILED {
            Self { message: secrets.scrub(&self.message), ..self }
        } else {
            self
        }
    }

    /// Sets the line that is printed after the error.
    pub fn noting(self, note: &str) -> Self {
        Self { note: terminal::plain(note), ..self }
    }

    pub fn report(self) -> ExitCode {
        [self.message, self.note]
            .iter()
            .filter(|text| !text.is_empty())
            .for_each(|text| terminal::note(text));
        self.status.into()
    }
}
