//! Decides what the figures of one run or of several show, and has them drawn.
//!
//! It must not know the runner.
#![forbid(unsafe_code)]

pub mod backends;
mod caption;
mod defaults;
pub mod labels;
mod picture;
mod roles;
pub mod scan_model;
mod split;
mod timeline;
mod traces;
mod values;
mod view;
mod x_axis;
mod y_axis;

use hotcold_analysis::collection::Collection;
use hotcold_chart::Drawn;
use hotcold_experiment::figure::Figure;
use hotcold_model::Problem;

pub use crate::split::Shown;
pub use crate::timeline::draw_timelines;

/// Draws these figures. If `figures` is empty, draws default figures that suit the sweep.
pub fn draw(runs: &Collection, figures: &[Figure]) -> Result<Drawn, Problem> {
    let mut drawn = Drawn::default();
    if runs.summary.is_empty() {
        drawn.notes.push("the run has no trials, so there is nothing to draw".into());
        return Ok(drawn);
    }
    let defaults = if figures.is_empty() { defaults::figures(runs) } else { Vec::new() };
    for figure in figures.iter().chain(&defaults) {
        for Shown { chart, .. } in split::charts(runs, figure, &mut drawn.notes)? {
            drawn.add(&chart)?;
        }
    }
    Ok(drawn)
}

/// Draws the experiment's own figures, and the default ones where those are not enough.
pub fn draw_usual(runs: &Collection, width_cm: Option<f64>) -> Result<Drawn, Problem> {
    let usual = defaults::usual(runs);
    let drawn = draw(runs, &at_width(usual.clone(), width_cm)?)?;
    let defaults = defaults::figures(runs);
    if !drawn.drawings.is_empty() || usual == defaults {
        return Ok(drawn);
    }
    let instead = draw(runs, &at_width(defaults, width_cm)?)?;
    let notes = [drawn.notes, vec!["the default figures are drawn instead".into()], instead.notes];
    Ok(Drawn { notes: notes.concat(), ..instead })
}

/// The figures at another width, if one is given. A height that suited the old width is dropped.
pub fn at_width(mut figures: Vec<Figure>, width_cm: Option<f64>) -> Result<Vec<Figure>, Problem> {
    for figure in figures.iter_mut().filter(|it| width_cm.is_some() && it.width_cm != width_cm) {
        (figure.width_cm, figure.height_cm) = (width_cm, None);
        figure.check_room()?;
    }
    Ok(figures)
}

/// The first picture of [`draw_usual`].
pub fn first_shown(runs: &Collection) -> Option<Shown<'_>> {
    let first =
        |figure: &Figure| split::charts(runs, figure, &mut Vec::new()).ok()?.into_iter().next();
    [defaults::usual(runs), defaults::figures(runs)].iter().flatten().find_map(first)
}
