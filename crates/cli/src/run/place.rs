//! From `--hosts` and `--kernel` to machines that are ready.

use std::path::Path;

use hotcold_analysis::manifest::Placing;
use hotcold_experiment::cluster::{self, Cluster};
use hotcold_experiment::file::Experiment;
use hotcold_experiment::file::source::Source;
use hotcold_experiment::plan::Plan;
use hotcold_model::catalogue::Ground;
use hotcold_model::{Problem, text};
use hotcold_testbed::guest::{Guests, Image};
use hotcold_testbed::launcher::{Access, Launcher};
use hotcold_testbed::testbeds::Venue;

use crate::failure::Failure;
use crate::{args, experiments, terminal};

const SLURM: &str = "slurm";

/// All are alive together, each with its memory.
const MAX_GUESTS: usize = 16;

/// The kernel cuts its command line at 2,048 bytes, and hotcold needs some.
const MAX_APPEND_BYTES: usize = 1800;

/// Where a run will be measured, checked as far as that goes without starting anything.
pub enum Place {
    Here,
    Cluster(Cluster, Access),
    Guests(Box<Guests>),
}

/// The flags as they were given, or else those that the run to resume began with.
pub fn placing(arguments: &args::Run, stored: Option<&Placing>) -> Result<Placing, Problem> {
    let given = Placing {
        hosts: arguments.hosts.clone(),
        address: arguments.address.as_deref().map(cluster::name).transpose()?,
        kernels: arguments.kernel.clone(),
        appends: arguments.append.clone(),
    };
    let placing = stored.filter(|_| given == Placing::default()).cloned().unwrap_or(given);
    let is_unfit =
        |append: &&String| append.len() > MAX_APPEND_BYTES || append.contains(char::is_control);
    let compares = placing.guests() > 1;
    let (cause, remedy) = if placing.guests() > MAX_GUESTS {
        (
            format!("that makes {} guests, and the limit is {MAX_GUESTS}", placing.guests()),
            "every `--kernel` boots with every `--append`: give fewer",
        )
    } else if let Some(append) = placing.appends.iter().find(is_unfit) {
        (
            format!(
                "`--append {append:.40}` is not one line of up to {} bytes",
                text::grouped(MAX_APPEND_BYTES as u64)
            ),
            "shorten it",
        )
    } else if compares && arguments.against.is_some() {
        (
            "several guests are compared with each other, not with `--against`".into(),
            "leave it out, and give the reference as the first `--kernel`",
        )
    } else if arguments.fail_on_regression.is_some() && !compares && arguments.against.is_none() {
        (
            "`--fail-on-regression` has nothing to compare with".into(),
            "add `--against DIR`, or give `--kernel` twice",
        )
    } else {
        return Ok(placing);
    };
    Err(Problem::new(cause, remedy))
}

/// What a first plan may assume, so that mistakes show before any host is reached or guest is booted.
pub fn first_ground(placing: &Placing) -> Ground {
    Ground { is_guest: placing.guests() > 0, ..Ground::default() }
}

impl Place {
    pub fn new(
        launcher: &Launcher,
        placing: &Placing,
        experiment: &mut Experiment,
        plan: &Plan,
        is_gated: bool,
    ) -> Result<Self, Failure> {
        let (mut cluster, access) = match placing.hosts.as_deref() {
            None if placing.guests() == 0 => return Ok(Self::Here),
            None => {
                // `git bisect run` has to skip a commit whose build left no kernel.
                let refuse = if is_gated { Failure::from } else { Failure::bad_input };
                let images = placing.kernels.iter().map(|path| Image::read(path).map_err(refuse));
                let images: Vec<Image> = images.collect::<Result<_, _>>()?;
                let pool_bytes = hotcold_lab::fullest_batch_bytes(plan, &experiment.settings);
                let guests = Guests::prepare(
                    launcher,
                    &images,
                    &placing.appends,
                    &mut experiment.settings,
                    pool_bytes,
                )?;
                return Ok(Self::Guests(guests.into()));
            }
            Some(SLURM) => (
                hotcold_testbed::launcher::allocation().map_err(Failure::bad_input)?,
                Access::Slurm,
            ),
            Some(file) => read_hosts(Path::new(file))
                .map(|cluster| (cluster.clone(), Access::Ssh(cluster.ssh)))?,
        };
        cluster.address = placing.address.clone().unwrap_or(cluster.address);
        Ok(Self::Cluster(cluster, access))
    }

    /// Guests keep their console logs under `directory`.
    pub fn open(self, launcher: &Launcher, directory: &Path) -> Result<Venue, Problem> {
        match self {
            Self::Here => Venue::local(launcher),
            Self::Cluster(cluster, access) => {
                let (server, clients) = (&cluster.server, text::listed(&cluster.clients));
                terminal::progress(&terminal::paragraph(
                    &format!("reaching {server} to serve, and {clients} to make load"),
                    "",
                ));
                Venue::cluster(launcher, &cluster, &access)
            }
            Self::Guests(guests) => {
                terminal::progress(&match guests.without_kvm() {
                    Some(lack) => format!("booting under emulation: {}", lack.cause),
                    None => "booting with KVM".into(),
                });
                Venue::guests(*guests, directory)
            }
        }
    }
}

fn read_hosts(path: &Path) -> Result<Cluster, Failure> {
    let source: Source =
        experiments::read_toml(path, "name a TOML file saved as UTF-8, or `slurm`")?;
    Cluster::parse(&source.text).map_err(|mistake| Failure::mistake(&source, mistake))
}
