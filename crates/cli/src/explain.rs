//! `hotcold explain`: where the difference in CPU time between two points lies.

use std::path::Path;

use hotcold_analysis::collection::{Collection, filter};
use hotcold_analysis::explain::to_tenths;
use hotcold_analysis::summary::Run;
use hotcold_experiment::column::Column;
use hotcold_model::cell::Cell;
use hotcold_model::{Problem, text};
use hotcold_plot::labels;
use hotcold_report::explanation::{self, Story};
use hotcold_report::table::Table;
use serde_json::{Map, Value, json};

use crate::exit::Exit;
use crate::terminal::{self, BOLD, DIM, paragraph, quoted, say};
use crate::{args, report, stored};

/// How many stories get their tables. The others get their sentence.
const IN_FULL: usize = 3;

pub fn explain(arguments: &args::ExplainArgs) -> Result<(), Exit> {
    let filter = filter::parse(&arguments.filters).map_err(Exit::bad_input)?;
    let directories = Vec::from_iter([&arguments.run].into_iter().chain(&arguments.other));
    let runs: Vec<Run> = directories.iter().map(|it| read(it)).collect::<Result<_, _>>()?;
    let mut stories = match &runs[..] {
        [old, new] => {
            let name = |side: usize| match &runs[side].manifest.label {
                Some(label) if old.manifest.label != new.manifest.label => label.clone(),
                _ => directories[side].display().to_string(),
            };
            explanation::between([(&name(0), old), (&name(1), new)], true)
                .map_err(Exit::bad_input)?
        }
        _ => explanation::within(&runs[0]),
    };
    if stories.is_empty() {
        let has_no_pair = runs.len() == 1 && runs[0].summary.iter().all(|it| it.is_baseline());
        return Err(Exit::bad_input(match has_no_pair {
            true => Problem::new(
                "each point is its own baseline, so none has a reference",
                "name a second run; or measure again with several backends, or with a `baseline` as in `--set baseline=server_threads=1`",
            ),
            false => Problem::new(
                "no point has both a reference and a valid trial with samples",
                "the column `reason` in trials.csv says why a trial is invalid; a point with nothing hot has no profile",
            ),
        }));
    }
    let (last, example) = (&runs[runs.len() - 1], selecting(&stories[0], &runs[runs.len() - 1]));
    let runs_of_last = Collection::of_run(last);
    let remedy = format!("one that does is `{example}`");
    runs_of_last.check(&filter).map_err(|it| Exit::bad_input(Problem::new(it.cause, &remedy)))?;
    stories
        .retain(|it| filter::passes(&last.manifest, it.explanation.pair.sides[1].point, &filter));
    if stories.is_empty() {
        let why = match runs_of_last.matching(&filter).is_empty() {
            true => "",
            false => ": it matches only baselines, or points without samples",
        };
        let cause = format!("`--where` matches no point that has a reference{why}");
        return Err(Exit::bad_input(Problem::new(cause, remedy)));
    }

    let runs = Vec::from_iter(&runs);
    let is_emulated = runs.iter().any(|run| run.manifest.is_emulated());
    if arguments.json {
        let columns = Column::of(&last.manifest.experiment.points);
        say(&format!(
            "{:#}",
            Value::from_iter(stories.iter().flat_map(|it| objects(it, &columns)))
        ));
        if is_emulated {
            terminal::note(labels::EMULATED);
        }
        explanation::warnings(&runs).iter().for_each(terminal::warn);
        return Ok(());
    }
    show(&stories, last);
    say(&format!("{DIM}{}{DIM:#}", paragraph(&explanation::about_samples(&runs), "")));
    if is_emulated {
        say(&format!("\n{}", labels::EMULATED));
    }
    explanation::warnings(&runs).iter().for_each(|it| say(&format!("\n{}", terminal::warning(it))));
    Ok(())
}

fn read(directory: &Path) -> Result<Run, Exit> {
    let run = stored::read(directory)?;
    if explanation::has_profiles(&run) {
        return Ok(run);
    }
    let (manifest, label) = (&run.manifest, run.manifest.label.as_deref());
    let command = match &manifest.experiment_path {
        Some(path) => report::command_for(path, manifest, label),
        None => report::command(manifest, label),
    };
    let command = report::with_profile(command, manifest);
    Err(Exit::bad_input(Problem::new(
        format!("the run in {} has no profiles", directory.display()),
        format!("measure it again with `--profile`: {command}"),
    )))
}

/// The flags that select a story's point.
fn selecting(story: &Story<'_>, run: &Run) -> String {
    let at = &story.explanation.pair.sides[1].point.at;
    let keys =
        run.manifest.experiment.keys().into_iter().filter(|it| *at.get(*it) != Cell::Missing);
    let flags = keys.map(|key| {
        let (cell, name) = (at.get(key), key.key());
        let spellings = ["%", "us", ""].map(|unit| format!("{cell}{unit}"));
        let typed = spellings.iter().find(|typed| key.read(typed).is_ok_and(|it| it == *cell));
        let condition =
            typed.map_or(format!("{}={cell}", key.column()), |it| format!("{name}={it}"));
        let is_plain = condition.chars().all(|c| c.is_ascii_alphanumeric() || "=%._-".contains(c));
        format!("--where {}", if is_plain { condition } else { quoted(&condition) })
    });
    Vec::from_iter(flags).join(" ")
}

fn show(stories: &[Story<'_>], run: &Run) {
    for (index, story) in stories.iter().enumerate() {
        let is_in_full = index < IN_FULL && story.has_tables();
        let style = if is_in_full || index == 0 { BOLD } else { Default::default() };
        say(&format!("{style}{}{style:#}\n", paragraph(&story.sentence(), "")));
        if is_in_full {
            say_tables(story.tables());
        }
        if is_in_full || !story.has_tables() {
            story.notes().iter().for_each(|note| say(&format!("{}\n", paragraph(note, "  "))));
        }
    }
    let mut brief = stories.iter().skip(IN_FULL).filter(|story| story.has_tables());
    if let Some(next) = brief.next() {
        let count = text::counted(1 + brief.count() as u64, "more point");
        say(&format!("For the tables of {count}, select one:"));
        say(&format!("  {}\n", terminal::plain(&selecting(next, run))));
    }
}

/// Prints tables that have the same columns, aligned with each other.
pub fn say_tables(tables: Vec<Table>) {
    let (lengths, words) = (Vec::from_iter(tables.iter().map(|it| it.rows.len())), vec![0]);
    let mut rows = tables.into_iter().flat_map(|it| [vec![it.header], it.rows].concat());
    let Some(header) = rows.next() else { return };
    let mut lines = terminal::lines(&Table { header, rows: rows.collect(), words }).into_iter();
    for length in lengths {
        lines.next().inspect(|header| say(&format!("{BOLD}{header}{BOLD:#}")));
        lines.by_ref().take(length).for_each(|line| say(&line));
        say("");
    }
}

/// One flat object for each of the server's functions. docs/explaining.md lists the keys.
fn objects<'a>(
    Story { explanation: all, .. }: &'a Story<'a>,
    columns: &[Column],
) -> impl Iterator<Item = Value> + use<'a> {
    let point = all.pair.sides[1].point;
    let columns =
        Map::from_iter(columns.iter().map(|it| (it.name().into(), json!(point.get(*it)))));
    all.functions.iter().map(move |row| {
        let (low, high) = row.interval.unzip();
        let rest = [
            ("against", json!(all.pair.relation.name())),
            ("drift_factor", json!(all.pair.drift().and_then(|it| it.factor))),
            ("function", json!(row.of.name)),
            ("space", json!(row.of.space)),
            ("only_in", json!(all.only_in(row.of))),
            (
                if all.pair.is_counted() {
                    "change_instructions_per_request"
                } else {
                    "change_ns_per_request"
                },
                json!(to_tenths(row.change())),
            ),
            ("ci_low", json!(low.map(to_tenths))),
            ("ci_high", json!(high.map(to_tenths))),
        ];
        Value::from_iter(columns.clone().into_iter().chain(rest.map(|(key, it)| (key.into(), it))))
    })
}
