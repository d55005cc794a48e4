//! An experiment as a run may store it: without its comments, and without what may be secret.

use std::collections::{BTreeSet, HashMap};
use std::ops::Range;

use hotcold_model::placeholder;
use hotcold_model::secret::{self, HIDDEN, SHORTEST_SCRUBBED};
use hotcold_protocol::request;
use toml_parser::lexer::TokenKind;

use super::node::Node;
use super::source::{Origin, Source, SourceText};
use super::{TEXT_KEYS, list};
use crate::parameter::Param;
use crate::parameter::named::canonical;

/// What the release 7df5272 stored in place of a header's value.
const NOT_STORED: &str = "(not stored)";

/// What an experiment's secrets are stored as.
#[derive(Clone, Debug, Default)]
pub struct Secrets {
    commands: Vec<Vec<String>>,
    /// The cell of each value that has a secret. Values that would look alike get a tag.
    aliases: HashMap<(Param, String), String>,
    /// The words that the user's scripts send.
    pub(super) spoken: Vec<String>,
}

impl Secrets {
    /// The secrets in these commands, and in these values as they were typed.
    pub fn new<'a>(
        commands: Vec<Vec<String>>,
        values: impl IntoIterator<Item = (Param, &'a str)>,
    ) -> Self {
        let mut secrets = Self { commands, ..Self::default() };
        let mut alike: HashMap<(Param, String), BTreeSet<&str>> = HashMap::new();
        for (param, typed) in values {
            let hidden = secrets.hide(param, typed);
            if hidden == typed {
                continue;
            }
            let cell = match param {
                Param::Headers => param.read(typed).map_or(hidden, |names| names.to_string()),
                _ => hidden.trim().into(),
            };
            alike.entry((param, cell)).or_default().insert(typed.trim());
        }
        for ((param, cell), values) in alike {
            let mut taken = BTreeSet::new();
            for typed in &values {
                let tag = (u32::from(secret::tag(typed))..)
                    .find(|it| taken.insert(*it))
                    .unwrap_or_default();
                let alias =
                    if values.len() == 1 { cell.clone() } else { format!("{cell} #{tag:04x}") };
                secrets.aliases.insert((param, (*typed).into()), alias);
            }
        }
        secrets
    }

    /// The cell of a value, if it has a secret.
    pub fn alias(&self, param: Param, typed: &str) -> Option<&String> {
        self.aliases.get(&(param, typed.trim().to_owned()))
    }

    /// A value without its secrets.
    pub fn hide(&self, param: Param, typed: &str) -> String {
        match param {
            Param::Variable(_) if !secret::is_switch(typed) && self.is_given_as_secret(param) => {
                if secret::is_hidden(typed) {
                    typed.into()
                } else {
                    HIDDEN.into()
                }
            }
            Param::Headers => Vec::from_iter(typed.lines().map(header)).join("\n"),
            _ => param.hide(typed),
        }
    }

    /// Whether a command puts this variable where its secrets go.
    fn is_given_as_secret(&self, variable: Param) -> bool {
        const PROBE: &str = "\u{e000}";
        let value_of = |name: &str| (canonical(name) == variable.label()).then(|| PROBE.into());
        let count = |words: &[String]| words.concat().matches(PROBE).count();
        self.commands.iter().any(|words| {
            let filled = Vec::from_iter(words.iter().map(|it| placeholder::fill(it, value_of)));
            count(&secret::in_command(&filled)) < count(&filled)
        })
    }

    /// An experiment's text and overrides without their secrets.
    pub fn source(&self, source: &Source) -> Source {
        let (mut text, mut edits) = (without_comments(&source.text), Vec::new());
        Node::parse(&text).iter().for_each(|root| self.find("", root, &mut edits));
        edits.sort_by_key(|(span, _)| std::cmp::Reverse(span.start));
        edits.into_iter().for_each(|(span, shown)| text.replace_range(span, &list::quoted(&shown)));
        let overrides = source.overrides.iter().map(|it| self.assignment(it)).collect();
        Source { text, overrides, ..source.clone() }
    }

    /// A `KEY=VALUE` without its secrets.
    pub fn assignment(&self, assignment: &str) -> String {
        let Some((key, typed)) = assignment.split_once('=') else { return assignment.into() };
        let hidden = match Param::find(&canonical(key)) {
            _ if canonical(key) == "baseline" => self.baseline(typed),
            Ok(Some(param)) => {
                let values = list::values_of(param, typed);
                let hidden = Vec::from_iter(values.iter().map(|it| self.hide(param, it)));
                let item =
                    |it: &String| if it.contains(',') { list::quoted(it) } else { it.clone() };
                if hidden == values {
                    typed.into()
                } else {
                    Vec::from_iter(hidden.iter().map(item)).join(",")
                }
            }
            _ => typed.into(),
        };
        format!("{key}={hidden}")
    }

    fn baseline(&self, typed: &str) -> String {
        let pairs = Node::baseline_pairs(typed);
        let hidden = Vec::from_iter(pairs.iter().map(|pair| self.assignment(pair)));
        if hidden == pairs { typed.into() } else { hidden.join(",") }
    }

    /// Another program's output, or an error that quotes it, without the secrets that it repeats.
    pub fn scrub(&self, text: &str) -> String {
        let values = self.aliases.keys().flat_map(|(param, typed)| {
            typed.lines().map(|line| (line.to_owned(), self.hide(*param, line)))
        });
        let words =
            self.commands.iter().flat_map(|it| it.iter().cloned().zip(secret::in_command(it)));
        let text = self.spoken.iter().fold(text.to_owned(), |text, it| text.replace(it, HIDDEN));
        values.chain(words).fold(text, |text, (typed, hidden)| {
            let common = |(ours, theirs): &(char, char)| ours == theirs;
            let length = |(ours, _): (char, char)| ours.len_utf8();
            let rest =
                &typed[typed.chars().zip(hidden.chars()).take_while(common).map(length).sum()..];
            let end: usize =
                rest.chars().rev().zip(hidden.chars().rev()).take_while(common).map(length).sum();
            let piece = &rest[..rest.len() - end];
            match (piece.len(), typed.len()) {
                (SHORTEST_SCRUBBED.., _) => text.replace(piece, HIDDEN),
                (_, SHORTEST_SCRUBBED..) => text.replace(&typed, &hidden),
                _ => text,
            }
        })
    }

    /// Adds where each secret is written under this dotted key, and what to write there instead.
    fn find(&self, key: &str, node: &Node, edits: &mut Vec<(Range<usize>, String)>) {
        let mut edit = |typed: &SourceText, shown: String| {
            if let (Origin::File(span), true) = (&typed.origin, shown != typed.text) {
                edits.push((span.clone(), shown));
            }
        };
        if let Ok(typed) = node.value() {
            edit(&typed, self.under(key, &typed.text));
        } else if let (true, Ok(words)) = (key.ends_with(".command"), node.values()) {
            let hidden =
                secret::in_command(&Vec::from_iter(words.iter().map(|it| it.text.clone())));
            words.iter().zip(hidden).for_each(|(word, shown)| edit(word, shown));
        } else if let Ok(entries) = node.entries_as_typed() {
            if ["figure.names", "figure.colours", "figure.colors"].contains(&key) {
                return entries.iter().for_each(|(name, _)| edit(name, self.in_figure(&name.text)));
            }
            for (name, node) in entries {
                let whole = format!("{key}.{}", canonical(&name.text));
                self.find(whole.trim_start_matches('.'), node, edits);
            }
        } else {
            node.items().into_iter().flatten().for_each(|item| self.find(key, item, edits));
        }
    }

    fn under(&self, key: &str, typed: &str) -> String {
        let sections = ["case.", "baseline.", "figure.where.", "figure.published.where."];
        let name = sections.iter().find_map(|it| key.strip_prefix(it)).unwrap_or(key);
        match Param::find(name) {
            Ok(Some(param)) => match self.alias(param, typed) {
                Some(alias) if key.starts_with("figure.") => alias.clone(),
                _ => self.hide(param, typed),
            },
            _ if name.starts_with("headers.") => HIDDEN.into(),
            _ if let Some((_, last)) =
                key.strip_prefix("script.").and_then(|it| it.rsplit_once('.')) =>
            {
                match last {
                    "path" => secret::in_url(typed),
                    _ if TEXT_KEYS.contains(&last) => HIDDEN.into(),
                    _ => typed.into(),
                }
            }
            _ if key == "baseline" => self.baseline(typed),
            _ if ["figure.order", "figure.published.series", "figure.published.points"]
                .contains(&key) =>
            {
                self.in_figure(typed)
            }
            _ => typed.into(),
        }
    }

    /// A figure names a value without its parameter.
    fn in_figure(&self, typed: &str) -> String {
        let known = self.aliases.iter().filter(|((_, value), _)| value == typed.trim());
        known.map(|(_, alias)| alias.clone()).min().unwrap_or_else(|| secret::in_word(typed, false))
    }
}

fn header(line: &str) -> String {
    request::header(line).map_or(HIDDEN.into(), |(name, _)| format!("{name}: {HIDDEN}"))
}

/// Whether a stored value or text has lost a part, so that it cannot be run.
pub fn is_incomplete(stored: &str) -> bool {
    secret::is_hidden(stored) || stored.contains(NOT_STORED)
}

/// Where the comments are, even in a text that is not valid TOML.
pub(super) fn comments(text: &str) -> Vec<Range<usize>> {
    let tokens = toml_parser::Source::new(text).lex().filter(|it| it.kind() == TokenKind::Comment);
    tokens.map(|it| it.span().start()..it.span().end()).collect()
}

/// A text without its comments, and without the lines that held nothing else.
pub fn without_comments(text: &str) -> String {
    let (mut kept, mut from) = (String::new(), 0);
    for comment in comments(text) {
        kept += text[from..comment.start].trim_end_matches([' ', '\t']);
        from = comment.end;
        if kept.trim_start_matches('\u{feff}').is_empty() || kept.ends_with('\n') {
            from += text[from..].find('\n').map_or(0, |at| at + 1);
        }
    }
    kept + &text[from..]
}
