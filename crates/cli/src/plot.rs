//! `hotcold plot`: figures from the stored data alone.

use std::fs;
use std::path::{Path, PathBuf};

use hotcold_analysis::collection::Collection;
use hotcold_analysis::summary::Run;
use hotcold_chart::{Drawing, Drawn, Format};
use hotcold_experiment::figure::{Figure, length_cm};
use hotcold_model::Problem;
use hotcold_report::explanation::{self, Story};
use hotcold_store::{MANIFEST, REPORT};
use rayon::prelude::*;

use crate::exit::Exit;
use crate::stored::{self, Several};
use crate::{args, experiments, terminal};

/// Where a run keeps its figures.
pub const DIRECTORY: &str = "plots";

/// The formats in which every run and comparison writes its figures.
pub const USUAL_FORMATS: [Format; 2] = [Format::Svg, Format::Png];

/// Writes each figure in each format, with its values beside it. Returns the figures' files.
pub fn write(drawn: &Drawn, formats: &[Format], out: &Path) -> Result<Vec<PathBuf>, Problem> {
    say_notes(drawn);
    hotcold_store::make_directory(out)?;
    let write = |drawing: &Drawing| {
        let values = hotcold_store::csv(&drawing.values.header, &drawing.values.rows);
        hotcold_store::replace(&values_file(drawing, out), &values)?;
        let write = |format: &Format| {
            let file = figure_file(drawing, *format, out);
            hotcold_store::replace(&file, &drawing.encode(*format)?).map(|()| file)
        };
        formats.iter().map(write).collect()
    };
    let files: Result<Vec<Vec<PathBuf>>, Problem> = drawn.drawings.par_iter().map(write).collect();
    Ok(files?.concat())
}

/// Refuses to replace a file that hotcold did not draw. Earlier releases did not mark their PNGs, so
/// in a directory that hotcold has made for its figures, those are taken to be its own.
pub fn refuse_foreign(
    drawn: &Drawn,
    formats: &[Format],
    out: &Path,
    is_own_directory: bool,
) -> Result<(), Exit> {
    let foreign = drawn.drawings.iter().find_map(|drawing| {
        let values = Some(values_file(drawing, out))
            .filter(|it| hotcold_store::is_foreign(it, &values_start(drawing)));
        let figure = |format: &Format| {
            let file = figure_file(drawing, *format, out);
            let is_own = format.is_own(&fs::read(&file).ok()?)
                || (is_own_directory && *format == Format::Png);
            (!is_own).then_some(file)
        };
        formats.iter().find_map(figure).or(values)
    });
    foreign.map_or(Ok(()), |file| Err(Exit::bad_input(hotcold_store::in_the_way(&file))))
}

fn figure_file(drawing: &Drawing, format: Format, out: &Path) -> PathBuf {
    out.join(format!("{}.{}", drawing.name, format.extension()))
}

fn values_start(drawing: &Drawing) -> String {
    drawing.values.header[..3].join(",")
}

pub fn say_notes(drawn: &Drawn) {
    for note in &drawn.notes {
        terminal::note(&terminal::paragraph(&format!("note: {note}"), ""));
    }
}

/// NAME.csv, unless that is or could be a file of another kind, such as a run's own latency.csv.
fn values_file(drawing: &Drawing, out: &Path) -> PathBuf {
    let plain = out.join(format!("{}.csv", drawing.name));
    let is_foreign = hotcold_store::is_foreign(&plain, &values_start(drawing));
    let has_results = [MANIFEST, REPORT].iter().any(|name| out.join(name).exists());
    if is_foreign || has_results { plain.with_extension("values.csv") } else { plain }
}

/// Draws all figures of a run. `stories` are its explanations.
pub fn draw(run: &Run, stories: &[Story<'_>], width_cm: Option<f64>) -> Result<Drawn, Problem> {
    let mut drawn = hotcold_plot::draw_usual(&Collection::of_run(run), width_cm)?;
    let usual = drawn.drawings.len();
    hotcold_plot::draw_timelines(run, width_cm, &mut drawn)?;
    // A single point has only single bars, so its timeline says more.
    if run.summary.len() == 1 {
        drawn.drawings.rotate_left(usual);
    }
    explanation::draw_times(run, &mut drawn)?;
    explanation::draw_flames(stories, &[&run.manifest], &mut drawn)?;
    Ok(drawn)
}

pub fn plot(arguments: &args::PlotArgs) -> Result<(), Exit> {
    let width = arguments.width.as_deref().map(length_cm).transpose();
    let width = width.map_err(|problem| Exit::bad_input(problem.within("--width")))?;
    let asked = arguments.figures.as_deref().map(figures_in).transpose()?;
    let asked =
        asked.map(|it| hotcold_plot::at_width(it, width)).transpose().map_err(Exit::bad_input)?;
    let single = stored::single(&arguments.runs);
    let drawn = if let Some(directory) = single {
        let run = stored::read(directory)?;
        match asked {
            Some(figures) => hotcold_plot::draw(&Collection::of_run(&run), &figures),
            None => draw(&run, &explanation::within(&run), width),
        }
    } else {
        let mut several = Several::read(&arguments.runs)?;
        several.check_overlap(asked.is_none())?;
        match asked {
            Some(figures) => hotcold_plot::draw(&several.runs, &figures),
            None => hotcold_plot::draw_usual(&several.runs, width),
        }
    };
    let drawn = drawn.map_err(Exit::bad_input)?;
    if drawn.drawings.is_empty() {
        say_notes(&drawn);
        return Err(Exit::bad_input(Problem::new(
            "no figure could be drawn",
            "see the notes above",
        )));
    }
    let out = match single {
        Some(directory) => arguments.out.clone().unwrap_or_else(|| directory.join(DIRECTORY)),
        None => stored::output(arguments.out.as_deref(), "plot")?,
    };
    let format = |format: &args::Format| match format {
        args::Format::Svg => Format::Svg,
        args::Format::Png => Format::Png,
        args::Format::Pdf => Format::Pdf,
    };
    let formats: Vec<Format> = arguments.format.iter().map(format).collect();
    refuse_foreign(&drawn, &formats, &out, arguments.out.is_none())?;
    let files = write(&drawn, &formats, &out)?;
    files.iter().for_each(|file| terminal::say(&file.display().to_string()));
    Ok(())
}

pub fn figures_in(path: &Path) -> Result<Vec<Figure>, Exit> {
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
