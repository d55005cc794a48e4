//! TOML as a tree whose values are kept as text, each with its position in the source.

use std::collections::HashSet;

use hotcold_model::Problem;
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::SETTINGS;
use super::list::{self, unquoted};
use super::source::{Mistake, Origin, SourceText};
use crate::parameter::Param;
use crate::parameter::named::{SYSCTL, VARIABLE, canonical};

pub(crate) struct Node {
    origin: Origin,
    shape: Shape,
}

enum Shape {
    Value(String),
    List(Vec<Node>),
    Table(Vec<(SourceText, Node)>),
}

/// The mistake of a space that TOML does not know, in the line of a syntax error. Such spaces come
/// with text that was pasted from a web page, and look like any other.
fn unusual_space(source: &str, error: usize) -> Option<Mistake> {
    let start = source.get(..error)?.rfind('\n').map_or(0, |end| end + 1);
    let is_unusual = |c: char| (c.is_whitespace() && !c.is_ascii()) || c == '\u{200b}';
    let (offset, space) =
        source[start..].lines().next()?.char_indices().find(|it| is_unusual(it.1))?;
    let kind = if "\u{a0}\u{2007}\u{202f}".contains(space) { "a no-break" } else { "an unusual" };
    let cause = format!(
        "this is {kind} space (U+{:04X}), which TOML does not allow here",
        u32::from(space)
    );
    let origin = Origin::File(start + offset..start + offset + space.len_utf8());
    Some(origin.blame(Problem::new(cause, "replace it with an ordinary space")))
}

impl Node {
    pub fn parse(source: &str) -> Result<Self, Mistake> {
        let table = DeTable::parse(source).map_err(|error| {
            let span = error.span().unwrap_or(0..0);
            if let Some(mistake) = unusual_space(source, span.start) {
                return mistake;
            }
            let remedy = match source.get(span.clone()) {
                Some("generator") => "TOML cannot have `generator` as both a value and a table: write the table as [tool.NAME]",
                _ => "the file is TOML: put text and units in quotes, as in `hot = \"1%\"`, and give each key once",
            };
            Origin::File(span).blame(Problem::new(error.message(), remedy))
        })?;
        Ok(Self::from_toml(&Spanned::new(0..0, DeValue::Table(table.into_inner()))))
    }

    fn from_toml(value: &Spanned<DeValue<'_>>) -> Self {
        let shape = match value.get_ref() {
            DeValue::String(text) => Shape::Value(text.to_string()),
            DeValue::Integer(number) => Shape::Value(
                i128::from_str_radix(number.as_str(), number.radix())
                    .map_or_else(|_| number.to_string(), |n| n.to_string()),
            ),
            DeValue::Float(number) => Shape::Value(number.as_str().to_owned()),
            DeValue::Boolean(flag) => Shape::Value(flag.to_string()),
            DeValue::Datetime(moment) => Shape::Value(moment.to_string()),
            DeValue::Array(items) => Shape::List(items.iter().map(Self::from_toml).collect()),
            DeValue::Table(table) => Shape::Table(
                table
                    .iter()
                    .map(|(key, value)| {
                        (
                            SourceText {
                                text: key.get_ref().to_string(),
                                origin: Origin::File(key.span()),
                            },
                            Self::from_toml(value),
                        )
                    })
                    .collect(),
            ),
        };
        Self { origin: Origin::File(value.span()), shape }
    }

    /// The right-hand side of a `--set` for this parameter, or else for a setting.
    pub fn from_override(
        text: &str,
        parameter: Option<Param>,
        origin: &Origin,
    ) -> Result<Self, Mistake> {
        let item = |text: String| Self { origin: origin.clone(), shape: Shape::Value(text) };
        let Some(parameter) = parameter else { return Ok(item(unquoted(text).into())) };
        list::check_plain(parameter, text).map_err(|problem| origin.blame(problem))?;
        let items = list::values_of(parameter, text).into_iter().map(item).collect();
        Ok(Self { origin: origin.clone(), shape: Shape::List(items) })
    }

    /// The parts of a baseline that is written as one value. A comma within a value is no border.
    pub fn baseline_pairs(typed: &str) -> Vec<String> {
        let mut pairs: Vec<String> = Vec::new();
        for part in typed.trim_matches(['{', '}', ' ']).split(',') {
            match pairs.last_mut() {
                Some(last) if ['"', '\''].iter().any(|it| last.matches(*it).count() % 2 == 1) => {
                    *last += &format!(",{part}")
                }
                _ => pairs.push(part.into()),
            }
        }
        pairs
    }

    /// A baseline written as one value: a backend, or `cold=0` as `--set` gives it.
    pub fn baseline(typed: SourceText) -> Self {
        let origin = typed.origin;
        let entry = |pair: &str| {
            let (key, text) = pair.split_once('=').unwrap_or(("backend", pair));
            let node =
                Self { origin: origin.clone(), shape: Shape::Value(unquoted(text).to_owned()) };
            (SourceText { text: key.to_owned(), origin: origin.clone() }, node)
        };
        let entries =
            Self::baseline_pairs(&typed.text).iter().map(String::as_str).map(entry).collect();
        Self { origin, shape: Shape::Table(entries) }
    }

    pub fn mistake(&self, cause: &str, remedy: &str) -> Mistake {
        self.origin.blame(Problem::new(cause, remedy))
    }

    pub fn is_table(&self) -> bool {
        matches!(self.shape, Shape::Table(_))
    }

    pub fn value(&self) -> Result<SourceText, Mistake> {
        match &self.shape {
            Shape::Value(text) => {
                Ok(SourceText { text: text.clone(), origin: self.origin.clone() })
            }
            _ => {
                Err(self
                    .mistake("this takes one value", "write a single number, or text in quotes"))
            }
        }
    }

    /// The items of a list, or the node itself.
    pub fn items(&self) -> Result<&[Node], Mistake> {
        match &self.shape {
            Shape::List(items) if items.is_empty() => {
                Err(self.mistake("the list is empty", "give it a value, or remove the key"))
            }
            Shape::List(items) => Ok(items),
            _ => Ok(std::slice::from_ref(self)),
        }
    }

    pub fn values(&self) -> Result<Vec<SourceText>, Mistake> {
        self.items()?.iter().map(Self::value).collect()
    }

    pub fn command(&self) -> Result<Vec<String>, Mistake> {
        if !matches!(self.shape, Shape::List(_)) {
            return Err(self.mistake(
                "a command is a list, since no shell reads it",
                "write [\"./program\", \"--port\", \"{port}\"]",
            ));
        }
        Ok(self.values()?.into_iter().map(|word| word.text).collect())
    }

    /// The tables of a `[[name]]` array. A single `[name]` counts as an array of one.
    pub fn tables(&self) -> Result<Vec<&Node>, Mistake> {
        self.items()?.iter().map(|item| item.names().map(|_| item)).collect()
    }

    /// A table's entries, with their keys as typed.
    pub fn entries_as_typed(&self) -> Result<&[(SourceText, Node)], Mistake> {
        let Shape::Table(entries) = &self.shape else {
            return Err(self
                .mistake("this takes a table", "write it as a [section], or as { key = value }"));
        };
        Ok(entries)
    }

    /// The same, where two spellings of one key are a mistake.
    pub fn names(&self) -> Result<&[(SourceText, Node)], Mistake> {
        let entries = self.entries_as_typed()?;
        check_distinct(entries.iter().map(|(key, _)| key)).map(|()| entries)
    }

    /// A table's entries, with their keys in canonical spelling. What lies in a table of sysctls or
    /// variables is an entry too, with a dotted key.
    pub fn entries(&self) -> Result<Vec<(SourceText, &Node)>, Mistake> {
        let mut entries = Vec::new();
        self.add_entries("", &mut entries)?;
        check_distinct(entries.iter().map(|(key, _)| key)).map(|()| entries)
    }

    fn add_entries<'a>(
        &'a self,
        prefix: &str,
        entries: &mut Vec<(SourceText, &'a Node)>,
    ) -> Result<(), Mistake> {
        for (key, node) in self.names()? {
            let text = canonical(&format!("{prefix}{}", key.text.trim()));
            let is_section = [SYSCTL, VARIABLE].contains(&text.as_str());
            match is_section || (!prefix.is_empty() && node.is_table()) {
                true => node.add_entries(&(text + "."), entries)?,
                false => entries.push((SourceText { text, origin: key.origin.clone() }, node)),
            }
        }
        Ok(())
    }
}

fn check_distinct<'a>(mut keys: impl Iterator<Item = &'a SourceText>) -> Result<(), Mistake> {
    let mut seen = HashSet::new();
    keys.find(|key| !seen.insert(canonical(&key.text))).map_or(Ok(()), |key| {
        let cause = format!("`{}` is given twice", key.text);
        Err(key.origin.blame(Problem::new(cause, "keep one of them")))
    })
}

/// The error for a key that its table does not accept. TOML puts every line after a `[section]`
/// into that section, so the usual cause is a top-level key that was added at the end of the file.
pub(super) fn misplaced<'a>(
    key: &SourceText,
    kind: &str,
    known: impl IntoIterator<Item = &'a str>,
) -> Mistake {
    key.origin
        .blame(in_wrong_section(&key.text).unwrap_or(Problem::unknown(kind, &key.text, known)))
}

/// The error for a key that belongs at the top of the file, if this is one.
pub(crate) fn in_wrong_section(name: &str) -> Option<Problem> {
    let is_top_level = name == "baseline"
        || Param::settable().any(|param| param.key() == name)
        || SETTINGS.iter().any(|setting| setting.key == name);
    is_top_level.then(|| {
        Problem::new(
            format!("`{name}` does not belong in this section"),
            "move it above the first [section] of the file",
        )
    })
}
