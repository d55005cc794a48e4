//! `hotcold doctor`: what this machine can measure, and how well. It changes nothing.

use hotcold_analysis::comparison::CONTROL_DRIFT;
use hotcold_analysis::statistics::Estimate;
use hotcold_experiment::parameter::Param;

use hotcold_lab::live::{Facts, LiveRigs};
use hotcold_lab::{Choice, Runner};
use hotcold_measurement::metric::Metric;
use hotcold_measurement::verdict::NOISE;
use hotcold_model::catalogue::CONTROL;
use hotcold_model::catalogue::ServerKind;
use hotcold_model::choice::Accelerator;
use hotcold_model::wire::host::Host;
use hotcold_model::wire::load::SPARE_DESCRIPTORS;
use hotcold_model::wire::profile::{ALLOW_PROFILES, Reach};
use hotcold_model::wire::server::{ProgramInfo, ProgramSpec};
use hotcold_model::{Problem, text};
use hotcold_report::warning::{self, SET_GOVERNOR};
use hotcold_report::{estimate, verdict};

use hotcold_testbed::guest::Qemu;
use hotcold_testbed::machine::Machine;
use hotcold_testbed::testbeds::Testbeds;

use crate::exit::Exit;
use crate::terminal::{self, BOLD, GOOD, WARNING, say};
use crate::{experiments, launch, planning};

/// The largest pool and accept queue that a built-in experiment needs, rounded up.
const ENOUGH_DESCRIPTORS: u64 = 17_000;
const ENOUGH_BACKLOG: u64 = 6_000;

const PACKET_QUEUE: &str = "net.inet.ip.intr_queue_maxlen";

struct Finding {
    name: String,
    state: String,
    /// How to fix it, if something is wrong.
    remedy: Option<String>,
}

fn finding(name: &str, state: impl Into<String>, remedy: Option<&str>) -> Finding {
    Finding { name: name.into(), state: state.into(), remedy: remedy.map(str::to_owned) }
}

pub fn doctor() -> Result<(), Exit> {
    let launcher = launch::interruptible_launcher()?;
    let mut testbeds = Testbeds::local(&launcher)?;
    let (host, catalogue) = (testbeds.servers()[0].clone(), planning::known_catalogue());
    let mut available = |names: Vec<&String>| -> Result<Vec<Finding>, Problem> {
        names
            .into_iter()
            .map(|name| {
                Ok(program(
                    name,
                    testbeds.each[0].machines[0]
                        .check(ProgramSpec { name: name.clone(), ..ProgramSpec::default() })?,
                ))
            })
            .collect()
    };
    let servers = |test: fn(&&ServerKind) -> bool| {
        catalogue.servers.iter().filter(test).map(|kind| &kind.name).collect()
    };
    section("Backends", available(servers(|kind| kind.built_in))?);
    section("Real servers", available(servers(|kind| kind.serves_file))?);
    section("Runtimes", available(servers(|kind| kind.is_runtime))?);
    section(
        "Load tools",
        available(
            catalogue
                .generators
                .iter()
                .filter(|kind| kind.external)
                .map(|kind| &kind.name)
                .collect(),
        )?,
    );
    section("Guest kernels", guests());
    section("Limits", limits(&host, hotcold_lab::largest_pool(&mut testbeds.each[0].machines[0])?));
    section("Machine", machine(&host));
    section("Profiles", profiles(&mut testbeds.each[0].machines[0])?);
    let noise = against_itself(&mut testbeds)
        .map_err(|failure| if launcher.is_interrupted() { Exit::interrupted() } else { failure })?;
    section("Noise", noise);
    Ok(())
}

fn section(title: &str, findings: Vec<Finding>) {
    say(&format!("{BOLD}{title}{BOLD:#}"));
    for Finding { name, state, remedy } in findings {
        let (style, mark) = if remedy.is_some() { (WARNING, "!!") } else { (GOOD, "ok") };
        say(format!("  {style}{mark}{style:#} {name:<15} {}", terminal::plain(&state)).trim_end());
        remedy.iter().for_each(|remedy| say(&format!("{:21}{}", "", terminal::plain(remedy))));
    }
    say("");
}

fn program(name: &str, found: Result<ProgramInfo, Problem>) -> Finding {
    match found {
        Ok(ProgramInfo { version, features, emulated_over, .. }) => {
            let emulated = emulated_over.map(|real| format!("emulated over {real}"));
            finding(
                name,
                version.into_iter().chain(emulated).chain(features).collect::<Vec<_>>().join(", "),
                None,
            )
        }
        Err(Problem { cause, remedy }) => finding(name, cause, Some(&remedy)),
    }
}

fn guests() -> Vec<Finding> {
    let lacking = |name: &str, Problem { cause, remedy }: Problem, so: &str| {
        finding(name, cause + so, Some(&remedy))
    };
    let kvm = match Qemu::without_kvm() {
        Some(problem) => {
            lacking("KVM", problem, ", so guests can count instructions but not measure time")
        }
        None => finding("KVM", "usable", None),
    };
    vec![
        Qemu::find(Accelerator::Auto).map_or_else(
            |problem| lacking("QEMU", problem, ""),
            |qemu| finding("QEMU", qemu.version, None),
        ),
        kvm,
    ]
}

fn profiles(machine: &mut Machine) -> Result<Vec<Finding>, Problem> {
    let sampling = match machine.enable_profiles()? {
        Ok(Reach::Cores) => finding("--profile", "the kernel and user space", None),
        Ok(Reach::Threads) => finding(
            "--profile",
            "thread by thread, which slows a server that often sleeps",
            Some(ALLOW_PROFILES),
        ),
        Ok(Reach::UserSpace) => finding("--profile", "user space only", Some(ALLOW_PROFILES)),
        Err(Problem { cause, remedy }) => finding("--profile", cause, Some(&remedy)),
    };
    // The check of the noise needs no profiles.
    machine.host.profiling = None;
    let counters = match machine.host.has_counters {
        true => finding("counters", "cycles, instructions and cache misses", None),
        false => finding(
            "counters",
            "the processor offers none, or they are not allowed; their columns stay empty",
            Some("if you need them, use a real machine on which `--profile` sees the kernel"),
        ),
    };
    Ok(vec![sampling, counters])
}

fn pool_in_one_process(host: &Host) -> u64 {
    let ports = if host.shares_ports() { u64::MAX } else { host.limit("ports") };
    host.limit("descriptors").saturating_sub(SPARE_DESCRIPTORS).min(ports)
}

fn limits(host: &Host, by_memory: Option<u64>) -> Vec<Finding> {
    let (raise_descriptors, widen_ports, backlog_key) = match host.system.as_str() {
        "Linux" => (
            "sudo prlimit --pid $$ --nofile=1048576",
            "net.ipv4.ip_local_port_range='1024 65535'",
            "net.core.somaxconn",
        ),
        _ => (
            "sudo sysctl kern.maxfiles=1048576 kern.maxfilesperproc=524288",
            "net.inet.ip.portrange.first=1024",
            "kern.ipc.somaxconn",
        ),
    };
    let short = |name: &str, value: Option<u64>, enough: u64, remedy: String| {
        value.map(|value| {
            finding(name, text::grouped(value), Some(remedy.as_str()).filter(|_| value < enough))
        })
    };
    // Only FreeBSD's loopback packets pass through this queue.
    let packets = host.sysctl(PACKET_QUEUE).filter(|_| host.system == "FreeBSD");
    let findings = [
        short(
            "descriptors",
            host.limits.get("descriptors").copied(),
            ENOUGH_DESCRIPTORS,
            raise_descriptors.into(),
        ),
        short(
            "local ports",
            host.limits.get("ports").copied(),
            ENOUGH_DESCRIPTORS,
            format!("sudo sysctl -w {widen_ports}"),
        ),
        short(
            "accept queue",
            host.sysctl(backlog_key),
            ENOUGH_BACKLOG,
            format!("sudo sysctl -w {backlog_key}=32767"),
        ),
        short("packet queue", packets, ENOUGH_BACKLOG, format!("sudo sysctl {PACKET_QUEUE}=10240")),
        Some(finding(
            "largest pool",
            format!(
                "{} for each server worker",
                text::counted(pool_in_one_process(host), "TCP connection")
            ),
            None,
        )),
        by_memory.map(|pool| {
            finding(
                "memory",
                format!("room for about {}", text::counted(pool / 1000 * 1000, "connection")),
                None,
            )
        }),
    ];
    findings.into_iter().flatten().collect()
}

fn machine(host: &Host) -> Vec<Finding> {
    let cores = match host.core_order[..] {
        _ if host.cores == 1 && host.core_order.len() < 2 => finding(
            "cores",
            "1, so every trial is client-bound",
            Some("taskset -c 0,1 hotcold run, on a machine with two cores"),
        ),
        _ if let Some(siblings) = warning::about_siblings(host) => {
            finding("cores", siblings.cause, Some(&siblings.remedy))
        }
        [server, client, ..] => finding(
            "cores",
            format!(
                "{}; server on {server}, client on {client}",
                host.cores.max(host.core_order.len())
            ),
            None,
        ),
        _ => finding("cores", format!("{}, and no pinning", host.cores), None),
    };
    let governor = host.governor.as_deref();
    let turbo = match host.turbo {
        Some(true) => finding("turbo", "on", Some(&hotcold_sys::host::turbo_off_command())),
        Some(false) => finding("turbo", "off", None),
        None => finding("turbo", "not visible from here", None),
    };
    let virtualisation = match host.virtualisation.as_deref() {
        None => "not known".to_owned(),
        Some("none") => "none".to_owned(),
        Some(hypervisor) => format!("{hypervisor}: ratios are more reliable than absolute figures"),
    };
    vec![
        finding("kernel", format!("{} {}", host.system, host.kernel), None),
        cores,
        finding(
            "CPU quota",
            host.cpu_quota_cores.map_or("none".into(), text::cores),
            warning::about_quota(host).as_ref().map(|warning| warning.remedy.as_str()),
        ),
        finding(
            "governor",
            governor.unwrap_or("not visible from here"),
            governor.filter(|name| *name != "performance").map(|_| SET_GOVERNOR),
        ),
        turbo,
        finding("virtualisation", virtualisation, None),
    ]
}

/// Estimates the noise by measuring the native backend against a copy of itself for a few seconds.
fn against_itself(testbeds: &mut Testbeds) -> Result<Vec<Finding>, Exit> {
    let pool = pool_in_one_process(testbeds.servers()[0]).min(1000);
    if pool == 0 {
        return Ok(vec![finding(
            "not measured",
            "no pool fits in the limits",
            Some("raise the limits as shown above"),
        )]);
    }
    let mut source = experiments::built_in(experiments::DEFAULT)?;
    let overrides = format!(
        "backend=native,control connections={pool} hot={} repetitions=6 duration=200ms",
        pool.min(20)
    );
    source.overrides = overrides.split(' ').map(str::to_owned).collect();
    let experiment = experiments::parse(&source)?;
    let plan = planning::plan(&source, &experiment, planning::catalogue_at(testbeds))?;
    let mut runner = Runner::new(
        (&experiment.settings, &plan),
        (testbeds.servers(), u64::MAX),
        Vec::new(),
        verdict::explain,
    );
    let mut rigs = LiveRigs::new(testbeds, &experiment, &plan, Facts::default());
    while runner.next_batch(&mut rigs, &Choice::default(), &mut |_| ())?.is_some() {}
    let trials = runner.trials();

    let of_control = |metric: Metric| -> Vec<f64> {
        trials
            .iter()
            .filter(|trial| *trial.at.get(Param::Backend) == CONTROL.into())
            .filter_map(|trial| trial.value(metric))
            .collect()
    };
    let ratio = Estimate::geometric_mean(&of_control(Metric::RelativeThroughput)).map(|ratio| {
        let is_wide = ratio.interval.is_none_or(|(low, high)| (high - low) / 2.0 > CONTROL_DRIFT);
        let state = format!(
            "{} against itself: {}",
            plan.baseline_phrase,
            estimate::ratio_with_interval(ratio)
        );
        finding(
            "control",
            state,
            is_wide.then_some("ask for more repetitions, as in `hotcold run --set precision=2%`"),
        )
    });
    let taken = |name: &str, metric: Metric, remedy: &str| {
        let share = Estimate::mean(&of_control(metric))?.value;
        Some(finding(
            name,
            format!("{:.0}% of a measuring core", share * 100.0),
            (share > NOISE).then_some(remedy),
        ))
    };
    let others = taken("other programs", Metric::OtherCpu, "find them with `top`, and stop them");
    let throttled = Estimate::mean(&of_control(Metric::ThrottledShare)).map(|share| {
        let state = format!("in {:.0}% of the quota's periods", share.value * 100.0);
        finding("throttled", state, (share.value > 0.0).then_some("remove or raise the CPU quota"))
    });
    Ok([
        ratio,
        throttled,
        others,
        taken("steal", Metric::StealCpu, "use a machine with dedicated cores"),
    ]
    .into_iter()
    .flatten()
    .collect())
}
