//! A table of text, for the terminal and the report alike.

use hotcold_analysis::manifest::Manifest;
use hotcold_experiment::column::Column;
use hotcold_experiment::coordinates::Coordinates;
use hotcold_experiment::parameter::Param;
use hotcold_model::cell::Cell;
use hotcold_model::text;

/// Rows under a header.
#[derive(Clone, Debug, Default)]
pub struct Table {
    /// The heading of each column.
    pub header: Vec<String>,
    /// The rows, each as long as the header.
    pub rows: Vec<Vec<String>>,
    /// The indices of the columns that hold text, which are aligned left.
    pub words: Vec<usize>,
}

impl Table {
    /// The column headings for these parameters, including their units.
    pub fn headings(params: &[Param]) -> Vec<String> {
        params.iter().map(|param| param.column().to_owned()).collect()
    }

    /// A point's values for these parameters.
    pub fn cells(at: &Coordinates, params: &[Param]) -> Vec<String> {
        let shown = |cell: &Cell| match cell {
            Cell::Number(number) => text::rounded(*number),
            Cell::Text(name) if !name.is_empty() => name.clone(),
            _ => "-".into(),
        };
        at.select(params).into_iter().map(shown).collect()
    }

    /// The same table with each interval below its value, which makes it narrower.
    pub fn stacked(mut self) -> Self {
        for cell in self.rows.iter_mut().flatten() {
            if let Some((value, (interval, mark))) =
                cell.split_once(" (").and_then(|(value, rest)| Some((value, rest.split_once(')')?)))
            {
                *cell = format!("{value}{mark}\n({interval}) ");
            }
        }
        self
    }

    /// If the guests ran different kernels, adds a kernel column after the guest column.
    pub fn with_kernels<'a>(
        mut self,
        manifest: &Manifest,
        rows: impl Iterator<Item = &'a Coordinates>,
    ) -> Self {
        let guest = self.header.iter().position(|heading| heading == Param::Guest.column());
        if let Some(index) = guest.filter(|_| manifest.kernels_differ()).map(|guest| guest + 1) {
            self.header.insert(index, Column::Kernel.name().into());
            for (row, at) in self.rows.iter_mut().zip(rows) {
                row.insert(index, at.kernel(&manifest.hosts).to_string());
            }
            self.words.iter_mut().filter(|word| **word >= index).for_each(|word| *word += 1);
        }
        self
    }
}
