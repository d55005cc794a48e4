//! Plans, as a caller of the crate sees them.

mod planning;
mod reference;
mod testbeds;
mod threads;
mod traffic;

use hotcold_experiment::file::Experiment;
use hotcold_experiment::file::source::Mistake;
use hotcold_experiment::plan::Plan;
use hotcold_model::catalogue::{Abilities, Catalogue, GeneratorKind, ServerKind, TestbedLimits};
use hotcold_model::choice::{Sharing, Transport};

fn plan(source: &str, overrides: &[&str]) -> Result<Plan, Mistake> {
    plan_on(TestbedLimits::default(), source, overrides)
}

fn plan_on(limits: TestbedLimits, source: &str, overrides: &[&str]) -> Result<Plan, Mistake> {
    let transports = || Transport::ALL.to_vec();
    let server = |name: &str| ServerKind {
        name: name.into(),
        built_in: name != "nginx",
        takes_work: name != "nginx",
        takes_host: true,
        sizes_replies: true,
        transports: transports(),
        abilities: Abilities {
            threads: true,
            sharing: Sharing::ALL,
            max_events: name == "epoll",
            ..Abilities::default()
        },
        serves_file: name == "nginx",
        tls: name == "nginx",
        websocket: name != "nginx",
        ..ServerKind::default()
    };
    let generator = GeneratorKind {
        name: "hotcold".into(),
        external: false,
        rate: true,
        pipeline: true,
        requests_per_connection: u32::MAX,
        transports: transports(),
    };
    let servers = ["select", "poll", "epoll", "nginx"].map(server).into();
    let overrides: Vec<String> = overrides.iter().map(|each| each.to_string()).collect();
    Plan::new(
        &Experiment::parse(source, &overrides)?,
        &Catalogue { servers, generators: vec![generator], native: "epoll".into(), limits },
    )
}
