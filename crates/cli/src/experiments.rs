//! Where experiments come from: the built-in ones, and files.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use hotcold_analysis::manifest::Manifest;
use hotcold_experiment::file::secrets::{is_incomplete, without_comments};
use hotcold_experiment::file::source::{Mistake, Source};
use hotcold_experiment::file::{Experiment, MAX_SOURCE_BYTES};
use hotcold_experiment::parameter::{MAX_BODY_BYTES, Param};
use hotcold_experiment::protocols::Shipped;
use hotcold_model::template::Template;
use hotcold_model::wire::protocol::Trust;
use hotcold_model::{Context, Problem, value};
use hotcold_report::table::Table;

use crate::exit::Exit;
use crate::terminal;

pub const DEFAULT: &str = "quick";

macro_rules! built_in {
    ($($name:literal),+ $(,)?) => {
        &[$(($name, include_str!(concat!("../experiments/", $name, ".toml")))),+]
    };
}

const BUILT_IN: &[(&str, &str)] = built_in![
    "quick",
    "ruan-2003",
    "idle-sweep",
    "open-files",
    "all-backends",
    "real-servers",
    "epoll-nginx-apache",
    "lighttpd-2006",
    "blocking-client-2002",
    "dumazet-2006",
    "libenzi-2001",
    "banga-1999",
    "gammo-2004",
    "sharing",
    "scaling",
    "congestion-control",
    "idle-cost",
    "runtimes",
    "storm",
    "websocket-broadcast",
    "capacity",
    "kernels",
    "c100k",
    "c1m"
];

pub fn list() -> Result<(), Exit> {
    let row = |(name, _): &(&str, &str)| {
        Ok(vec![(*name).to_owned(), parse(&built_in(name)?)?.settings.title])
    };
    let rows: Vec<Vec<String>> = BUILT_IN.iter().map(row).collect::<Result<_, Exit>>()?;
    terminal::say_table(&Table {
        header: vec!["experiment".into(), "question".into()],
        rows,
        words: vec![0, 1],
    });
    Ok(())
}

pub fn show(name: &str) -> Result<(), Exit> {
    match Shipped::named(&value::word(name)) {
        Some(protocol) => terminal::say(protocol.text.trim_end()),
        None => terminal::say(built_in(name)?.text.trim_end()),
    }
    Ok(())
}

/// Whether this is the unchanged text of the built-in experiment of this name.
pub fn is_built_in(name: &str, text: &str) -> bool {
    BUILT_IN.iter().any(|built_in| built_in.0 == name && is_same_text(built_in.1, text))
}

/// Whether two experiments differ at most in their comments, blank lines and line ends.
pub fn is_same_text(one: &str, other: &str) -> bool {
    let [one, other] = [one, other].map(|it| without_comments(it.trim_start_matches('\u{feff}')));
    let lines = |text| str::lines(text).map(str::trim).filter(|line| !line.is_empty());
    lines(&one).eq(lines(&other))
}

/// Whether a file still says what a run has stored of it, as far as that tells.
pub fn is_unchanged(file: &Source, stored: &Source) -> bool {
    let file = Source { overrides: stored.overrides.clone(), ..file.clone() };
    let hidden = |it: &Source| Some(parse(it).ok()?.secrets().source(it).text);
    hidden(&file).zip(hidden(stored)).is_some_and(|(now, then)| is_same_text(&now, &then))
}

/// The experiment of a stored run. If the run left out a part of its file, that is read again.
pub fn of_run(manifest: &Manifest) -> Result<Source, Exit> {
    let stored = manifest.experiment.source();
    let Some(path) = manifest.experiment_path.as_ref().filter(|_| is_incomplete(&stored.text))
    else {
        return Ok(stored);
    };
    let remedy =
        "the run did not store its secrets, so go to its working directory, or name its file";
    let file = read_toml(Path::new(path), remedy)?;
    if !is_unchanged(&file, &stored) {
        let cause = format!("{path} has changed since the run, which did not store its secrets");
        return Err(Exit::bad_input(Problem::new(
            cause,
            "restore the file, or name it to use it as it is now",
        )));
    }
    Ok(Source { overrides: stored.overrides, ..file })
}

pub fn built_in(typed: &str) -> Result<Source, Exit> {
    let found = BUILT_IN.iter().find(|(name, _)| value::key(name) == value::key(typed));
    let unknown = || {
        let names = BUILT_IN.iter().map(|(name, _)| *name);
        let mut problem = Problem::unknown("experiment", typed, names);
        let file = format!("{typed}.toml");
        if Path::new(&file).is_file() {
            problem.remedy = format!("to use the file, write its whole name: {file}");
        }
        Exit::bad_input(problem)
    };
    let (name, text) = found.ok_or_else(unknown)?;
    Ok(Source {
        name: (*name).to_owned(),
        path: format!("{name}.toml"),
        text: (*text).to_owned(),
        overrides: Vec::new(),
    })
}

/// Reads the file at `path`. A bare name that matches no file is looked up among the built-in
/// experiments.
pub fn find(path: &Path) -> Result<Source, Exit> {
    let is_bare_name = path.extension().is_none() && path.components().count() == 1;
    if is_bare_name && (path.is_dir() || !path.exists()) {
        built_in(&path.to_string_lossy())
    } else {
        read(path)
    }
}

pub fn read(path: &Path) -> Result<Source, Exit> {
    read_toml(path, "name a TOML file saved as UTF-8, or a built-in experiment (`hotcold list`)")
}

pub fn read_toml(path: &Path, remedy: &str) -> Result<Source, Exit> {
    let limit = MAX_SOURCE_BYTES as u64;
    let text = File::open(path).and_then(|file| io::read_to_string(file.take(limit + 1)));
    let text = text
        .cannot_with_remedy(format!("read {}", path.display()), remedy)
        .map_err(Exit::bad_input)?;
    if text.len() > MAX_SOURCE_BYTES {
        return Err(Exit::bad_input(Problem::new(
            format!("{} is over 1 MiB, which is the limit", path.display()),
            remedy,
        )));
    }
    let name = path.file_stem().unwrap_or_default().to_string_lossy().into();
    Ok(Source { name, path: path.display().to_string(), text, overrides: Vec::new() })
}

pub fn parse(source: &Source) -> Result<Experiment, Exit> {
    parse_with_files(source).map_err(|mistake| Exit::mistake(source, mistake))
}

/// A body as it is sent. Only text has placeholders, since other bytes may look like one by chance.
fn read_body(path: &str) -> Result<Template, Problem> {
    let mut bytes = Vec::new();
    let read =
        File::open(path).and_then(|it| it.take(MAX_BODY_BYTES as u64 + 1).read_to_end(&mut bytes));
    if read.cannot_with_remedy(
        format!("read {path}"),
        "a relative path starts at the working directory",
    )? > MAX_BODY_BYTES
    {
        return Err(Problem::new(
            format!("{path} is over 16 MiB, which is the limit"),
            "use a smaller body",
        ));
    }
    Ok(String::from_utf8(bytes)
        .map_or_else(|it| Template::bytes(it.into_bytes()), |it| Template::text(&it)))
}

/// Parses an experiment, and reads the certificates and the bodies that it names.
pub fn parse_with_files(source: &Source) -> Result<Experiment, Mistake> {
    /// A system's whole bundle is a sixteenth of this.
    const MAX_PEM_BYTES: u64 = 4 << 20;
    let read = |path: &str| {
        let text = File::open(path).and_then(|it| io::read_to_string(it.take(MAX_PEM_BYTES)));
        let pem =
            text.cannot_with_remedy(format!("read {path}"), "give `ca` a PEM file in UTF-8")?;
        let pem = pem.replace('\u{feff}', "");
        hotcold_client::certificates(&pem).map_err(|it| it.within(path)).map(|_| Trust::Only(pem))
    };
    let mut experiment = Experiment::parse(&source.text, &source.overrides)?;
    for server in experiment.running.values_mut() {
        if let Some(file) = &server.ca {
            server.spec.trust = file.read(read)?;
        }
    }
    let files = experiment
        .all_sweeps()
        .filter(|it| it.parameter == Param::BodyFile)
        .flat_map(|it| &it.values);
    let bodies = files
        .filter(|it| !it.text.trim().is_empty())
        .map(|file| Ok((file.text.trim().to_owned(), file.read(|path| read_body(path.trim()))?)));
    experiment.bodies = bodies.collect::<Result<_, _>>()?;
    Ok(experiment)
}

/// What an experiment says that its author may not have meant.
pub fn warnings(source: &Source, experiment: &Experiment) -> Vec<Problem> {
    let is_blank = |line: &str| line.trim().is_empty() || line.trim().starts_with('#');
    let empty = source.text.trim_start_matches('\u{feff}').lines().all(is_blank).then(|| {
        Problem::new(
            format!("{} sets nothing, so the defaults apply", source.path),
            "Check that the file was saved. `hotcold show quick` prints an example.",
        )
    });
    let sweeps = experiment.sweeps.iter().chain(experiment.cases.iter().flatten());
    let rates = sweeps.filter(|sweep| sweep.parameter == Param::Rate).flat_map(|it| &it.values);
    let names_none = experiment.all_sweeps().all(|sweep| sweep.parameter != Param::Backend);
    let unused = experiment
        .servers
        .keys()
        .chain(experiment.running.keys())
        .next()
        .filter(|_| names_none)
        .map(|name| {
            let cause = format!(
                "`backend` is not set, so the built-in servers are measured, and not {name}"
            );
            Problem::new(cause, format!("Add `backend = \"{name}\"`."))
        });
    let names_no_protocol = experiment.all_sweeps().all(|sweep| sweep.parameter != Param::Protocol);
    let unspoken = experiment.scripts.keys().next().filter(|_| names_no_protocol).map(|name| {
        let cause = format!("`protocol` is not set, so the client speaks HTTP, and not {name}");
        Problem::new(cause, format!("Add `protocol = \"{name}\"`."))
    });
    empty
        .into_iter()
        .chain(unspoken)
        .chain(unused)
        .chain(rates.filter_map(|rate| value::about_rate(&rate.text)))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::planning::{known_catalogue, plan};

    #[test]
    fn every_shipped_experiment_is_built_in_and_plans() {
        let files = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/experiments")).unwrap();
        assert_eq!(files.count(), BUILT_IN.len());
        for (name, text) in BUILT_IN {
            let planned = |source: Source| {
                let experiment = parse(&source)?;
                plan(&source, &experiment, known_catalogue()).map(|plan| (experiment, plan))
            };
            let Ok((experiment, plan)) = built_in(name).and_then(planned) else {
                panic!("{name} has a mistake")
            };
            assert!(
                text.starts_with('#')
                    && !experiment.settings.title.is_empty()
                    && plan.points.len() > 1,
                "{name}"
            );
        }
    }
}
