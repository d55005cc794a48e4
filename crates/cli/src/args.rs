//! The command line.

use std::path::PathBuf;

use clap::{Args, Parser, Subcommand, ValueEnum};
use hotcold_model::wire::message::Role;

/// Measures what idle connections cost select, poll, epoll and other event mechanisms.
///
/// With no command, runs the experiment `quick`.
#[derive(Parser)]
#[command(
    version,
    max_term_width = 100,
    after_help = "\
Examples:
  hotcold run                              what 2,000 mostly idle connections cost
  hotcold run ruan-2003 --set hot=1%,5%    a built-in experiment, changed
  hotcold show quick > mine.toml           a start for your own

Exit status: 0 done, 1 a regression, 2 bad usage or input, 3 failed or invalid, 125 a gate cannot
decide, 130 interrupted."
)]
pub struct Arguments {
    #[command(subcommand)]
    pub command: Option<Command>,
    /// Print results and errors, but no progress
    #[arg(short, long, global = true)]
    pub quiet: bool,
}

#[derive(Subcommand)]
pub enum Command {
    /// Run an experiment, and leave its tables and figures in a directory
    Run(RunArgs),
    /// List the built-in experiments
    List,
    /// Print a built-in experiment, to copy and edit
    Show {
        /// Its name, as `hotcold list` gives it
        name: String,
    },
    /// Run one of the built-in HTTP servers by itself
    Serve(ServeArgs),
    /// Put hot/cold load on any HTTP server
    Load(Box<LoadArgs>),
    /// Draw the figures of a stored run again
    Plot(PlotArgs),
    /// Write the report.html of a stored run again
    Report {
        /// A run's directory
        #[arg(value_name = "DIR")]
        run: PathBuf,
    },
    /// Say whether anything got worse between runs, by how much, and how surely
    Compare(CompareArgs),
    /// Say what this machine can measure, how well, and what would improve that
    Doctor,
    /// Print the completion script for a shell
    Completions { shell: clap_complete::Shell },
    /// Print the man page, as in `hotcold man | man -l -`
    Man,
    /// Print the JSON Schema of experiment files, for editors
    Schema,
    /// Follow a runner's orders on standard input
    #[command(hide = true)]
    Worker {
        #[arg(value_parser = role)]
        role: Role,
        #[arg(long)]
        core: Option<usize>,
    },
}

fn role(name: &str) -> Result<Role, &'static str> {
    Role::parse(name).map_err(|_| "there is no such role")
}

#[derive(Args, Default)]
#[command(after_help = "\
Examples:
  hotcold run quick --set connections=500,5000 --set hot=1%
  hotcold run mine.toml --out results/mine --label 6.12
  hotcold run --resume --out results/mine
  hotcold run ruan-2003 --hosts lab.toml
  hotcold run all-backends --kernel old/bzImage --kernel new/bzImage
  hotcold run --kernel bzImage --append '' --append mitigations=off")]
pub struct RunArgs {
    /// An experiment file, or the name of a built-in one [default: quick]
    pub experiment: Option<PathBuf>,
    /// The run's directory, which must not hold a run yet [default: results/EXPERIMENT-TIME]
    #[arg(long, value_name = "DIR")]
    pub out: Option<PathBuf>,
    /// Override a parameter or setting; commas make a sweep, as in hot=1%,5%
    #[arg(long, value_name = "KEY=VALUE")]
    pub set: Vec<String>,
    /// A name for this run, stored with it and shown in its figures
    #[arg(long, value_name = "TEXT")]
    pub label: Option<String>,
    /// List the points and the expected time, and measure nothing
    #[arg(long, conflicts_with = "resume")]
    pub dry_run: bool,
    /// Complete the run in --out, or else the latest unfinished one in results/
    #[arg(long)]
    pub resume: bool,
    /// Serve and load from other hosts: those in a TOML file over ssh, or a Slurm allocation's nodes
    #[arg(long, value_name = "FILE|slurm", conflicts_with = "kernel")]
    pub hosts: Option<String>,
    /// With --hosts, the address that the servers listen on [default: the file's, or the first node's]
    #[arg(long, value_name = "ADDR", requires = "hosts")]
    pub address: Option<String>,
    /// Measure in a QEMU guest that boots this kernel; several are compared with the first
    #[arg(long, value_name = "IMAGE")]
    pub kernel: Vec<String>,
    /// Add this to the guests' kernel command line; with several, each kernel boots with each
    #[arg(long, value_name = "OPTIONS", requires = "kernel")]
    pub append: Vec<String>,
    /// Afterwards compare with this run, whose experiment is the default
    #[arg(long, value_name = "DIR")]
    pub against: Option<PathBuf>,
    /// With --against or several guests, exit 1 on a loss beyond this, and 125 if that cannot be decided or measured
    #[arg(long, value_name = "5%", num_args = 0..=1, default_missing_value = "5%", value_parser = threshold)]
    pub fail_on_regression: Option<f64>,
}

#[derive(Args)]
#[command(after_help = "\
Example:
  hotcold serve --backend select --listen 127.0.0.1:8080 --work 2us")]
pub struct ServeArgs {
    /// The event mechanism: select, poll, epoll, epoll-et, epoll-oneshot, mio, kqueue, uring, uring-poll, threads or native
    #[arg(long, value_name = "NAME", default_value = "native")]
    pub backend: String,
    /// HOST:PORT, a port on 127.0.0.1, or unix:PATH; port 0 takes a free one
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:8080")]
    pub listen: String,
    /// The size of a reply's body [default: 1024]
    #[arg(long, value_name = "N")]
    pub response_bytes: Option<String>,
    /// CPU time to spin for each request, such as 2us [default: 0]
    #[arg(long, value_name = "TIME")]
    pub work: Option<String>,
    /// Files to hold open, which widen select's set [default: 0]
    #[arg(long, value_name = "N")]
    pub open_files: Option<String>,
}

#[derive(Args)]
#[command(after_help = "\
Examples:
  hotcold load http://127.0.0.1:8080/ -c 100 -d 5s             all hot, as wrk would
  hotcold load http://127.0.0.1:8080/ -c 2000 --hot 1% -d 5s   20 at a time, 1,980 idle
  hotcold load http://127.0.0.1:8080/ -c 100 --rate 5000       an open loop")]
pub struct LoadArgs {
    /// An http:// URL
    pub url: String,
    /// Connections to hold, hot ones included
    #[arg(short, long, value_name = "N", default_value = "10")]
    pub connections: String,
    /// How many of them issue requests: a share such as 1%, or a count
    #[arg(long, value_name = "SHARE", default_value = "100%")]
    pub hot: String,
    /// How long to measure; a bare number is seconds
    #[arg(short, long, value_name = "TIME", default_value = "10s")]
    pub duration: String,
    /// Unmeasured load before that
    #[arg(long, value_name = "TIME", default_value = "0s")]
    pub warmup: String,
    /// Offer this many requests a second in all, with --hot as the cap on those in flight
    #[arg(short = 'R', long, value_name = "R")]
    pub rate: Option<String>,
    /// How --rate spaces requests: poisson or uniform [default: poisson]
    #[arg(long, value_name = "KIND", requires = "rate")]
    pub arrivals: Option<String>,
    /// How long a request may take
    #[arg(long, value_name = "TIME", default_value = "2s")]
    pub timeout: String,
    /// When a cold connection takes over: request, never, or a time [default: request]
    #[arg(long, value_name = "R")]
    pub rotation: Option<String>,
    /// Where the hot set starts: scattered, first or last [default: scattered]
    #[arg(long, value_name = "WHERE")]
    pub placement: Option<String>,
    /// Requests to send at once on a hot connection [default: 1]
    #[arg(long, value_name = "N", conflicts_with = "rate")]
    pub pipeline: Option<String>,
    /// Replace a hot connection after this many requests [default: unlimited]
    #[arg(long, value_name = "N")]
    pub requests_per_connection: Option<String>,
    /// How to wait for replies: sleep, or spin so that a local server need not wake the client [default: sleep]
    #[arg(long, value_name = "HOW")]
    pub client_wait: Option<String>,
    /// Seeds the choice of connections and the arrivals
    #[arg(long, value_name = "N", default_value_t = 1)]
    pub seed: u64,
    /// The request's method; no body is sent
    #[arg(short, long, default_value = "GET")]
    pub method: String,
    /// Add a header field, or replace Host
    #[arg(short = 'H', long, value_name = "'K: V'")]
    pub header: Vec<String>,
    /// Connect to this Unix socket instead of the URL's host
    #[arg(long, value_name = "PATH")]
    pub unix_socket: Option<PathBuf>,
    /// Print one flat JSON object instead of the summary
    #[arg(long)]
    pub json: bool,
    /// wrk's flag, known only so that it can be explained
    #[arg(short, long, hide = true)]
    pub threads: Option<u32>,
}

#[derive(Args)]
#[command(after_help = "\
Examples:
  hotcold compare results/old results/new
  hotcold compare results/boot-* --fail-on-regression 5%    runs with one --label are one side
  hotcold compare results/kernels --metric latency_p99_us   the guests of one run")]
pub struct CompareArgs {
    /// Runs' directories, of which the first is the reference; or one run with several guests
    #[arg(value_name = "DIR", required = true)]
    pub runs: Vec<PathBuf>,
    /// Where to write the CSV, the figures and the report [default: results/compare-TIME]
    #[arg(long, value_name = "DIR")]
    pub out: Option<PathBuf>,
    /// The metric that decides [default: relative_throughput, or requests_per_s for guests and if each side has several runs]
    #[arg(long, value_name = "NAME")]
    pub metric: Option<String>,
    /// Exit 1 on a loss beyond this, and 125 if that cannot be decided
    #[arg(long, value_name = "5%", num_args = 0..=1, default_missing_value = "5%", value_parser = threshold)]
    pub fail_on_regression: Option<f64>,
}

fn threshold(typed: &str) -> Result<f64, String> {
    match hotcold_model::value::percentage(typed) {
        Ok(100.0) => Err("no loss is larger than 100%".into()),
        percent => percent.map(|percent| percent / 100.0).map_err(|problem| problem.to_string()),
    }
}

#[derive(Args)]
#[command(after_help = "\
Example:
  hotcold plot results/mine --figures paper.toml --format pdf --out paper/")]
pub struct PlotArgs {
    /// A run's directory
    #[arg(value_name = "DIR")]
    pub run: PathBuf,
    /// Where to write [default: DIR/plots]
    #[arg(long, value_name = "DIR")]
    pub out: Option<PathBuf>,
    /// The formats to write
    #[arg(long, value_delimiter = ',', ignore_case = true, default_value = "svg")]
    pub format: Vec<Format>,
    /// Draw the [[figure]] tables of this file instead of the run's own
    #[arg(long, value_name = "FILE")]
    pub figures: Option<PathBuf>,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Format {
    Svg,
    Png,
    Pdf,
}
