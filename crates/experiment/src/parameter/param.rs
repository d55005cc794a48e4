//! The properties of a parameter, as the rest of hotcold queries them.

use std::fmt::{self, Display};

use hotcold_model::cell::Cell;
use hotcold_model::{Problem, secret, text};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use super::description::{Description, Wording};
use super::{DESCRIPTIONS, Param, Point, Requirement, Scope, named};

impl Param {
    fn description(self) -> &'static Description {
        match (self.index(), self) {
            (Some(index), _) => &DESCRIPTIONS[index],
            (None, Self::Sysctl(_)) => &named::OF_SYSCTL,
            (None, _) => &named::OF_VARIABLE,
        }
    }

    /// The parameters that every experiment has, in the order of the CSV columns.
    pub fn all() -> impl Iterator<Item = Self> + Clone {
        Self::ALL.iter().copied()
    }

    /// The parameters that an experiment can set.
    pub fn settable() -> impl Iterator<Item = Self> + Clone {
        Self::all().filter(|param| param.scope() != Scope::Derived)
    }

    /// The parameter that an experiment sets with this canonical key. Fails for a sysctl or a
    /// variable whose name cannot be.
    pub fn find(key: &str) -> Result<Option<Self>, Problem> {
        let fixed = Self::settable().find(|param| param.key() == key);
        fixed.map(Ok).or_else(|| named::parse(key)).transpose()
    }

    /// Whether it is a sysctl or a variable.
    pub fn is_named(self) -> bool {
        self.index().is_none()
    }

    /// Its key in experiment files.
    pub fn key(self) -> &'static str {
        match self {
            Self::Sysctl(key) | Self::Variable(key) => key,
            _ => self.description().key,
        }
    }

    /// Its column in CSV files.
    pub fn column(self) -> &'static str {
        self.description().column.unwrap_or(self.key())
    }

    /// The title of an axis. For a sysctl or a variable, that is its name.
    pub fn label(self) -> &'static str {
        self.key().split_once('.').map_or(self.description().label, |(_, name)| name)
    }

    /// What it means.
    pub fn help(self) -> &'static str {
        self.description().help
    }

    /// Its default, as a user would type it.
    pub fn default_text(self) -> &'static str {
        self.description().default
    }

    /// Whether it belongs to the rig or to the load.
    pub fn scope(self) -> Scope {
        self.description().scope
    }

    /// What a point must have for this parameter to apply. At other points the cell is empty.
    pub fn requirement(self) -> Option<Requirement> {
        self.description().requirement
    }

    /// Whether the parameter applies only to some servers.
    pub fn is_of_some_servers(self) -> bool {
        self.requirement().is_some_and(|it| !it.is_of_load())
    }

    /// Whether it only says how the load is made or checked. Points of different runs match whatever
    /// its value, unless a run sweeps it.
    pub fn is_of_method(self) -> bool {
        self.description().is_of_method
    }

    /// Whether its values can hold secrets.
    pub fn may_be_secret(self) -> bool {
        matches!(
            self,
            Self::Path
                | Self::ColdPath
                | Self::Body
                | Self::Headers
                | Self::Message
                | Self::Reply
                | Self::Variable(_)
        )
    }

    /// A typed value without its secrets, as far as they can be told without its experiment.
    pub fn hide(self, typed: &str) -> String {
        match self {
            _ if typed.is_empty() || secret::is_hidden(typed) => typed.into(),
            Self::Path | Self::ColdPath => secret::in_url(typed),
            Self::Message | Self::Reply | Self::Body => secret::digest(typed),
            Self::Variable(_)
                if secret::is_secret_name(self.label()) && !secret::is_switch(typed) =>
            {
                secret::HIDDEN.into()
            }
            Self::Variable(_) => secret::in_word(typed, false),
            _ => typed.into(),
        }
    }

    /// Its value in a point, as it may be stored and shown.
    pub fn cell(self, point: &Point) -> Cell {
        let cell = self.open_cell(point);
        if !self.may_be_secret() || cell == Cell::Missing {
            return cell;
        }
        let open = cell.to_string();
        let shown = point.aliases.get(&self).cloned().unwrap_or_else(|| self.hide(&open));
        if shown == open { cell } else { shown.into() }
    }

    /// Whether it is one of the pool's counts or shares. Any two of those determine the rest.
    pub fn describes_pool(self) -> bool {
        self.description().describes_pool
    }

    /// Whether it sets the size of the pool.
    pub fn sizes_pool(self) -> bool {
        self.description().sizes_pool
    }

    /// Whether it is needed to tell two workloads apart. `hot` is not, since `hot_count` does that.
    pub fn is_workload(self) -> bool {
        !self.description().is_restated
    }

    /// Whether an empty cell matches its default.
    pub(crate) fn is_default_if_empty(self) -> bool {
        self.description().is_default_if_empty
    }

    /// Its position among the parameters that every caption states, if it is one of them.
    pub fn caption_rank(self) -> Option<u8> {
        self.description().caption_rank
    }

    /// Its position among the parameters that make a good x axis, if it is one of them.
    pub fn axis_rank(self) -> Option<u8> {
        self.description().axis_rank
    }

    /// Whether setting this parameter replaces a value of `other`, as `cold` replaces
    /// `connections`.
    pub fn replaces(self, other: Self) -> bool {
        self == other || (self.sizes_pool() && other.sizes_pool())
    }

    /// The cell that a typed value stands for: `2us` in `work` is the number 2.
    pub fn read(self, typed: &str) -> Result<Cell, Problem> {
        if let Some(read) = self.description().derived_reader {
            return read(typed);
        }
        if self.may_be_secret() && secret::is_hidden(typed) {
            return Ok(typed.trim().into());
        }
        let mut point = Point::default();
        self.set(&mut point, typed).map(|()| self.cell(&point))
    }

    /// Its value in a run that was stored before the parameter existed.
    pub(crate) fn former_cell(self) -> Cell {
        match self.description().former_default {
            Some("") => Cell::Missing,
            Some(typed) => self.read(typed).expect("a former default is a valid value"),
            None => self.cell(&Point::default()),
        }
    }

    /// A value as a phrase that stands alone: `epoll`, `1% hot`, `2,000 connections`.
    pub fn phrase(self, cell: &Cell) -> String {
        let Description { wording, when_empty, .. } = *self.description();
        let shown = cell.number().map_or_else(|| cell.to_string(), text::rounded);
        let name = self.key().rsplit('.').next().unwrap_or_default();
        match wording {
            _ if *cell == Cell::Missing && matches!(self, Self::Sysctl(_)) => {
                format!("{name} unset")
            }
            _ if *cell == Cell::Missing => when_empty.map_or(format!("no {self}"), str::to_owned),
            _ if *cell == "".into() => format!("empty {name}"),
            _ if self.is_named() => format!("{name} {cell}"),
            Wording::KeyThenValue => format!("{self} {shown}"),
            Wording::Template(template) => template.replace("{}", &shown),
            Wording::Function(phrase) => phrase(cell),
        }
    }
}

impl Display for Param {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.key())
    }
}

impl Serialize for Param {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.key())
    }
}

impl<'de> Deserialize<'de> for Param {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let key = String::deserialize(deserializer)?;
        let found =
            Self::all().find(|param| param.key() == key).or(Self::find(&key).ok().flatten());
        found.ok_or_else(|| de::Error::custom(format!("unknown parameter `{key}`")))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_parameter_is_stored_under_its_key_and_has_a_value_for_older_runs() {
        for param in Param::all() {
            assert_eq!(serde_json::to_value(param).unwrap(), param.key());
            assert!(
                param.default_text() != "auto" || param.former_cell() != Cell::Missing,
                "{param}"
            );
        }
    }
}
