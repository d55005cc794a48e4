//! A point as it is stored: one cell for each parameter.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use hotcold_model::cell::Cell;
use hotcold_model::wire::host::Host;
use serde::{Deserialize, Serialize};

use crate::parameter::{Param, Point};

/// Which point a trial or an estimate belongs to.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(into = "BTreeMap<String, Cell>", from = "BTreeMap<String, Cell>")]
pub struct Coordinates(Vec<Cell>);

impl Coordinates {
    /// The coordinates of a point outside any guest.
    pub fn new(point: &Point) -> Self {
        Self::by(|param| param.cell(point))
    }

    /// The coordinates of a point that this host serves.
    pub fn on(point: &Point, host: &Host) -> Self {
        let guest = host.guest.as_ref().map(|guest| guest.number);
        Self::by(|param| if param == Param::Guest { guest.into() } else { param.cell(point) })
    }

    /// What a run used for each parameter before that parameter existed.
    pub fn defaults() -> &'static Self {
        static DEFAULTS: LazyLock<Coordinates> =
            LazyLock::new(|| Coordinates::by(Param::former_cell));
        &DEFAULTS
    }

    fn by(cell: impl FnMut(Param) -> Cell) -> Self {
        Self(Param::all().map(cell).collect())
    }

    /// The cell of one parameter.
    pub fn get(&self, param: Param) -> &Cell {
        &self.0[param as usize]
    }

    /// The cells of these parameters.
    pub fn select(&self, params: &[Param]) -> Vec<&Cell> {
        params.iter().map(|param| self.get(*param)).collect()
    }

    /// The same with these parameters empty.
    pub fn without(&self, params: &[Param]) -> Self {
        Self::by(
            |param| if params.contains(&param) { Cell::Missing } else { self.get(param).clone() },
        )
    }

    /// What makes two points the same workload, however their hot sets were written.
    pub fn workload(&self) -> Vec<Cell> {
        Param::all()
            .filter(|param| param.is_workload())
            .map(|param| self.get(param).clone())
            .collect()
    }

    /// The host that served the point: its guest, or else the first of these.
    pub fn host<'a>(&self, hosts: &'a [Host]) -> Option<&'a Host> {
        let number = |host: &Host| Cell::from(host.guest.as_ref().map(|guest| guest.number));
        hosts.iter().find(|host| number(host) == *self.get(Param::Guest)).or(hosts.first())
    }

    /// The release of that host's kernel.
    pub fn kernel(&self, hosts: &[Host]) -> Cell {
        self.host(hosts).map(|host| host.kernel.as_str()).into()
    }

    /// The values of these parameters as a phrase: `select, 1% hot`.
    pub fn phrase(&self, params: &[Param]) -> String {
        params.iter().map(|param| param.phrase(self.get(*param))).collect::<Vec<_>>().join(", ")
    }
}

impl From<Coordinates> for BTreeMap<String, Cell> {
    fn from(at: Coordinates) -> Self {
        Param::all().map(|param| param.column().to_owned()).zip(at.0).collect()
    }
}

impl From<BTreeMap<String, Cell>> for Coordinates {
    fn from(mut stored: BTreeMap<String, Cell>) -> Self {
        let default = |param| Self::defaults().get(param).clone();
        Self::by(|param| stored.remove(param.column()).unwrap_or_else(|| default(param)))
    }
}
