//! `hotcold worker`: the child processes of a run, which follow orders until their input ends.

use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Arc;
use std::time::Duration;

use hotcold_client::Client;
use hotcold_model::wire::host::Host;
use hotcold_model::wire::load::SPARE_DESCRIPTORS;
use hotcold_model::wire::message::{Answer, Order, Role};
use hotcold_model::wire::profile::Subjects;
use hotcold_model::wire::relay::HOST_SILENCE_TIMEOUT;
use hotcold_model::wire::server::{Address, Listening};
use hotcold_model::{Context, Problem};
use hotcold_profile::Profiler;
use hotcold_sys::channel::{Control, is_readable, unexpected};
use hotcold_sys::limits::reserve_descriptors;
use hotcold_sys::net::Listener;
use hotcold_sys::{affinity, host, process_tree, program, sysctl};

use crate::exit::Exit;
use crate::{identity, launch};

pub fn work(role: Role, core: Option<usize>) -> Result<(), Exit> {
    program::restore_name();
    let duty: fn(&mut Control) -> Result<(), Problem> = match role {
        Role::Host => tell_about_host,
        Role::Server => serve,
        Role::Client => make_load,
        Role::Generator => hotcold_external::generate,
        Role::Relay => {
            return Ok(relay(
                std::io::stdin().as_fd(),
                std::io::stdout().as_fd(),
                HOST_SILENCE_TIMEOUT,
            )?);
        }
    };
    let mut control = Control::standard()?;
    control.answer(&Answer::Hello(identity::stamp()))?;
    control.answer(&Answer::Pid(std::process::id()))?;
    let pinned =
        core.map_or(Ok(()), |core| affinity::pin(core).cannot(format!("pin to core {core}")));
    let done =
        pinned.and_then(|()| enter_namespace(&mut control)).and_then(|()| duty(&mut control));
    // If the runner is gone, there is nobody to tell.
    Ok(done.inspect_err(|problem| _ = control.answer(&Answer::Failed(problem.clone())))?)
}

/// Follows the first order if it names a network namespace, and otherwise leaves it for later.
fn enter_namespace(control: &mut Control) -> Result<(), Problem> {
    match control.order()? {
        #[cfg(target_os = "linux")]
        Some(Order::Enter(namespace)) => {
            control.answer(&Answer::Sysctls(hotcold_sys::namespace::enter(&namespace)))?
        }
        other => control.unread = other,
    }
    Ok(())
}

/// The init process of a guest. It has no silence timeout: a suspended runner may come back, and if
/// the runner dies, QEMU exits too.
#[cfg(target_os = "linux")]
pub fn init() -> std::process::ExitCode {
    // That fails only if the directory is one that init mounts over, where no server can be either.
    let _ = std::env::set_current_dir(hotcold_testbed::guest::WORKING_DIRECTORY);
    let done =
        hotcold_sys::init::prepare(std::env::var_os(hotcold_testbed::guest::START_CPUS).is_some())
            .and_then(|port| relay(port.as_fd(), port.as_fd(), Duration::MAX));
    hotcold_sys::init::halt(done.err());
    std::process::ExitCode::FAILURE
}

fn relay(
    input: BorrowedFd<'_>,
    output: BorrowedFd<'_>,
    silence_timeout: Duration,
) -> Result<(), Problem> {
    let own = |stream: BorrowedFd<'_>| stream.try_clone_to_owned().cannot("talk to the runner");
    hotcold_testbed::launcher::relay(
        &launch::launcher(Arc::default())?,
        own(input)?,
        own(output)?,
        silence_timeout,
    )
}

fn tell_about_host(control: &mut Control) -> Result<(), Problem> {
    let (mut readings, mut profiler) = (0, Profiler::default());
    while let Some(order) = control.order()? {
        let answer = match order {
            Order::Describe => {
                let yardstick = Some(hotcold_yardstick::VERSION.into());
                let has_counters = hotcold_profile::has_counters();
                Answer::Host(Host { yardstick, has_counters, ..host::describe()? }.into())
            }
            Order::Yardstick(cores) => {
                readings += 1;
                Answer::Yardstick(
                    hotcold_yardstick::read(cores, readings).cannot("run the yardsticks")?,
                )
            }
            Order::Activity => Answer::Activity(host::activity()),
            Order::Resources => Answer::Resources(host::resources()),
            Order::ReadSysctls(names) => Answer::Sysctls(sysctl::read_all(names.iter())),
            Order::WriteSysctls(values) => Answer::Sysctls(sysctl::write_all(&values)),
            Order::Build(subject) => Answer::Available(hotcold_external::build(&subject, control)),
            Order::Weigh(Subjects { servers, is_supervised, running, .. }) => {
                let mut pids =
                    if is_supervised { process_tree::descendants_of(&servers) } else { servers };
                pids.extend(process_tree::with_descendants(&running));
                Answer::Memory(process_tree::memory_bytes(&pids, control.pulse()?))
            }
            Order::Resolve(name) => Answer::Address(host::resolve(&name)?),
            Order::Check(subject) if hotcold_external::includes(&subject) => {
                Answer::Available(hotcold_external::check(&subject))
            }
            Order::Check(subject) => Answer::Available(hotcold_server::check(&subject.name)),
            other => profiler.obey(other, control)?,
        };
        control.answer(&answer)?;
        profiler.sample(control)?;
    }
    Ok(())
}

fn serve(control: &mut Control) -> Result<(), Problem> {
    let spec = match control.order()? {
        Some(Order::Serve(spec)) if hotcold_external::includes(&spec.backend) => {
            return match &spec.backend.running {
                Some(running) => hotcold_external::attach(running, control),
                None => hotcold_external::supervise(&spec, control),
            };
        }
        Some(Order::Serve(spec)) => spec,
        other => return other.map_or(Ok(()), |order| Err(unexpected(&order))),
    };
    let connections = u64::from(spec.connections) * spec.transport.descriptors();
    reserve_descriptors(connections + spec.behaviour.descriptors(spec.ports) + SPARE_DESCRIPTORS)?;
    let directory = spec.transport.has_path().then(hotcold_external::Scratch::new).transpose()?;
    let address = Address::free(
        &spec,
        directory.as_ref().map_or("".as_ref(), hotcold_external::Scratch::path),
    );
    let ports = (0..spec.ports).map(|_| hotcold_server::listen(&address, &spec.behaviour));
    let ports: Vec<Vec<Listener>> = ports.collect::<Result<_, _>>()?;
    let listening = Answer::Listening(Listening {
        addresses: ports.iter().map(|listeners| listeners[0].address().clone()).collect(),
        target: "/".into(),
        ..Listening::default()
    });
    let ready = |control: Option<&mut Control>| {
        control.map_or(Ok(()), |control| control.answer(&listening))
    };
    let listeners = ports.into_iter().flatten().collect();
    hotcold_server::serve(&spec.backend.name, &spec.behaviour, listeners, Some(control), ready)
}

fn make_load(control: &mut Control) -> Result<(), Problem> {
    const ROAM: &str = "move to other cores";
    let spec = match control.order()? {
        Some(Order::Open(spec)) => spec,
        other => return other.map_or(Ok(()), |order| Err(unexpected(&order))),
    };
    let (cores, outlet) = (spec.spare_cores.clone(), control.outlet()?);
    let mut client = affinity::roaming(&cores, || Client::open(spec, control.as_fd(), outlet))
        .cannot(ROAM)??;
    let mut answer = Answer::Opened(client.negotiated());
    let mut is_cut = false;
    // Any input ends the step that is under way: that is either a cut, or the end of the input.
    loop {
        control.answer(&answer)?;
        if !is_cut {
            client.idle()?;
        }
        // Check for the end of input here: if it arrived together with the order, it would not wake
        // the client again.
        let Some(order) =
            control.order()?.filter(|_| !is_readable(control.as_fd(), Duration::ZERO))
        else {
            break;
        };
        answer = match &order {
            Order::Start(load) => Answer::Settled(client.start(load)?),
            Order::Measure(window) => Answer::Measured(client.measure(*window)?),
            Order::Cut => {
                is_cut = true;
                client.interrupt();
                Answer::Started
            }
            Order::Stop => Answer::Stopped(client.stop()?),
            Order::Turn { load, length, is_first } => {
                Answer::Stopped(client.turn(load, *length, *is_first)?)
            }
            Order::Rounds { load, length, fills } => {
                Answer::Stopped(client.rounds(load, *length, *fills)?)
            }
            Order::Discard(id) => {
                client.discard(*id);
                Answer::Started
            }
            Order::Verify => {
                Answer::Verified(affinity::roaming(&cores, || client.verify()).cannot(ROAM)??)
            }
            Order::Probe => Answer::Probed(client.probe()?),
            Order::Report(id) => {
                Answer::Tally(client.report(*id).ok_or_else(|| unexpected(&order))?.into())
            }
            Order::Sample => Answer::Usage(client.usage()),
            other => return Err(unexpected(other)),
        };
    }
    client.close();
    // The exit closes every socket, without a system call for each.
    std::mem::forget(client);
    if cores.is_empty() { Ok(()) } else { affinity::pin_to_all(&cores).cannot(ROAM) }
}
