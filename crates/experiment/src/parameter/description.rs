//! What a declaration can say about a parameter.

use hotcold_model::Problem;
use hotcold_model::cell::Cell;

/// What a parameter belongs to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    /// The running processes and their pool. Each value needs a rig of its own.
    Rig,
    /// The load. Points that differ only in such parameters share a rig.
    Load,
    /// Not set by the user. The value follows from other parameters, or from the machine.
    Derived,
}

/// What a point must have for a parameter to apply to it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Requirement {
    /// One of hotcold's own servers.
    BuiltInServer,
    /// A server that can be told the size of its replies.
    SizedReplies,
    /// A `rate`.
    OpenLoop,
    /// hotcold's own client.
    OwnClient,
}

impl Requirement {
    /// What a user has to add to an experiment to meet the requirement.
    pub(crate) fn phrase(self) -> &'static str {
        match self {
            Self::BuiltInServer => "a built-in backend such as \"epoll\"",
            Self::SizedReplies => "a server whose command takes {response_bytes}",
            Self::OpenLoop => "a `rate`",
            Self::OwnClient => "hotcold's own client as the `generator`",
        }
    }
}

/// Parses a derived value. A figure's `where` can filter on such a value, though it cannot be set.
type Reader = fn(&str) -> Result<Cell, Problem>;

/// How a value is put into words.
#[derive(Clone, Copy)]
pub(super) enum Wording {
    KeyThenValue,
    /// The value takes the place of `{}`.
    Template(&'static str),
    Function(fn(&Cell) -> String),
}

/// The methods of `Param` say what each field means.
#[derive(Clone, Copy)]
pub(super) struct Description {
    pub key: &'static str,
    pub column: Option<&'static str>,
    pub label: &'static str,
    pub help: &'static str,
    pub default: &'static str,
    pub former_default: Option<&'static str>,
    pub scope: Scope,
    pub requirement: Option<Requirement>,
    pub derived_reader: Option<Reader>,
    pub wording: Wording,
    pub when_empty: Option<&'static str>,
    pub describes_pool: bool,
    pub sizes_pool: bool,
    pub is_restated: bool,
    pub caption_rank: Option<u8>,
    pub axis_rank: Option<u8>,
}

/// A parameter of the rig. `label` is the title of its axis.
pub(super) const fn rig(label: &'static str) -> Description {
    Description { scope: Scope::Rig, ..load(label) }
}

/// A parameter of the load. `label` is the title of its axis.
pub(super) const fn load(label: &'static str) -> Description {
    Description {
        key: "",
        column: None,
        label,
        help: "",
        default: "",
        former_default: None,
        scope: Scope::Load,
        requirement: None,
        derived_reader: None,
        wording: Wording::KeyThenValue,
        when_empty: None,
        describes_pool: false,
        sizes_pool: false,
        is_restated: false,
        caption_rank: None,
        axis_rank: None,
    }
}

/// A value that follows from other parameters. `label` is the title of its axis.
pub(super) const fn derived(label: &'static str, reader: Reader) -> Description {
    Description { scope: Scope::Derived, derived_reader: Some(reader), ..load(label) }
}

impl Description {
    /// Names the CSV column differently from the key, to state the unit.
    pub const fn column(self, name: &'static str) -> Self {
        Self { column: Some(name), ..self }
    }

    /// The value to assume in runs stored before the parameter existed, if not the default.
    pub const fn formerly(self, typed: &'static str) -> Self {
        Self { former_default: Some(typed), ..self }
    }

    /// The template that puts a value into words, with `{}` for the value.
    pub const fn phrase(self, template: &'static str) -> Self {
        Self { wording: Wording::Template(template), ..self }
    }

    pub const fn phrase_by(self, function: fn(&Cell) -> String) -> Self {
        Self { wording: Wording::Function(function), ..self }
    }

    /// The words for an empty cell.
    pub const fn when_empty(self, phrase: &'static str) -> Self {
        Self { when_empty: Some(phrase), ..self }
    }

    /// Marks the parameter as one of the pool's counts or shares.
    pub const fn of_pool(self) -> Self {
        Self { describes_pool: true, ..self }
    }

    /// Marks the parameter as setting the size of the pool.
    pub const fn sizes_pool(self) -> Self {
        Self { sizes_pool: true, ..self.of_pool() }
    }

    /// Marks the parameter as redundant with `hot_count`, so it is ignored when matching workloads.
    pub const fn restated(self) -> Self {
        Self { is_restated: true, ..self }
    }

    /// Every caption states this parameter, even at its default. Lower ranks come first.
    pub const fn in_captions(self, rank: u8) -> Self {
        Self { caption_rank: Some(rank), ..self }
    }

    /// Marks the parameter as a good x axis. Lower ranks are preferred.
    pub const fn as_axis(self, rank: u8) -> Self {
        Self { axis_rank: Some(rank), ..self }
    }
}
