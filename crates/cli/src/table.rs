//! `hotcold table`: metrics with their intervals, ready for a paper.

use hotcold_analysis::collection::filter;
use hotcold_experiment::column::Column;
use hotcold_measurement::metric::Metric;
use hotcold_model::Problem;
use hotcold_report::typeset::{Request, Table};

use crate::args::{TableArgs, TableFormat};
use crate::exit::Exit;
use crate::stored::Several;
use crate::terminal::{self, BOLD, paragraph, say};

/// A table that is longer than this as text does not fit 8.5 cm, even in small type.
const COLUMN_CHARACTERS: usize = 72;

pub fn table(arguments: &TableArgs) -> Result<(), Exit> {
    let figures = arguments.figures.as_deref().map(crate::plot::figures_in).transpose()?;
    let request = Request {
        figures: figures.unwrap_or_default(),
        ..request(arguments).map_err(Exit::bad_input)?
    };
    let mut several = Several::read(&arguments.runs)?;
    several.check_overlap(false)?;
    let table = || Table::new(&several.runs, &request).map_err(Exit::bad_input);
    match arguments.format {
        TableFormat::Text => {
            let (lines, notes) = hotcold_report::typeset::text(&table()?);
            let (header, rows) = lines.split_at(2);
            header.iter().for_each(|line| say(&format!("{BOLD}{line}{BOLD:#}")));
            say(&(rows.join("\n") + "\n"));
            notes.iter().for_each(|note| say(&paragraph(note, "")));
        }
        TableFormat::Markdown => say(hotcold_report::typeset::markdown(&table()?).trim_end()),
        TableFormat::Latex => {
            let table = table()?;
            let source = hotcold_report::typeset::latex(&table);
            say(source.trim_end());
            if hotcold_report::typeset::text(&table)
                .0
                .iter()
                .any(|it| it.chars().count() > COLUMN_CHARACTERS)
            {
                let note = "note: this table is wider than a journal's column; put it in a \
                            `table*`, or narrow it with `--metric` and `--where`";
                terminal::note(&paragraph(note, ""));
            }
            let foreign = hotcold_report::typeset::unsettable(&source);
            if !foreign.is_empty() {
                terminal::warn(&Problem::new(
                    format!("pdflatex may not know the characters `{foreign:.20}`"),
                    "Use lualatex with a font that has them, or replace them in the output.",
                ));
            }
        }
        TableFormat::Csv => {
            let (header, rows) = hotcold_report::typeset::records(&several.runs, &request)
                .map_err(Exit::bad_input)?;
            let csv = hotcold_store::csv(&header, &rows);
            say(terminal::plain(&String::from_utf8_lossy(&csv)).trim_end_matches('\n'));
        }
    }
    Ok(())
}

fn request(arguments: &TableArgs) -> Result<Request, Problem> {
    if arguments.format == TableFormat::Csv && arguments.columns.is_some() {
        return Err(Problem::new("CSV has a row for each value", "leave `--columns` out"));
    }
    if arguments.columns.as_ref().is_some_and(|key| key.contains(',')) {
        return Err(Problem::new("`--columns` takes one key", "the others name the rows"));
    }
    Ok(Request {
        metrics: arguments.metrics.iter().map(|it| Metric::parse(it)).collect::<Result<_, _>>()?,
        filter: filter::parse(&arguments.filters)?,
        across: arguments.columns.as_deref().map(Column::parse).transpose()?,
        figures: Vec::new(),
    })
}
