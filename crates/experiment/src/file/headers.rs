//! The `headers` of an experiment.

use hotcold_protocol::request;

use super::Sweep;
use super::node::Node;
use super::source::{Mistake, SourceText};
use crate::parameter::Param;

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
