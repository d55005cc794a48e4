//! A comparison as people read it.

use super::{Change, Comparison, Outcome};
use crate::coordinates::Coordinates;
use crate::parameter::Param;
use crate::statistics::Contrast;
use crate::table::Table;
use crate::text::{self, counted, listed};
use crate::verdict::Verdict;
use crate::{Problem, warning};

/// The most points that a note names.
const NAMED: usize = 6;

fn signed(ratio: f64) -> String {
    let percent = (ratio - 1.0) * 100.0;
    if percent.abs() < 99.95 { format!("{percent:+.1}") } else { format!("{percent:+.0}") }
}

impl Contrast {
    /// The change in percent, with its interval: `-7.2% (-9.0, -5.4)`.
    pub fn phrase(&self) -> String {
        let interval = self
            .estimate()
            .interval
            .map(|(low, high)| format!(" ({}, {})", signed(low), signed(high)));
        format!("{}%{}", signed(self.ratio()), interval.unwrap_or_default())
    }
}

impl Comparison {
    fn unit(&self) -> &'static str {
        if self.by_run { "run" } else { "repetition" }
    }

    fn named<'a>(&self, points: impl Iterator<Item = &'a Coordinates>, keys: &[Param]) -> String {
        let mut names: Vec<String> = points.map(|at| at.phrase(keys)).collect();
        names.dedup();
        let more = names.split_off(names.len().min(NAMED)).len();
        names.extend((more > 0).then(|| format!("{} more", text::grouped(more as u64))));
        names.join("; ")
    }

    /// The points of one side against the reference.
    pub fn table(&self, side: usize) -> Table {
        let row = |change: &Change| {
            let result = match change.needed {
                Some(needed) => format!("{}, n={needed}", change.outcome),
                None if change.reason.is_empty() => change.outcome.to_string(),
                None => format!("{}, {}", change.outcome, change.reason),
            };
            let beside = change
                .beside
                .map_or_else(|| "-".into(), |beside| format!("{}%", signed(beside.ratio())));
            let deciding = change.deciding.map_or_else(|| "-".into(), |deciding| deciding.phrase());
            [Table::cells(&change.at, &self.keys), vec![deciding, beside, result]].concat()
        };
        let beside =
            if self.is_relative() || self.beside.unit() != "share" { "req/s" } else { "ratio" };
        let header = [
            Table::headings(&self.keys),
            ["change (95% CI)", beside, "result"].map(String::from).into(),
        ]
        .concat();
        let words = vec![0, header.len() - 1];
        Table {
            header,
            rows: self.changes.iter().filter(|change| change.side == side).map(row).collect(),
            words,
        }
    }

    /// What the table's changes are changes of.
    pub fn subject(&self) -> String {
        let metric = if self.is_relative() {
            format!(
                "{} relative to {}",
                self.metric.name().trim_start_matches("relative_"),
                self.baseline
            )
        } else {
            self.metric.name().into()
        };
        format!(
            "Change in {metric}, over {}{}s; threshold {}",
            if self.is_interleaved { "paired " } else { "" },
            self.unit(),
            text::percent(self.threshold)
        )
    }

    /// The answer, in a sentence or two.
    pub fn finding(&self) -> String {
        let unmatched = (!self.unmatched.is_empty()).then(|| {
            format!(" {} could not be compared.", counted(self.unmatched.len() as u64, "point"))
        });
        let faster = (self.all_lost > 0)
            .then(|| format!(" {} may instead have become faster.", self.baseline));
        let emulated = self.is_emulated.then(|| format!(" {}", warning::EMULATED));
        [
            Some(self.answer()),
            faster.filter(|_| self.outcome() == Outcome::Regression),
            unmatched,
            emulated,
        ]
        .into_iter()
        .flatten()
        .collect()
    }

    fn answer(&self) -> String {
        let with =
            |outcome: Outcome| self.changes.iter().filter(move |change| change.outcome == outcome);
        let count = |outcome: Outcome| counted(with(outcome).count() as u64, "point");
        let size =
            |change: &&Change| change.deciding.map_or(0.0, |contrast| contrast.ratio().ln().abs());
        let against = if self.is_relative() {
            format!(" relative to {}", self.baseline)
        } else {
            String::new()
        };
        let threshold = text::percent(self.threshold) + &against;
        match self.outcome() {
            Outcome::Regression => {
                let worst = with(Outcome::Regression).max_by(|a, b| size(a).total_cmp(&size(b)));
                let worst = worst.and_then(|change| Some((change.at.phrase(&self.keys), &self.sides[change.side], change.deciding?.phrase())));
                let (point, side, change) = worst.expect("a regression has a change");
                format!("Regression: {} got worse by more than {threshold}. The worst is {point} in {side}, at {change}.", count(Outcome::Regression))
            }
            Outcome::Clean if with(Outcome::Improvement).next().is_some() => {
                format!("Clean: no point got worse by {threshold}, and {} got better by more.", count(Outcome::Improvement))
            }
            Outcome::Clean => format!("Clean: every interval rules out a loss of {threshold}."),
            _ if self.mixes_methods() => "Undecided: the runs were measured by different methods, and that alone can move a point.".into(),
            _ if with(Outcome::Undecided).next().is_some() => {
                let needed = with(Outcome::Undecided).filter_map(|change| change.needed).max();
                let advice = needed.map(|needed| format!(" About {} a side (n) would decide those that can be.", counted(needed.into(), self.unit())));
                format!("Undecided: a loss of {threshold} is neither shown nor ruled out at {}.{}", count(Outcome::Undecided), advice.unwrap_or_default())
            }
            _ if !self.suspect_baselines.is_empty() => format!("Undecided: the baseline, {}, may itself have become slower.", self.baseline),
            _ => "Undecided: the runs have nothing but their baseline in common, and its ratio cannot change.".into(),
        }
    }

    /// What could not be matched or trusted, each with its remedy.
    pub fn warnings(&self) -> Vec<Problem> {
        let alternate = "Run each side two or more times, alternating, with one `--label` for each side; absolute throughput then decides.";
        let mut warnings = Vec::from_iter(self.is_emulated.then(warning::emulated));
        if self.mixes_methods() {
            let methods: Vec<String> = self.methods.iter().map(u32::to_string).collect();
            warnings.push(Problem::new(
                format!(
                    "the method differs between the runs ({}), so the changes may be its doing",
                    listed(&methods)
                ),
                "Measure every side with one release of hotcold.",
            ));
        }
        if !self.suspect_baselines.is_empty() {
            let settings = Some(self.named(self.suspect_baselines.iter(), &self.keys[1..]))
                .filter(|settings| !settings.is_empty());
            let place = settings.map_or_else(String::new, |settings| format!(" (at {settings})"));
            let cause = format!(
                "ratios moved up together{place}, as they would if the baseline, {}, had become slower",
                self.baseline
            );
            warnings.push(Problem::new(cause, alternate));
        }
        let baselines = self.changes.iter().filter(|change| change.outcome == Outcome::Baseline);
        let slowest = baselines
            .filter_map(|change| change.beside)
            .min_by(|a, b| a.ratio().total_cmp(&b.ratio()));
        if let Some(fall) = slowest.filter(|fall| fall.ratio() < 1.0 - self.threshold) {
            let cause = format!(
                "the baseline's own throughput changed by {}%, which is drift or a cost to every backend, and ratios see neither",
                signed(fall.ratio())
            );
            warnings.push(Problem::new(cause, alternate));
        }
        if self.all_lost > 0 {
            let cause = format!(
                "all ratios moved down together, as they would if the baseline, {}, had become faster",
                self.baseline
            );
            warnings.push(Problem::new(cause, alternate));
        }
        if !self.allows_for_drift() && !self.is_relative() {
            let cause = format!(
                "{} cannot decide between single runs, which differ by the machine's drift",
                self.metric.name()
            );
            warnings.push(Problem::new(cause, alternate));
        } else if self
            .changes
            .iter()
            .all(|change| matches!(change.outcome, Outcome::Baseline | Outcome::Control))
        {
            warnings.push(Problem::new(
                "there is no ratio to judge",
                format!("Measure a second backend beside it. Or: {alternate}"),
            ));
        }
        for verdict in Verdict::ALL.iter().filter(|verdict| **verdict != Verdict::Ok) {
            let points = self.named(
                self.changes
                    .iter()
                    .filter(|change| change.verdict == *verdict)
                    .map(|change| &change.at),
                &self.keys,
            );
            warnings.extend((!points.is_empty()).then(|| {
                Problem::new(format!("a trial is {verdict} at: {points}"), verdict.remedy())
            }));
        }
        for side in &self.sides {
            let alone = || self.unmatched.iter().filter(|(name, _)| name == side).map(|(_, at)| at);
            let Some(first) = alone().next() else { continue };
            let like = &self.changes[0].at;
            // `cold` would only repeat what `hot` and `connections` say.
            let is_telling = |key: &Param| {
                !key.is_automatic() && *key != Param::Cold && !self.keys.contains(key)
            };
            let differing = Param::settable().filter(|key| first.get(*key) != like.get(*key));
            let keys: Vec<Param> =
                self.keys.iter().copied().chain(differing.filter(is_telling)).collect();
            let cause = format!(
                "{} of {side} could not be matched: {}",
                counted(alone().count() as u64, "point"),
                self.named(alone(), &keys)
            );
            warnings.push(Problem::new(
                cause,
                format!("Run the same experiment for {}.", listed(&self.sides)),
            ));
        }
        warnings
    }
}
