//! The `headers` of an experiment. Their values may be secrets, so a run stores only their names.

use std::ops::Range;

use hotcold_model::{Problem, request};

use super::node::Node;
use super::source::{Mistake, Origin, Source, SourceText};
use super::{Experiment, Sweep};
use crate::parameter::Param;
use crate::parameter::named::canonical;

const NOT_STORED: &str = "(not stored)";

/// Each header as `Name: value`, from a table or from a list of such lines.
fn lines(node: &Node) -> Result<Vec<SourceText>, Mistake> {
    if !node.is_table() {
        return node.values();
    }
    let line = |(name, value): &(SourceText, Node)| {
        let SourceText { text, origin } = value.value()?;
        Ok(SourceText { text: format!("{}: {text}", name.text), origin })
    };
    node.names()?.iter().map(line).collect()
}

/// All the headers are one value, with a line for each.
pub(super) fn read(node: &Node) -> Result<Sweep, Mistake> {
    let lines = lines(node)?;
    let none = || node.mistake("the table is empty", "give it a header, or remove it");
    let origin = lines.first().ok_or_else(none)?.origin.clone();
    lines.iter().try_for_each(|line| line.read(request::header).map(drop))?;
    let text = Vec::from_iter(lines.into_iter().map(|line| line.text)).join("\n");
    Ok(Sweep { parameter: Param::Headers, values: vec![SourceText { text, origin }] })
}

/// Refuses headers whose values are missing, or are all that would tell two points apart.
pub(super) fn check(experiment: &Experiment) -> Result<(), Mistake> {
    let is_headers = |sweep: &&Sweep| sweep.parameter == Param::Headers;
    if let Some(sweep) = experiment.baseline.iter().find(is_headers) {
        let cause = "`headers` cannot be part of the baseline";
        return Err(sweep.values[0].origin.blame(Problem::new(cause, "choose it by another key")));
    }
    let all = Vec::from_iter(experiment.all_sweeps().filter(is_headers).map(|it| &it.values[0]));
    let names = |value: &SourceText| Param::Headers.read(&value.text).ok();
    for (index, value) in all.iter().enumerate() {
        let problem = if value.text.lines().any(|line| line.ends_with(NOT_STORED)) {
            Problem::new(
                "a run does not store the values of headers",
                "name the experiment's own file again, with every `--set` that the run had",
            )
        } else if all[..index].iter().any(|it| it.text != value.text && names(it) == names(value)) {
            Problem::new(
                "the results hold only the names of headers, so they could not tell these from the earlier ones",
                "add a header with another name, or make two runs",
            )
        } else {
            continue;
        };
        return Err(value.origin.blame(problem));
    }
    Ok(())
}

/// A valid experiment as a run may store it.
pub fn without_secrets(mut source: Source) -> Source {
    for (span, shown) in secrets(&source.text) {
        source.text.replace_range(span, &format!("\"{shown}\""));
    }
    source.overrides.iter_mut().for_each(|it| *it = override_without_secret(it));
    source
}

/// The text with stars over each header, so that an error can quote any part of it.
pub fn masked(text: &str) -> String {
    let mut masked = text.to_owned();
    for (span, _) in secrets(text) {
        let stars = text[span.clone()].bytes().map(|byte| if byte == b'\n' { '\n' } else { '*' });
        masked.replace_range(span, &String::from_iter(stars));
    }
    masked
}

/// A `--set` without the value of any header.
pub fn override_without_secret(assignment: &str) -> String {
    match assignment.split_once('=').filter(|(key, _)| canonical(key) == "headers") {
        Some((_, line)) => {
            format!("headers={}", hidden(line.trim().trim_start_matches(['"', '\''])))
        }
        None => assignment.into(),
    }
}

fn hidden(line: &str) -> String {
    let name = line.trim().split(|c: char| c == ':' || c.is_whitespace()).next();
    format!("{}: {NOT_STORED}", name.unwrap_or_default())
}

/// Where each header's value is written, the last first, and what to store in its place.
fn secrets(text: &str) -> Vec<(Range<usize>, String)> {
    let (root, mut secrets) = (Node::parse(text), Vec::new());
    for node in root.iter().flat_map(|root| entries(root, "headers")) {
        for SourceText { text, origin } in lines(node).unwrap_or_default() {
            if let Origin::File(span) = origin {
                secrets
                    .push((span, if node.is_table() { NOT_STORED.into() } else { hidden(&text) }));
            }
        }
    }
    secrets.sort_by_key(|(span, _)| std::cmp::Reverse(span.start));
    secrets
}

/// The values of this key in a table, and in its cases.
fn entries<'a>(table: &'a Node, wanted: &str) -> Vec<&'a Node> {
    let within = |(key, node): (SourceText, &'a Node)| match key.text.as_str() {
        "case" => node.tables().into_iter().flatten().flat_map(|it| entries(it, wanted)).collect(),
        key => Vec::from_iter((key == wanted).then_some(node)),
    };
    table.entries().into_iter().flatten().flat_map(within).collect()
}
