//! Made-up runs of real experiment files.

use std::collections::BTreeMap;

use hotcold_analysis::collection::Collection;
use hotcold_analysis::manifest::{Build, FORMAT, METHOD, Manifest, State};
use hotcold_analysis::record::ExperimentRecord;
use hotcold_analysis::summarise;
use hotcold_analysis::trial::Trial;
use hotcold_chart::Drawn;
use hotcold_experiment::coordinates::Coordinates;
use hotcold_experiment::file::Experiment;
use hotcold_experiment::parameter::Param;
use hotcold_experiment::plan::Plan;
use hotcold_measurement::metric::Metric;
use hotcold_measurement::verdict::Verdict;
use hotcold_model::catalogue::{Catalogue, GeneratorKind, ServerKind};
use hotcold_model::choice::Transport;
use hotcold_model::wire::host::Host;
use hotcold_model::wire::latency::Histogram;

use crate::page::Page;

pub const BUILT_IN: &str =
    "select poll epoll epoll-et epoll-oneshot mio kqueue uring uring-poll threads";
pub const REAL: &str =
    "nginx lighttpd-poll lighttpd-epoll apache-event apache-worker apache-prefork";

pub struct Run {
    pub manifest: Manifest,
    pub trials: Vec<Trial>,
}

fn catalogue() -> Catalogue {
    let server = |name: &str, built_in| ServerKind {
        name: name.into(),
        built_in,
        takes_work: built_in,
        takes_host: true,
        sizes_replies: true,
        transports: Transport::ALL.into(),
        ..ServerKind::default()
    };
    let generator = |name: &str| GeneratorKind {
        name: name.into(),
        external: name != "hotcold",
        rate: true,
        pipeline: true,
        requests_per_connection: u32::MAX,
        transports: Transport::ALL.into(),
    };
    let servers = BUILT_IN.split(' ').map(|name| server(name, true));
    Catalogue {
        limits: Default::default(),
        servers: servers.chain(REAL.split(' ').map(|name| server(name, false))).collect(),
        generators: ["hotcold", "ab"].map(generator).into(),
        native: "epoll".into(),
    }
}

/// A fixed cost for each request and, for those that scan, one for each connection in each wait.
fn throughput(at: &Coordinates, repetition: u32) -> f64 {
    let number = |key| at.get(key).number().unwrap_or(0.0);
    let backend = at.get(Param::Backend).to_string().replace("control", "epoll");
    let place = BUILT_IN.split(' ').chain(REAL.split(' ')).position(|name| name == backend);
    let scan_us = match backend.as_str() {
        "select" => 0.11,
        "poll" | "lighttpd-poll" => 0.09,
        _ => 0.0,
    };
    let fixed_us = 8.0 + (place.unwrap_or(0) as f64 - 2.0).max(0.0) * 0.7;
    let cost_us = fixed_us + scan_us * number(Param::Connections) / number(Param::HotCount);
    let seed = Param::all().flat_map(|param| at.get(param).to_string().into_bytes());
    let seed = seed.fold(repetition, |sum, byte| sum.wrapping_mul(2_654_435_761) ^ u32::from(byte));
    let noise = 0.95 + 0.1 * f64::from(seed >> 16) / 65536.0;
    (1e6 / cost_us * noise).min(at.get(Param::Rate).number().unwrap_or(f64::MAX))
}

fn trial(at: &Coordinates, baseline: &Coordinates, repetition: u32) -> Trial {
    let rate = throughput(at, repetition);
    let latency_us = at.get(Param::HotCount).number().unwrap() / rate * 1e6;
    let value = |metric: Metric| match metric.name() {
        "requests_per_s" => Some(rate),
        "bytes_per_s" => Some(rate * 1100.0),
        "relative_throughput" => Some(rate / throughput(baseline, repetition)),
        "latency_p50_us" => Some(latency_us),
        "latency_p99_us" => Some(latency_us * 2.5),
        "server_cpu" => Some(0.99),
        "client_cpu" => Some(rate / 160e3),
        "server_cpu_us_per_request" => Some(1e6 / rate),
        "events_per_wait" => Some(latency_us / 10.0),
        "failed" => Some(0.0),
        _ => None,
    };
    Trial {
        at: at.clone(),
        repetition,
        values: Metric::ALL.iter().copied().map(value).collect(),
        verdict: Verdict::Ok,
        reason: String::new(),
        relative_verdict: Verdict::Ok,
        latency: None,
        profile: None,
        timeline: Default::default(),
        line: None,
    }
}

impl Run {
    pub fn of(source: &str) -> Self {
        let experiment = Experiment::parse(source, &[]).unwrap();
        let plan = Plan::new(&experiment, &catalogue()).unwrap();
        let points: Vec<Coordinates> =
            plan.points.iter().map(|planned| Coordinates::new(&planned.point)).collect();
        let mut trials = Vec::new();
        for (at, planned) in points.iter().zip(&plan.points) {
            let repetitions = 1..=experiment.settings.repetitions;
            trials.extend(repetitions.map(|n| trial(at, &points[planned.baseline], n)));
        }
        let host = Host {
            system: "Linux".into(),
            kernel: "6.12.9".into(),
            cpu: Some("Example Processor @ 2.60GHz".into()),
            cores: 2,
            virtualisation: Some("kvm".into()),
            ..Host::default()
        };
        let manifest = Manifest {
            format: FORMAT,
            method: METHOD,
            isolated: Default::default(),
            watches: Default::default(),
            schedules: Default::default(),
            files: Default::default(),
            tls: Default::default(),
            processes: Default::default(),
            repetitions: None,
            gate: Default::default(),
            experiment_path: None,
            state: State::Complete,
            label: None,
            seed: 1,
            started: String::new(),
            build: Build {
                version: String::new(),
                source: String::new(),
                sha256: String::new(),
                optimised: true,
            },
            testbed_flags: Default::default(),
            hypervisor: None,
            hosts: vec![host],
            programs: BTreeMap::new(),
            skipped: BTreeMap::new(),
            experiment: ExperimentRecord {
                name: "example".into(),
                settings: experiment.settings,
                baseline: plan.baseline,
                baseline_phrase: plan.baseline_phrase,
                swept: plan.swept,
                servers: BTreeMap::new(),
                generators: BTreeMap::new(),
                running: BTreeMap::new(),
                figures: experiment.figures,
                source: source.into(),
                overrides: Vec::new(),
                points,
                baselines: plan.points.iter().map(|planned| Some(planned.baseline)).collect(),
            },
        };
        Self { manifest, trials }
    }

    /// Changes the trials of the points that `phrase` describes, as in `select, 1% hot`.
    pub fn change(&mut self, phrase: &str, change: impl FnMut(&mut Trial)) {
        let named = |trial: &&mut Trial| trial.at.phrase(&[Param::Backend, Param::Hot]) == phrase;
        self.trials.iter_mut().filter(named).for_each(change);
    }

    pub fn judge(&mut self, phrase: &str, verdict: Verdict) {
        self.change(phrase, |trial| (trial.verdict, trial.relative_verdict) = (verdict, verdict));
    }

    pub fn with_histograms(mut self, requests: u32) -> Self {
        for trial in &mut self.trials {
            let (mut histogram, median) = (Histogram::default(), trial.value(Metric::LatencyP50Us));
            for rank in 1..=requests {
                let factor = (f64::from(requests) / f64::from(2 * rank)).powf(0.25);
                histogram.record((median.unwrap() * factor * 1e3) as u64);
            }
            trial.latency = Some(histogram.encode());
        }
        self
    }

    pub fn draw(&self) -> Drawn {
        let experiment = &self.manifest.experiment;
        let summary = summarise(&self.manifest, self.trials.clone()).unwrap();
        let run = hotcold_analysis::summary::Run { manifest: self.manifest.clone(), summary };
        hotcold_plot::draw(&Collection::of_run(&run), &experiment.figures).unwrap()
    }

    /// Every picture, each checked for text that overlaps or leaves the page.
    pub fn pages(&self) -> Vec<Page> {
        self.draw().drawings.iter().map(Page::read).collect()
    }
}
