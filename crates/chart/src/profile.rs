//! The two pictures of profiles, as plain data. Their figures are for one request.

use crate::Values;

/// The words around a picture.
#[derive(Clone, Debug, Default)]
pub struct Captions {
    /// What its file should be called.
    pub name: String,
    /// The heading.
    pub title: String,
    /// The line below that.
    pub subtitle: String,
    /// What a reader must not miss.
    pub warnings: Vec<String>,
    /// The paragraphs below the picture.
    pub caption: Vec<String>,
    /// The unit of the picture's figures.
    pub unit: Unit,
}

/// What a profile's figures are.
#[derive(Clone, Copy, Debug, Default)]
pub enum Unit {
    /// Times.
    #[default]
    Nanoseconds,
    /// Counts.
    Instructions,
}

impl Unit {
    /// The word after a figure.
    pub fn name(self) -> &'static str {
        match self {
            Self::Nanoseconds => "ns",
            Self::Instructions => "instructions",
        }
    }

    /// The column of a figure, and those of two sides.
    fn columns(self) -> [&'static str; 3] {
        match self {
            Self::Nanoseconds => {
                ["ns_per_request", "reference_ns_per_request", "side_ns_per_request"]
            }
            Self::Instructions => [
                "instructions_per_request",
                "reference_instructions_per_request",
                "side_instructions_per_request",
            ],
        }
    }
}

/// Horizontal bars, each divided into the same parts.
#[derive(Clone, Debug)]
pub struct Stacked {
    /// The title of the axis, which is in thousands of the unit.
    pub axis: String,
    /// Each part's name, and its colour as `0xRRGGBB`.
    pub parts: Vec<(String, u32)>,
    /// Groups of bars. A bar has a label, and a time for each part.
    pub groups: Vec<Vec<(String, Vec<f64>)>>,
}

impl Stacked {
    pub(crate) fn values(&self, unit: Unit) -> Values {
        let mut values = Values::new(["bar", "part", unit.columns()[0]]);
        for (label, times) in self.groups.iter().flatten() {
            for ((part, _), ns) in self.parts.iter().zip(times) {
                values.rows.push(vec![label.as_str().into(), part.as_str().into(), (*ns).into()]);
            }
        }
        values
    }
}

/// A box of a differential flame graph, with the boxes of all that it calls.
#[derive(Clone, Debug, Default)]
pub struct Flame {
    /// Its label.
    pub name: String,
    /// Its time on the reference side and on the other, with that of its callees.
    pub ns: [f64; 2],
    /// What it calls.
    pub callees: Vec<Flame>,
}

impl Flame {
    /// Adds the time of one chain on one side. The chain begins with a callee of this box.
    pub fn add(&mut self, chain: &[&str], side: usize, ns: f64) {
        self.ns[side] += ns;
        let Some((name, rest)) = chain.split_first() else { return };
        let found = self.callees.binary_search_by(|callee| callee.name.as_str().cmp(name));
        let index = found.unwrap_or_else(|index| {
            self.callees.insert(index, Self { name: (*name).into(), ..Self::default() });
            index
        });
        self.callees[index].add(rest, side, ns);
    }

    pub(crate) fn values(&self, unit: Unit) -> Values {
        let mut values = Values::new(["chain", unit.columns()[1], unit.columns()[2]]);
        let mut waiting = vec![(self.name.clone(), self)];
        while let Some((chain, Self { ns, callees, .. })) = waiting.pop() {
            waiting.extend(callees.iter().rev().map(|it| (format!("{chain};{}", it.name), it)));
            values.rows.push(vec![chain.into(), ns[0].into(), ns[1].into()]);
        }
        values
    }
}
