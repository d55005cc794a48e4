//! The worker that supervises an external load tool.

use std::process::Command;
use std::time::{Duration, Instant};

use hotcold_measurement::metric::Metric;
use hotcold_model::wire::counts::Usage;
use hotcold_model::wire::load::{Generation, SPARE_DESCRIPTORS};
use hotcold_model::wire::message::{Answer, Order};
use hotcold_model::{Problem, text};
use hotcold_sys::channel::{Control, unexpected};
use hotcold_sys::clock;
use hotcold_sys::limits::reserve_descriptors;
use hotcold_sys::process_tree::ended_cpu_ns;

use crate::command::own_command;
use crate::known::TOOLS;
use crate::scratch::Scratch;
use crate::tools::{Metrics, last_line};
use crate::watch::watch;

/// The time that a tool gets to start and to write its report, on top of the load's duration and
/// the request timeout.
const SLACK: Duration = Duration::from_secs(10);

/// Runs a load tool for each order, until the runner is done.
pub fn generate(control: &mut Control) -> Result<(), Problem> {
    control.end_on_signals()?;
    while let Some(order) = control.order()? {
        let answer = match order {
            Order::Generate(generation) => Answer::Generated(run(&generation, control)?),
            Order::Sample => Answer::Usage(Usage {
                wall_ns: clock::now_ns(),
                cpu_ns: ended_cpu_ns() + clock::cpu_ns(),
                ..Usage::default()
            }),
            other => return Err(unexpected(&other)),
        };
        control.answer(&answer)?;
    }
    Ok(())
}

fn run(generation: &Generation, control: &mut Control) -> Result<Metrics, Problem> {
    reserve_descriptors(u64::from(generation.load.hot) + SPARE_DESCRIPTORS)?;
    let (scratch, name) = (Scratch::new()?, &generation.generator.name);
    let tool = TOOLS.iter().find(|tool| tool.name == name);
    let mut command = match tool {
        Some(tool) => {
            let mut command = Command::new(tool.package.find()?);
            command.args((tool.arguments)(generation, &scratch)?).arg(url(generation));
            command
        }
        None => own(generation)?,
    };

    let (start, cpu_before_ns) = (Instant::now(), ended_cpu_ns());
    let mut tree = scratch.start(&mut command)?;
    let limit = generation.duration + generation.timeout + SLACK;
    let status = watch(control, Duration::from_millis(10), limit, || tree.status())?;
    let elapsed = start.elapsed();
    drop(tree);
    let cpu = Duration::from_nanos(ended_cpu_ns() - cpu_before_ns).div_duration_f64(elapsed);
    match status {
        None => {
            return Err(scratch.failure(
                &format!("{name} was still running after {}", text::duration(limit)),
                "have it stop after {seconds}",
            ));
        }
        Some(status) if !status.success() => {
            return Err(scratch.failure(&format!("{name} failed ({status})"), ""));
        }
        Some(_) => {}
    }
    let read = tool.map_or(last_line as fn(&Scratch) -> Option<Metrics>, |tool| tool.read);
    let mut metrics = read(&scratch).filter(|metrics| metrics.contains_key(Metric::RequestsPerS.name())).ok_or_else(|| {
        let remedy = "the last line of a generator's output has to be a whole JSON object of metrics, each a number from 0 up, such as {\"requests_per_s\": 1000}";
        scratch.failure(&format!("{name} reported no usable requests_per_s"), remedy)
    })?;
    metrics.insert(Metric::ClientCpu.to_string(), cpu);
    Ok(metrics)
}

fn url(generation: &Generation) -> String {
    format!("http://{}{}", generation.address, generation.target)
}

fn own(generation: &Generation) -> Result<Command, Problem> {
    let load = &generation.load;
    let values = [
        ("url", url(generation)),
        ("hot_count", load.hot.to_string()),
        ("seconds", generation.duration.as_secs_f64().to_string()),
        ("rate", load.rate.map_or(0.0, |(rate, _)| rate).to_string()),
        ("pipeline", load.pipeline.to_string()),
        ("requests_per_connection", load.requests_per_connection.unwrap_or(0).to_string()),
        ("seed", load.seed.to_string()),
    ];
    own_command(&generation.generator, &generation.address, &values)
}
