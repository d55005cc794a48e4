//! Turns `--hosts` and `--kernel` into testbeds that are ready to use.

use std::path::Path;

use hotcold_analysis::manifest::TestbedFlags;
use hotcold_experiment::cluster::{self, Cluster};
use hotcold_experiment::file::Experiment;
use hotcold_experiment::file::source::Source;
use hotcold_experiment::plan::{Plan, add_own};
use hotcold_model::catalogue::{Catalogue, TestbedLimits};
use hotcold_model::choice::Accelerator;
use hotcold_model::{Problem, group, text};
use hotcold_testbed::guest::{Guests, Image, Program, Qemu};
use hotcold_testbed::launcher::{Access, Launcher};
use hotcold_testbed::testbeds::Testbeds;

use crate::exit::Exit;
use crate::{args, experiments, terminal};

const SLURM: &str = "slurm";

/// All guests run at the same time, and each needs its own memory.
const MAX_GUESTS: usize = 16;

/// The kernel truncates its command line at 2,048 bytes, and hotcold's own options need room.
const MAX_APPEND_BYTES: usize = 1800;

/// Where a run will be measured, validated as far as possible without starting anything.
pub enum TestbedSpec {
    Here,
    Cluster(Cluster, Access),
    Guests(Box<Guests>),
}

/// The testbed flags on the command line. If there are none, a resumed run uses its stored flags.
pub fn testbed_flags(
    arguments: &args::RunArgs,
    stored: Option<&TestbedFlags>,
) -> Result<TestbedFlags, Problem> {
    let given = TestbedFlags {
        hosts: arguments.hosts.clone(),
        address: arguments.address.as_deref().map(cluster::name).transpose()?,
        kernels: arguments.kernel.clone(),
        appends: arguments.append.clone(),
    };
    let testbed_flags =
        stored.filter(|_| given == TestbedFlags::default()).cloned().unwrap_or(given);
    let is_unfit =
        |append: &&String| append.len() > MAX_APPEND_BYTES || append.contains(char::is_control);
    let compares = testbed_flags.guests() > 1;

    let (cause, remedy) = if testbed_flags.guests() > MAX_GUESTS {
        (
            format!(
                "that would boot {} guests, and the limit is {MAX_GUESTS}",
                testbed_flags.guests()
            ),
            "every `--kernel` boots with every `--append`, so give fewer of either",
        )
    } else if let Some(append) = testbed_flags.appends.iter().find(is_unfit) {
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
            "leave out `--against`, and give the reference as the first `--kernel`",
        )
    } else {
        return Ok(testbed_flags);
    };
    Err(Problem::new(cause, remedy))
}

/// The testbed limits to assume for the first plan, which finds mistakes before any host is
/// contacted or any guest boots.
pub fn first_limits(testbed_flags: &TestbedFlags) -> TestbedLimits {
    let (is_guest, is_loopback) = (testbed_flags.guests() > 0, testbed_flags.hosts.is_none());
    TestbedLimits { is_guest, is_loopback, ..TestbedLimits::default() }
}

/// Without KVM, `auto` counts whatever can be counted. Returns why it has to emulate instead.
pub fn choose_accelerator(
    testbed_flags: &TestbedFlags,
    experiment: &mut Experiment,
    catalogue: &Catalogue,
) -> Result<Option<String>, Problem> {
    match (testbed_flags.guests(), experiment.settings.guest_accelerator) {
        (0, Accelerator::Count) => Err(Problem::new(
            "instructions are counted in a guest, and there is none",
            "name a kernel image, as in `--kernel /boot/vmlinuz-$(uname -r)`",
        )),
        (1.., Accelerator::Auto) if let Some(lack) = Qemu::without_kvm() => {
            let mut catalogue = catalogue.clone();
            experiment.settings.guest_accelerator = Accelerator::Count;
            let plan = add_own(&mut catalogue, experiment)
                .and_then(|()| Plan::new(experiment, &catalogue));
            let Err(mistake) = plan else { return Ok(None) };
            experiment.settings.guest_accelerator = Accelerator::Auto;
            Ok(Some(format!("{}, and {}", lack.cause, mistake.problem.cause)))
        }
        _ => Ok(None),
    }
}

/// The user's own servers, each build once.
fn programs(experiment: &Experiment, plan: &Plan) -> Result<Vec<Program>, Problem> {
    let commands =
        plan.points.iter().map(|it| hotcold_external::filled(&it.server_spec(experiment), &[]));
    let program = |mut words: Vec<String>| {
        Ok(Program {
            executable: hotcold_external::find_own(&words)?,
            name: words.remove(0),
            arguments: words,
        })
    };
    group::distinct(commands.filter(|words| !words.is_empty())).into_iter().map(program).collect()
}

impl TestbedSpec {
    pub fn new(
        launcher: &Launcher,
        testbed_flags: &TestbedFlags,
        experiment: &mut Experiment,
        plan: &Plan,
        is_gated: bool,
    ) -> Result<Self, Exit> {
        let (mut cluster, access) = match testbed_flags.hosts.as_deref() {
            None if testbed_flags.guests() == 0 => return Ok(Self::Here),
            None => {
                // Under a gate, an unreadable image counts as a failure to measure, so that `git
                // bisect run` skips a commit whose build produced no kernel.
                let refuse = if is_gated { Exit::from } else { Exit::bad_input };
                let images =
                    testbed_flags.kernels.iter().map(|path| Image::read(path).map_err(refuse));
                let images: Vec<Image> = images.collect::<Result<_, _>>()?;
                let pool_bytes = hotcold_lab::fullest_batch_bytes(plan, &experiment.settings);
                let guests = Guests::prepare(
                    launcher,
                    &images,
                    &testbed_flags.appends,
                    &programs(experiment, plan).map_err(refuse)?,
                    &mut experiment.settings,
                    pool_bytes,
                )?;
                return Ok(Self::Guests(guests.into()));
            }
            Some(SLURM) => {
                (hotcold_testbed::launcher::allocation().map_err(Exit::bad_input)?, Access::Slurm)
            }
            Some(file) => read_hosts(Path::new(file))
                .map(|cluster| (cluster.clone(), Access::Ssh(cluster.ssh)))?,
        };
        cluster.address = testbed_flags.address.clone().unwrap_or(cluster.address);
        Ok(Self::Cluster(cluster, access))
    }

    /// Says what [`Self::open`] will wait for. `uncounted` is why guests have to be emulated.
    pub fn announce(&self, uncounted: Option<String>) {
        let line = match self {
            Self::Here => return,
            Self::Cluster(cluster, _) => format!(
                "connecting to {} (server) and {} (load)",
                cluster.server,
                text::listed(&cluster.clients)
            ),
            Self::Guests(guests) => match guests.accelerator() {
                Accelerator::Count => "booting, to count instructions".into(),
                Accelerator::Emulation => format!(
                    "booting under emulation: {}",
                    uncounted.unwrap_or("`guest_accelerator` asks for it".into())
                ),
                _ => "booting with KVM".into(),
            },
        };
        terminal::progress(&terminal::paragraph(&line, ""));
    }

    /// Guests keep their console logs under `directory`.
    pub fn open(self, launcher: &Launcher, directory: &Path) -> Result<Testbeds, Problem> {
        match self {
            Self::Here => Testbeds::local(launcher),
            Self::Cluster(cluster, access) => Testbeds::cluster(launcher, &cluster, &access),
            Self::Guests(guests) => Testbeds::guests(*guests, directory),
        }
    }
}

fn read_hosts(path: &Path) -> Result<Cluster, Exit> {
    let source: Source =
        experiments::read_toml(path, "name a TOML file saved as UTF-8, or `slurm`")?;
    Cluster::parse(&source.text).map_err(|mistake| Exit::mistake(&source, mistake))
}
