//! Progress on stderr: a bar on a terminal, and plain lines elsewhere.

use std::time::{Duration, Instant};

use hotcold_analysis::record::ExperimentRecord;
use hotcold_lab::Progress;
use hotcold_model::text;
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};

use crate::terminal::{self, BOLD};

const STEPS: u64 = 1000;

/// Each redraw wakes the terminal, which competes for the measuring cores.
const REDRAWS_PER_S: u8 = 2;

pub struct Meter {
    bar: ProgressBar,
    began: Instant,
    title: String,
    points: usize,
    last: Option<Progress>,
}

impl Meter {
    pub fn new(experiment: &ExperimentRecord) -> Self {
        let style = ProgressStyle::with_template("{wide_bar:.cyan/dim} {percent:>3}%  {msg}")
            .expect("the template is valid");
        let target = if terminal::is_quiet() {
            ProgressDrawTarget::hidden()
        } else {
            ProgressDrawTarget::stderr_with_hz(REDRAWS_PER_S)
        };
        let bar = ProgressBar::with_draw_target(Some(STEPS), target);
        Self {
            bar: bar.with_style(style.progress_chars("━╸─")),
            began: Instant::now(),
            title: terminal::plain(&experiment.name),
            points: experiment.points.len(),
            last: None,
        }
    }

    pub fn show(&mut self, progress: Progress) {
        let (repetition, repetitions) = (progress.repetition, progress.repetitions);
        let left = rough(self.time_left(progress));
        match self.last.replace(progress) {
            None => {
                let plan = format!(
                    "{} x {}",
                    text::counted(self.points as u64, "point"),
                    text::counted(repetitions.into(), "repetition")
                );
                let resumed = if progress.saved > 0 {
                    format!(", {} saved earlier", text::counted(progress.saved as u64, "trial"))
                } else {
                    String::new()
                };
                terminal::progress(&format!(
                    "{BOLD}{}{BOLD:#}: {plan}{resumed}, about {left}",
                    self.title
                ));
            }
            Some(last) if last.repetitions != repetitions => {
                let (needed, each) =
                    (progress.needed, self.time_left(progress) / (repetitions - last.repetitions));
                let time = rough(each.saturating_mul(needed));
                let cap = match needed > repetitions {
                    true => format!(", but `max_repetitions` allows only {repetitions}"),
                    false => String::new(),
                };
                let line = format!(
                    "that precision needs {} repetitions, about {time} in all{cap}",
                    text::grouped(needed.into())
                );
                self.bar.suspend(|| terminal::progress(&line));
            }
            Some(last) if self.bar.is_hidden() && last.saved != progress.saved => {
                let trials = self.points * repetitions as usize;
                terminal::progress(&format!(
                    "{} of {trials} trials saved, {left} left",
                    progress.saved
                ));
            }
            Some(_) => {}
        }
        self.bar.set_message(format!("repetition {repetition} of {repetitions}, {left} left"));
        self.bar
            .set_position((progress.done.div_duration_f64(progress.total) * STEPS as f64) as u64);
    }

    /// The plan's estimate, scaled by the pace so far. Adding a few seconds to both the elapsed and
    /// the planned time keeps the pace from jumping at the start.
    fn time_left(&self, progress: Progress) -> Duration {
        let prior = Duration::from_secs(3);
        let pace = (self.began.elapsed() + prior).div_duration_f64(progress.done + prior);
        progress.total.saturating_sub(progress.done).mul_f64(pace)
    }
}

impl Drop for Meter {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
    }
}

/// Formats an estimated time coarsely, in seconds, minutes or hours.
pub fn rough(time: Duration) -> String {
    match time.as_secs_f64().ceil() as u64 {
        seconds @ ..120 => format!("{seconds} s"),
        seconds @ ..7200 => format!("{} min", (seconds + 30) / 60),
        seconds => format!("{} h", text::rounded(seconds as f64 / 3600.0)),
    }
}
