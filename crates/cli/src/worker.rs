//! `hotcold worker`: the child processes of a run, which follow orders until their input ends.

use std::os::fd::AsFd;
use std::time::Duration;

use hotcold_client::Client;
use hotcold_lab::{Role, outside};
use hotcold_model::message::{Address, Answer, Listening, Order};
use hotcold_model::{Context, Problem};
use hotcold_sys::channel::{Control, is_readable, unexpected};
use hotcold_sys::limits::{SPARE_DESCRIPTORS, reserve_descriptors};
use hotcold_sys::net::Listener;
use hotcold_sys::{affinity, host, program};

use crate::failure::Failure;

pub fn work(role: Role, core: Option<usize>) -> Result<(), Failure> {
    program::restore_name();
    let mut control = Control::standard()?;
    control.answer(&Answer::Hello(env!("CARGO_PKG_VERSION").into()))?;
    let pinned =
        core.map_or(Ok(()), |core| affinity::pin(core).cannot(format!("pin to core {core}")));
    let done = pinned.and_then(|()| match role {
        Role::Host => tell_about_host(&mut control),
        Role::Server => serve(&mut control),
        Role::Client => make_load(&mut control),
        Role::Generator => outside::generate(&mut control),
    });
    // If the runner is gone, there is nobody to tell.
    Ok(done.inspect_err(|problem| _ = control.answer(&Answer::Failed(problem.clone())))?)
}

fn tell_about_host(control: &mut Control) -> Result<(), Problem> {
    while let Some(order) = control.order()? {
        control.answer(&match order {
            Order::Describe => Answer::Host(host::describe()?.into()),
            Order::Activity => Answer::Activity(host::activity()),
            Order::Check(subject) if outside::includes(&subject) => {
                Answer::Available(outside::check(&subject))
            }
            Order::Check(subject) => Answer::Available(hotcold_server::check(&subject.name)),
            other => return Err(unexpected(&other)),
        })?;
    }
    Ok(())
}

fn serve(control: &mut Control) -> Result<(), Problem> {
    let spec = match control.order()? {
        Some(Order::Serve(spec)) if outside::includes(&spec.backend) => {
            return outside::supervise(&spec, control);
        }
        Some(Order::Serve(spec)) => spec,
        other => return other.map_or(Ok(()), |order| Err(unexpected(&order))),
    };
    let connections = u64::from(spec.connections) * spec.transport.descriptors();
    reserve_descriptors(connections + u64::from(spec.behaviour.open_files) + SPARE_DESCRIPTORS)?;
    let directory = spec.transport.has_path().then(outside::Scratch::new).transpose()?;
    let listener = Listener::bind(&Address::local(
        spec.transport,
        directory.as_ref().map_or("".as_ref(), outside::Scratch::path),
    ))?;
    let listening = Answer::Listening(Listening {
        address: listener.address().clone(),
        target: "/".into(),
        configuration: None,
    });
    let ready = |control: Option<&mut Control>| {
        control.map_or(Ok(()), |control| control.answer(&listening))
    };
    hotcold_server::serve(&spec.backend.name, &spec.behaviour, listener, Some(control), ready)
}

fn make_load(control: &mut Control) -> Result<(), Problem> {
    let mut client = match control.order()? {
        Some(Order::Open(spec)) => Client::open(spec, control.as_fd(), control.pulse()?)?,
        other => return other.map_or(Ok(()), |order| Err(unexpected(&order))),
    };
    let mut answer = Answer::Opened;
    // The runner says nothing while an order is open, so a call in the middle of one is its end.
    while !client.is_called() {
        control.answer(&answer)?;
        client.idle()?;
        // The end of input may have come with the order, and would not wake the client again.
        let Some(order) =
            control.order()?.filter(|_| !is_readable(control.as_fd(), Duration::ZERO))
        else {
            break;
        };
        answer = match &order {
            Order::Start(load) => Answer::Settled(client.start(load)?),
            Order::Measure(window) => client.measure(*window).map(|()| Answer::Measured)?,
            Order::Stop => client.stop().map(|()| Answer::Stopped)?,
            Order::Verify => Answer::Verified(client.verify()?),
            Order::Report(id) => {
                Answer::Tally(client.report(*id).ok_or_else(|| unexpected(&order))?.into())
            }
            Order::Sample => Answer::Usage(client.usage()),
            other => return Err(unexpected(other)),
        };
    }
    Ok(())
}
