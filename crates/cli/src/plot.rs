//! `hotcold plot`: figures from the stored data alone.

use std::path::{Path, PathBuf};

use hotcold_analysis::manifest::State;
use hotcold_analysis::summary::Run;
use hotcold_experiment::figure::Figure;
use hotcold_model::Problem;
use hotcold_plot::{Drawn, Format};
use hotcold_report::explanation::{self, Story};

use crate::exit::Exit;
use crate::{args, experiments, terminal};

/// Where a run keeps its figures.
pub const DIRECTORY: &str = "plots";

/// The formats in which every run and comparison writes its figures.
pub const USUAL_FORMATS: [Format; 2] = [Format::Svg, Format::Png];

/// Writes each figure in each format, and returns the files.
pub fn write(drawn: &Drawn, formats: &[Format], out: &Path) -> Result<Vec<PathBuf>, Problem> {
    drawn
        .notes
        .iter()
        .for_each(|note| terminal::note(&terminal::paragraph(&format!("note: {note}"), "")));
    hotcold_store::make_directory(out)?;
    let mut files = Vec::new();
    for (drawing, format) in drawn
        .drawings
        .iter()
        .flat_map(|drawing| formats.iter().map(move |format| (drawing, *format)))
    {
        let file = out.join(format!("{}.{}", drawing.name, format.extension()));
        hotcold_store::replace(&file, &drawing.encode(format)?)?;
        files.push(file);
    }
    Ok(files)
}

/// Draws all figures of a run. `stories` are its explanations.
pub fn draw(run: &Run, stories: &[Story<'_>]) -> Result<Drawn, Problem> {
    let mut drawn = draw_metrics(run)?;
    explanation::draw_times(run, &mut drawn)?;
    explanation::draw_flames(stories, &[&run.manifest], &mut drawn)?;
    Ok(drawn)
}

/// Draws the experiment's own figures, or the default ones if none of its own can be drawn.
fn draw_metrics(run: &Run) -> Result<Drawn, Problem> {
    let own = hotcold_plot::draw(&run.manifest, &run.summary, &run.manifest.experiment.figures)?;
    if !own.drawings.is_empty() || run.manifest.experiment.figures.is_empty() {
        return Ok(own);
    }
    let defaults = hotcold_plot::draw(&run.manifest, &run.summary, &[])?;
    Ok(Drawn {
        notes: [own.notes, vec!["the default figures are drawn instead".into()], defaults.notes]
            .concat(),
        ..defaults
    })
}

/// Reads a run that has trials to show, and warns if it is unfinished.
pub fn read(directory: &Path) -> Result<Run, Exit> {
    let run = hotcold_store::read_run(directory).map_err(Exit::bad_input)?;
    if run.summary.is_empty() {
        return Err(Exit::bad_input(Problem {
            cause: format!("{} holds no trial", directory.display()),
            ..unfinished(directory)
        }));
    }
    if run.manifest.state != State::Complete {
        terminal::note(&terminal::warning(&unfinished(directory)));
    }
    Ok(run)
}

pub fn unfinished(directory: &Path) -> Problem {
    let directory = directory.display().to_string();
    let remedy =
        format!("complete it with `hotcold run --resume --out {}`", terminal::quoted(&directory));
    Problem::new(format!("the run in {directory} is unfinished"), remedy)
}

pub fn plot(arguments: &args::PlotArgs) -> Result<(), Exit> {
    let run = read(&arguments.run)?;
    let drawn = match &arguments.figures {
        Some(path) => hotcold_plot::draw(&run.manifest, &run.summary, &figures_in(path)?)?,
        None => draw(&run, &explanation::within(&run))?,
    };
    let format = |format: &args::Format| match format {
        args::Format::Svg => Format::Svg,
        args::Format::Png => Format::Png,
        args::Format::Pdf => Format::Pdf,
    };
    let formats: Vec<Format> = arguments.format.iter().map(format).collect();
    let files = write(
        &drawn,
        &formats,
        &arguments.out.clone().unwrap_or_else(|| arguments.run.join(DIRECTORY)),
    )?;
    if files.is_empty() {
        return Err(Exit::bad_input(Problem::new(
            "no figure could be drawn",
            "see the notes above",
        )));
    }
    files.iter().for_each(|file| terminal::say(&file.display().to_string()));
    Ok(())
}

fn figures_in(path: &Path) -> Result<Vec<Figure>, Exit> {
    let figures = experiments::parse(&experiments::read(path)?)?.figures;
    if figures.is_empty() {
        let remedy = "`hotcold show ruan-2003` has examples";
        return Err(Exit::bad_input(Problem::new(
            format!("{} has no [[figure]]", path.display()),
            remedy,
        )));
    }
    Ok(figures)
}
