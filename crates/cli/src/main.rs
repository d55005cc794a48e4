//! The `hotcold` command: arguments, terminal output, and the entry points of workers.

mod args;
mod compare;
mod experiments;
mod failure;
mod load;
mod plot;
mod report;
mod run;
mod serve;
mod tables;
mod terminal;
mod worker;

use std::process::ExitCode;

use args::{Arguments, Command};
use clap::Parser;

fn main() -> ExitCode {
    let result = match Arguments::parse().command {
        None => run::run(&args::Run::default()),
        Some(Command::Run(arguments)) => run::run(&arguments),
        Some(Command::List) => experiments::list(),
        Some(Command::Show { name }) => experiments::show(&name),
        Some(Command::Serve(arguments)) => serve::serve(&arguments),
        Some(Command::Load(arguments)) => load::load(&arguments),
        Some(Command::Plot(arguments)) => plot::plot(&arguments),
        Some(Command::Report { run }) => report::report(&run),
        Some(Command::Compare(arguments)) => compare::compare(&arguments),
        Some(Command::Worker { role, core }) => worker::work(role, core),
    };
    result.map_or_else(failure::Failure::report, |()| ExitCode::SUCCESS)
}
