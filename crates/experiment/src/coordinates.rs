//! A point as it is stored: one cell for each parameter.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use hotcold_model::cell::Cell;
use hotcold_model::wire::host::Host;
use serde::{Deserialize, Serialize};

use crate::parameter::{Param, Point};

/// Which point a trial or an estimate belongs to.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(into = "BTreeMap<String, Cell>", from = "BTreeMap<String, Cell>")]
pub struct Coordinates {
    /// In the order of [`Param::ALL`].
    fixed: Vec<Cell>,
    /// The sysctls and variables that have a value here.
    named: BTreeMap<Param, Cell>,
}

impl Coordinates {
    /// The coordinates of a point that is not measured in a guest.
    pub fn new(point: &Point) -> Self {
        Self::by(point.named.keys(), |param| param.cell(point))
    }

    /// The coordinates of a point that this host serves.
    pub fn on(point: &Point, host: &Host) -> Self {
        let guest = host.guest.as_ref().map(|guest| guest.number);
        let cell =
            |param: Param| if param == Param::Guest { guest.into() } else { param.cell(point) };
        Self::by(point.named.keys(), cell)
    }

    /// The value to assume for each parameter in a run that was stored before the parameter
    /// existed.
    pub fn defaults() -> &'static Self {
        static DEFAULTS: LazyLock<Coordinates> =
            LazyLock::new(|| Coordinates::by([], Param::former_cell));
        &DEFAULTS
    }

    fn by<'a>(named: impl IntoIterator<Item = &'a Param>, cell: impl Fn(Param) -> Cell) -> Self {
        let named = named.into_iter().map(|param| (*param, cell(*param)));
        let named = named.filter(|(_, cell)| *cell != Cell::Missing).collect();
        Self { fixed: Param::all().map(cell).collect(), named }
    }

    /// The parameters that every experiment has, and then the sysctls and variables of these points.
    pub fn params<'a>(points: impl IntoIterator<Item = &'a Self>) -> Vec<Param> {
        let named = BTreeSet::from_iter(points.into_iter().flat_map(|at| at.named.keys().copied()));
        Param::all().chain(named).collect()
    }

    /// The cell of one parameter.
    pub fn get(&self, param: Param) -> &Cell {
        match param.index() {
            Some(index) => &self.fixed[index],
            None => self.named.get(&param).unwrap_or(&Cell::Missing),
        }
    }

    /// The cells of these parameters.
    pub fn select(&self, params: &[Param]) -> Vec<&Cell> {
        params.iter().map(|param| self.get(*param)).collect()
    }

    /// A copy with these parameters set to missing.
    pub fn without(&self, params: &[Param]) -> Self {
        Self::by(self.named.keys(), |param| {
            if params.contains(&param) { Cell::Missing } else { self.get(param).clone() }
        })
    }

    /// A copy with each cell for which there is a `replacement` replaced.
    pub fn replacing(&self, replacement: impl Fn(Param, &Cell) -> Option<Cell>) -> Self {
        Self::by(self.named.keys(), |param| {
            replacement(param, self.get(param)).unwrap_or_else(|| self.get(param).clone())
        })
    }

    /// A copy that writes `hot` as `other` does. Both must have the same workload.
    pub fn spelled_like(&self, other: &Self) -> Self {
        Self::by(self.named.keys(), |param| {
            if param.is_workload() { self } else { other }.get(param).clone()
        })
    }

    /// A key that is equal for points with the same workload, whether `hot` was written as a share
    /// or as a count.
    pub fn workload(&self) -> Vec<Cell> {
        let cell = |param: Param| match self.get(param) {
            Cell::Missing if param.is_default_if_empty() => Self::defaults().get(param).clone(),
            cell => cell.clone(),
        };
        let named = self.named.iter().flat_map(|(param, cell)| [param.key().into(), cell.clone()]);
        Param::all().filter(|param| param.is_workload()).map(cell).chain(named).collect()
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
        let cells = Param::all().zip(at.fixed).chain(at.named);
        cells.map(|(param, cell)| (param.column().to_owned(), cell)).collect()
    }
}

impl From<BTreeMap<String, Cell>> for Coordinates {
    fn from(stored: BTreeMap<String, Cell>) -> Self {
        let named = stored.keys().filter(|key| key.contains('.'));
        let named = Vec::from_iter(named.filter_map(|key| Param::find(key).ok()?));
        Self::by(&named, |param| {
            stored.get(param.column()).unwrap_or(Self::defaults().get(param)).clone()
        })
    }
}
