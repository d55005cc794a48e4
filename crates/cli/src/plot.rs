//! `hotcold plot`: figures from the stored data alone.

use std::path::{Path, PathBuf};

use hotcold_lab::store;
use hotcold_model::Problem;
use hotcold_model::figure::Figure;
use hotcold_model::manifest::{Manifest, State};
use hotcold_model::summary::{PointSummary, summarise};
use hotcold_plot::Format;

use crate::failure::Failure;
use crate::{args, experiments, terminal};

/// Where a run keeps its figures.
pub const DIRECTORY: &str = "plots";

/// A run as its files give it.
pub struct Stored {
    pub manifest: Manifest,
    pub summary: Vec<PointSummary>,
}

impl Stored {
    pub fn read(directory: &Path) -> Result<Self, Problem> {
        let manifest = store::read_manifest(directory)?;
        let trials = store::read_trials(directory, &manifest, manifest.state != State::Complete)?;
        Ok(Self { summary: summarise(&manifest.experiment.points, trials)?, manifest })
    }

    /// Writes each figure in each format, and returns the files.
    pub fn draw(
        &self,
        figures: &[Figure],
        formats: &[Format],
        out: &Path,
    ) -> Result<Vec<PathBuf>, Problem> {
        let drawn = hotcold_plot::draw(&self.manifest, &self.summary, figures)?;
        drawn
            .notes
            .iter()
            .for_each(|note| terminal::note(&terminal::paragraph(&format!("note: {note}"), "")));
        store::make_directory(out)?;
        let mut files = Vec::new();
        for (drawing, format) in drawn
            .drawings
            .iter()
            .flat_map(|drawing| formats.iter().map(move |format| (drawing, *format)))
        {
            let file = out.join(format!("{}.{}", drawing.name, format.extension()));
            store::replace(&file, &drawing.encode(format)?)?;
            files.push(file);
        }
        Ok(files)
    }
}

pub fn plot(arguments: &args::Plot) -> Result<(), Failure> {
    let run = Stored::read(&arguments.run).map_err(Failure::bad_input)?;
    let directory = arguments.run.display();
    let resume = format!("complete it with `hotcold run --resume --out {directory}`");
    if run.summary.is_empty() {
        return Err(Failure::bad_input(Problem::new(
            format!("{directory} holds no trial yet"),
            resume,
        )));
    }
    if run.manifest.state != State::Complete {
        terminal::note(&terminal::warning(&Problem::new(
            format!("the run in {directory} is unfinished"),
            resume,
        )));
    }
    let figures = match &arguments.figures {
        Some(path) => figures_in(path)?,
        None => run.manifest.experiment.figures.clone(),
    };
    let format = |format: &args::Format| match format {
        args::Format::Svg => Format::Svg,
        args::Format::Png => Format::Png,
        args::Format::Pdf => Format::Pdf,
    };
    let formats: Vec<Format> = arguments.format.iter().map(format).collect();
    let files = run.draw(
        &figures,
        &formats,
        &arguments.out.clone().unwrap_or_else(|| arguments.run.join(DIRECTORY)),
    )?;
    if files.is_empty() {
        return Err(Failure::bad_input(Problem::new(
            "no figure could be drawn",
            "see the notes above",
        )));
    }
    files.iter().for_each(|file| terminal::say(&file.display().to_string()));
    Ok(())
}

fn figures_in(path: &Path) -> Result<Vec<Figure>, Failure> {
    let figures = experiments::parse(&experiments::read(path)?)?.figures;
    if figures.is_empty() {
        let remedy = "`hotcold show ruan-2003` has examples";
        return Err(Failure::bad_input(Problem::new(
            format!("{} has no [[figure]]", path.display()),
            remedy,
        )));
    }
    Ok(figures)
}
