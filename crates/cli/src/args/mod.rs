//! Defines the command line.

mod load;

use std::path::PathBuf;

pub use load::LoadArgs;

use clap::{Args, Parser, Subcommand, ValueEnum};
use hotcold_model::wire::message::Role;

/// Measures what idle connections cost select, poll, epoll and other event mechanisms.
///
/// With no command, runs the experiment `quick`.
#[derive(Parser)]
#[command(
    name = "hotcold",
    version,
    max_term_width = 100,
    after_help = "\
Examples:
  hotcold run                              what 2,000 mostly idle connections cost
  hotcold run ruan-2003 --set hot=1%,5%    a built-in experiment, with an override
  hotcold show quick > mine.toml           a template for your own experiment

Exit status: 0 success, 1 regression, 2 bad usage or input, 3 measurement failed or invalid,
125 undecided under --fail-on-regression, 130 interrupted."
)]
pub struct Arguments {
    #[command(subcommand)]
    pub command: Option<Command>,
    /// Print results and errors, but no progress
    #[arg(short, long, global = true, display_order = 100)]
    pub quiet: bool,
}

#[derive(Subcommand)]
pub enum Command {
    /// Run an experiment, and write its tables, figures and report to a directory
    Run(RunArgs),
    /// List the built-in experiments
    List,
    /// Print a built-in experiment or the script of a shipped protocol, to copy and edit
    Show {
        /// The experiment's name, as `hotcold list` prints it; or redis, memcached, postgres, mqtt or socket.io
        name: String,
    },
    /// Run one of the built-in servers by itself
    Serve(ServeArgs),
    /// Send load to any server, over a mix of active (hot) and idle (cold) connections
    Load(Box<LoadArgs>),
    /// List the stored runs under a folder, newest first
    Runs {
        /// The folder to search
        #[arg(value_name = "DIR", default_value = "results")]
        folder: PathBuf,
        /// Print one JSON array instead of the table
        #[arg(long)]
        json: bool,
    },
    /// Draw the figures of a stored run, or of several runs together
    Plot(PlotArgs),
    /// Print metrics of stored runs with their intervals, as text, Markdown, LaTeX or CSV
    Table(TableArgs),
    /// Write the report.html of a stored run, or of several runs together
    Report {
        /// The directories of runs, or folders that hold runs
        #[arg(value_name = "DIR", required = true)]
        runs: Vec<PathBuf>,
        /// Where to write the report [default: the directory of a single run, or else
        /// results/report-TIME]
        #[arg(long, value_name = "DIR")]
        out: Option<PathBuf>,
    },
    /// Compare runs: show what got worse, by how much, and with what confidence
    Compare(CompareArgs),
    /// Explain differences in CPU time, down to the function, from runs made with --profile
    Explain(ExplainArgs),
    /// Check what this machine can measure and how precisely, and suggest improvements
    Doctor,
    /// Print the completion script for a shell
    Completions { shell: clap_complete::Shell },
    /// Print the man page, as in `hotcold man | man -l -`
    Man,
    /// Print the JSON Schema of experiment files, for editors
    Schema,
    /// Act as a worker process, which reads the runner's orders from standard input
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

#[derive(Args, Clone, Default)]
#[command(after_help = "\
Examples:
  hotcold run quick --set connections=500,5000 --set hot=1%
  hotcold run mine.toml --out results/mine --label 6.12
  hotcold run quick --profile --out results/why
  hotcold run --resume --out results/mine
  hotcold run ruan-2003 --hosts lab.toml
  hotcold run all-backends --kernel old/bzImage --kernel new/bzImage
  hotcold run mine.toml --kernel old/bzImage --kernel new/bzImage --count
  hotcold run --kernel bzImage --append '' --append mitigations=off")]
pub struct RunArgs {
    /// An experiment file, or the name of a built-in one [default: quick]
    pub experiment: Option<PathBuf>,
    /// The directory for the results, which must not already hold a run
    /// [default: results/EXPERIMENT-TIME]
    #[arg(long, value_name = "DIR")]
    pub out: Option<PathBuf>,
    /// Override a parameter or setting; a list sweeps it, as in hot=1%,5% or 'cold=[10,100]'
    #[arg(long, value_name = "KEY=VALUE")]
    pub set: Vec<String>,
    /// A name for this run, stored with it and shown in its figures
    #[arg(long, value_name = "TEXT")]
    pub label: Option<String>,
    /// Also sample the server's call chains, for `hotcold explain` (Linux only)
    #[arg(long)]
    pub profile: bool,
    /// List the points and the expected running time, without measuring
    #[arg(long, conflicts_with = "resume")]
    pub dry_run: bool,
    /// Resume the run in --out or, without that flag, the latest unfinished run in results/
    #[arg(long)]
    pub resume: bool,
    /// Run the servers and clients on other hosts: either those listed in a TOML file, reached over
    /// ssh, or the nodes of the current Slurm allocation
    #[arg(long, value_name = "FILE|slurm", conflicts_with = "kernel")]
    pub hosts: Option<String>,
    /// With --hosts, the address that the servers listen on [default: the address in the hosts
    /// file, or that of the first Slurm node]
    #[arg(long, value_name = "ADDR", requires = "hosts")]
    pub address: Option<String>,
    /// Measure in a QEMU guest that boots this kernel; repeat the flag to compare other kernels
    /// with the first
    #[arg(long, value_name = "IMAGE")]
    pub kernel: Vec<String>,
    /// Add these options to the guests' kernel command line; if the flag is repeated, every kernel
    /// boots once with each set of options
    #[arg(long, value_name = "OPTIONS", requires = "kernel")]
    pub append: Vec<String>,
    /// Count the guests' instructions instead of measuring time, which needs no KVM
    #[arg(long, requires = "kernel")]
    pub count: bool,
    /// After measuring, compare with the run in DIR; if no experiment is named, repeat that run's
    /// experiment
    #[arg(long, value_name = "DIR")]
    pub against: Option<PathBuf>,
    /// With --against or several guests, the metric to judge by, as for `compare`
    #[arg(long, value_name = "NAME")]
    pub metric: Option<String>,
    /// Exit with 1 if a point is worse by more than this percentage than in --against, than in the first
    /// guest, or else than its baseline. Exit with 125 if that is undecided or the measurement fails
    #[arg(long, value_name = "PERCENT", num_args = 0..=1, default_missing_value = "5%", value_parser = threshold)]
    pub fail_on_regression: Option<f64>,
}

#[derive(Args)]
#[command(after_help = "\
Examples:
  hotcold serve --backend select --listen 127.0.0.1:8080 --work 2us
  hotcold serve --threads 4 --sharing exclusive
  hotcold serve --protocol websocket --delivery broadcast")]
pub struct ServeArgs {
    /// The event mechanism: select, poll, epoll, epoll-et, epoll-oneshot, mio, kqueue, uring, uring-poll, threads or native
    #[arg(long, value_name = "NAME", default_value = "native")]
    pub backend: String,
    /// Where to listen: HOST:PORT, a port on 127.0.0.1, or unix:PATH; port 0 picks a free port
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:8080")]
    pub listen: String,
    /// The size of each reply's body, in bytes [default: 1024]
    #[arg(long, value_name = "N")]
    pub response_bytes: Option<String>,
    /// CPU time to spend busy-waiting on each request, such as 2us [default: 0]
    #[arg(long, value_name = "TIME")]
    pub work: Option<String>,
    /// Extra files to hold open, which make select's descriptor set larger [default: 0]
    #[arg(long, value_name = "N")]
    pub open_files: Option<String>,
    /// How many threads serve [default: 1]
    #[arg(long, value_name = "N", alias = "server-threads")]
    pub threads: Option<String>,
    /// How several threads divide the connections: reuseport, listener, exclusive, handoff or queue
    /// [default: reuseport]
    #[arg(long, value_name = "KIND")]
    pub sharing: Option<String>,
    /// The most events that one wait returns, on epoll and kqueue [default: 1024]
    #[arg(long, value_name = "N")]
    pub max_events: Option<String>,
    /// How to wait for requests: sleep or spin [default: sleep]
    #[arg(long, value_name = "HOW")]
    pub server_wait: Option<String>,
    /// How long the kernel polls the network card before a wait sleeps, such as 50us [default: 0]
    #[arg(long, value_name = "TIME")]
    pub busy_poll: Option<String>,
    /// What to speak: http or websocket [default: http]
    #[arg(long, value_name = "NAME")]
    pub protocol: Option<String>,
    /// Who gets a WebSocket message back: echo (its sender) or broadcast (all) [default: echo]
    #[arg(long, value_name = "HOW")]
    pub delivery: Option<String>,
}

#[derive(Args)]
#[command(after_help = "\
Examples:
  hotcold compare results/old results/new
  hotcold compare results/boot-* --fail-on-regression 5%    runs that share a --label are one side
  hotcold compare nightly                                   where among the runs in a folder a change came
  hotcold compare results/kernels --metric latency_p99_us   compare the guests of one run")]
pub struct CompareArgs {
    /// The directories of the runs, with the reference first; a folder, for the runs in it from the
    /// oldest on; or the directory of one run, to compare its guests, or else its points with their baselines
    #[arg(value_name = "DIR", required = true)]
    pub runs: Vec<PathBuf>,
    /// Where to write the CSV, the figures and the report [default: results/compare-TIME]
    #[arg(long, value_name = "DIR")]
    pub out: Option<PathBuf>,
    /// The metric to judge by [default: requests_per_s; max_rate_per_s for a search; and for an idle
    /// pool, bytes_per_connection and cpu_per_1000_connections]
    #[arg(long, value_name = "NAME")]
    pub metric: Option<String>,
    /// Exit with 1 if a point got worse by more than this percentage, and with 125 if the
    /// comparison is undecided
    #[arg(long, value_name = "PERCENT", num_args = 0..=1, default_missing_value = "5%", value_parser = threshold)]
    pub fail_on_regression: Option<f64>,
    /// Print the decision and each point's change as one JSON object, instead of the tables
    #[arg(long)]
    pub json: bool,
}

#[derive(Args)]
#[command(after_help = "\
Examples:
  hotcold run quick --profile --out a                  later, on another kernel: --out b
  hotcold explain a                                    each backend against its baseline
  hotcold explain a b                                  the new kernel against the old
  hotcold explain a --where backend=select --where hot=1%")]
pub struct ExplainArgs {
    /// A run's directory. By itself, each point is held against its baseline, and each guest
    /// against the first
    #[arg(value_name = "DIR")]
    pub run: PathBuf,
    /// A second run, whose points are held against those of the first
    #[arg(value_name = "DIR")]
    pub other: Option<PathBuf>,
    /// Explain only the points with this value, or with one in a comma-separated list
    #[arg(long = "where", value_name = "KEY=VALUE")]
    pub filters: Vec<String>,
    /// Print every function's change as one JSON array, instead of the tables
    #[arg(long)]
    pub json: bool,
}

fn threshold(typed: &str) -> Result<f64, String> {
    let percent = hotcold_model::value::percentage(typed).ok().filter(|percent| *percent < 100.0);
    let remedy = "write it with a percent sign, above 0% and below 100%, as in \"5%\" or \"0.5%\"";
    percent.map(|percent| percent / 100.0).ok_or_else(|| remedy.into())
}

#[derive(Args)]
#[command(after_help = "\
Examples:
  hotcold plot results/mine --figures paper.toml --format pdf --out paper/
  hotcold plot results/week --width 8.5cm       all runs in a folder, one column wide")]
pub struct PlotArgs {
    /// The directories of runs, or folders that hold runs
    #[arg(value_name = "DIR", required = true)]
    pub runs: Vec<PathBuf>,
    /// Where to write the figures [default: plots/ in the directory of a single run, or else
    /// results/plot-TIME]
    #[arg(long, value_name = "DIR")]
    pub out: Option<PathBuf>,
    /// The printed width of the figures, such as 8.5cm
    #[arg(long, value_name = "LENGTH")]
    pub width: Option<String>,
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

#[derive(Args)]
#[command(after_help = "\
Examples:
  hotcold table results/mine --metric requests_per_s --metric latency_p99_us
  hotcold table results/week --where hot=1% --columns label --format latex > table.tex")]
pub struct TableArgs {
    /// The directories of runs, or folders that hold runs
    #[arg(value_name = "DIR", required = true)]
    pub runs: Vec<PathBuf>,
    /// A metric to show; repeat the flag or use commas for several [default: the throughput and its
    /// ratio to the baseline, or the cost of an idle pool]
    #[arg(long = "metric", value_name = "NAME", value_delimiter = ',')]
    pub metrics: Vec<String>,
    /// Show only the points with this value, or with one in a comma-separated list
    #[arg(long = "where", value_name = "KEY=VALUE")]
    pub filters: Vec<String>,
    /// Give each value of this parameter, or each label or kernel, a column instead of a row
    #[arg(long, value_name = "KEY")]
    pub columns: Option<String>,
    /// Use the `names` of the figures in this file [default: those of the experiment's own figures]
    #[arg(long, value_name = "FILE")]
    pub figures: Option<PathBuf>,
    /// The format to print
    #[arg(long, ignore_case = true, default_value = "text")]
    pub format: TableFormat,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum TableFormat {
    Text,
    #[value(alias = "md")]
    Markdown,
    #[value(alias = "tex")]
    Latex,
    Csv,
}
