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
    /// The coordinates of a point that is not measured in a guest.
    pub fn new(point: &Point) -> Self {
        Self::by(|param| param.cell(point))
    }

    /// The coordinates of a point that this host serves.
    pub fn on(point: &Point, host: &Host) -> Self {
        let guest = host.guest.as_ref().map(|guest| guest.number);
        Self::by(|param| if param == Param::Guest { guest.into() } else { param.cell(point) })
    }

    /// The value to assume for each parameter in a run that was stored before the parameter
    /// existed.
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

    /// A copy with these parameters set to missing.
    pub fn without(&self, params: &[Param]) -> Self {
        Self::by(
            |param| if params.contains(&param) { Cell::Missing } else { self.get(param).clone() },
        )
    }

    /// A key that is equal for points with the same workload, whether `hot` was written as a share
    /// or as a count.
    pub fn workload(&self) -> Vec<Cell> {
        Param::all()
            .filter(|param| param.is_workload())
            .map(|param| self.get(param).clone())
            .collect()
    }

    /// The host that served the point: the point's guest, or else the first of `hosts`.
    pub fn host<'a>(&self, hosts: &'a [Host]) -> Option<&'a Host> {
        let number = |host: &Host| Cell::from(host.guest.as_ref().map(|guest| guest.number));
        hosts.iter().find(|host| number(host) == *self.get(Param::Guest)).or(hosts.first())
    }

    /// The kernel release of the host that served the point.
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
