//! The `hotcold` command: arguments, terminal output, and the entry points of workers.

mod args;
mod compare;
mod directory;
mod doctor;
mod exit;
mod experiments;
mod explain;
mod gate;
mod identity;
mod launch;
mod load;
mod planning;
mod plot;
mod recording;
mod report;
mod run;
mod runs;
mod self_description;
mod serve;
mod stored;
mod table;
mod terminal;
mod worker;

use std::process::ExitCode;

use args::{Arguments, Command};
use clap::Parser;

fn main() -> ExitCode {
    // As a guest's init, skip argument parsing: the kernel passes init every word of the kernel
    // command line that it does not recognise.
    #[cfg(target_os = "linux")]
    if std::env::args_os().next().is_some_and(|program| program == hotcold_testbed::guest::INIT)
        && std::process::id() == 1
    {
        return worker::init();
    }
    let arguments = Arguments::parse();
    terminal::set_quiet(arguments.quiet);
    let result = match arguments.command {
        None => run::run(&args::RunArgs::default()),
        Some(Command::Run(arguments)) => run::run(&arguments),
        Some(Command::List) => experiments::list(),
        Some(Command::Show { name }) => experiments::show(&name),
        Some(Command::Serve(arguments)) => serve::serve(&arguments),
        Some(Command::Load(arguments)) => load::load(&arguments),
        Some(Command::Plot(arguments)) => plot::plot(&arguments),
        Some(Command::Runs { folder, json }) => runs::list(&folder, json),
        Some(Command::Table(arguments)) => table::table(&arguments),
        Some(Command::Report { runs, out }) => report::report(&runs, out.as_deref()),
        Some(Command::Compare(arguments)) => compare::compare(&arguments),
        Some(Command::Explain(arguments)) => explain::explain(&arguments),
        Some(Command::Doctor) => doctor::doctor(),
        Some(Command::Completions { shell }) => self_description::completions(shell),
        Some(Command::Man) => self_description::man(),
        Some(Command::Schema) => self_description::schema(),
        Some(Command::Worker { role, core }) => worker::work(role, core),
    };
    let result = result.and_then(|()| Ok(terminal::check_output()?));
    result.map_or_else(exit::Exit::report, |()| ExitCode::SUCCESS)
}
