//! The tables of an explanation. All have the same columns, and each adds up to its last row.

use hotcold_analysis::explain::Row;
use hotcold_model::text;
use hotcold_model::wire::call_tree::{Function, Space};

use super::{MAX_HEADING, MAX_NAME, Story, name_of, shortened};
use crate::table::Table;

/// The most functions in a table of the server, and in that of the client.
const FUNCTIONS: usize = 12;
const CLIENT_FUNCTIONS: usize = 5;

/// A total gets a row if it has this share of either side's time, or stands out.
const LEAST_SHARE: f64 = 0.02;

impl Story<'_> {
    /// By system call, by subsystem and by function, and then the client's sends.
    pub fn tables(&self) -> Vec<Table> {
        let all = &self.explanation;
        let calls = all.calls.iter().map(|it| it.about(shortened(it.of.name(), MAX_NAME)));
        let subsystems = all.subsystems.iter().map(|it| it.about(it.of.to_string()));
        let is_large = |row: &Row<String>| {
            row.stands_out()
                || [0, 1].iter().any(|it| row.ns[*it] >= all.total.ns[*it] * LEAST_SHARE)
        };
        let client = all.client_total.map(|total| {
            self.table("client's sends", self.changed(&all.client, CLIENT_FUNCTIONS), total)
        });
        let server = [
            self.table("system call", calls.filter(is_large).collect(), all.total),
            self.table("subsystem", subsystems.filter(is_large).collect(), all.total),
            self.functions(FUNCTIONS),
        ];
        // A table with nothing but its total says nothing new, unless it is the client's.
        let client = client.filter(|it| it.rows.len() > 1 || self.client_change().is_some());
        server.into_iter().filter(|it| it.rows.len() > 1).chain(client).collect()
    }

    /// At most so many of the server's functions that changed.
    pub fn functions(&self, most: usize) -> Table {
        let all = &self.explanation;
        self.table("function", self.changed(&all.functions, most), all.total)
    }

    /// The sides' names, cut to fit a column. Two kernels go by their versions, if those differ.
    fn headings(&self) -> [String; 2] {
        let names = self.sides.each_ref().map(String::as_str);
        let versions = names.map(|name| name.split(['-', '+']).next().unwrap_or(name));
        let is_version =
            |it: &str| it.split('.').filter(|it| it.parse::<u32>().is_ok()).count() == 3;
        let tell_apart = versions[0] != versions[1] && versions.into_iter().all(is_version);
        if tell_apart { versions } else { names }.map(|name| shortened(name, MAX_HEADING))
    }

    fn changed(&self, functions: &[Row<&Function>], most: usize) -> Vec<Row<String>> {
        let label = |function: &Function| match self.explanation.only_on(function) {
            Some(side) => format!("{} (only in {})", name_of(function), self.headings()[side]),
            None if function.space == Space::User => format!("{} (user)", name_of(function)),
            None => name_of(function),
        };
        let changed = functions.iter().filter(|row| row.stands_out() || row.interval.is_none());
        changed.take(most).map(|row| row.about(label(row.of))).collect()
    }

    fn table(&self, heading: &str, mut rows: Vec<Row<String>>, total: Row<()>) -> Table {
        let rest =
            [0, 1].map(|side| total.ns[side] - rows.iter().map(|it| it.ns[side]).sum::<f64>());
        if !rows.is_empty() && rest.iter().any(|ns| *ns >= 0.5) {
            rows.push(Row { of: "the rest".into(), ns: rest, interval: None });
        }
        rows.push(total.about("total".into()));
        let cells = |row: Row<String>| {
            let ends = row
                .interval
                .map(|(low, high)| format!("{} to {}", text::signed(low), text::signed(high)));
            let [before, after] = row.ns.map(|ns| text::grouped(ns.round() as u64));
            let change = text::signed(row.change());
            vec![row.of, before, after, change, ends.unwrap_or_default()]
        };
        let [reference, point] = self.headings();
        Table {
            header: vec![
                format!("{heading} ({})", self.unit()),
                reference,
                point,
                "change".into(),
                "interval".into(),
            ],
            rows: rows.into_iter().map(cells).collect(),
            words: vec![0],
        }
    }
}
