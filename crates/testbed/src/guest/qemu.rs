//! Finds QEMU, builds its arguments, and pins its virtual CPUs.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Write};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::time::Duration;

use hotcold_model::choice::Accelerator;
use hotcold_model::{Context, Problem};
use hotcold_sys::affinity::pin_thread;
use hotcold_sys::host::can_virtualise;
use hotcold_sys::package::Package;
use serde_json::Value;

const PACKAGE: Package = Package {
    executables: &["qemu-system-x86_64"],
    debian: "qemu-system-x86",
    version_flag: "--version",
};

/// A kernel picks its code by the processor's features, so they are the same in every QEMU: those of
/// x86-64-v3, and a few more. Fast strings are left out, because QEMU counts `rep movsb` once for
/// each byte. Under QEMU 7.2, a kernel hangs if it has xsave without xsaveopt.
const COUNTED_PROCESSOR: &str = "qemu64,+ssse3,+sse4.1,+sse4.2,+popcnt,+xsave,+xsaveopt,+avx,+avx2,+fma,+f16c,+bmi1,+bmi2,+abm,+movbe,+aes,+pclmulqdq,+rdrand,+rdtscp,+smep,+smap";
/// How long QEMU may take to answer on its monitor.
const MONITOR_LIMIT: Duration = Duration::from_secs(20);

/// The QEMU of this machine.
pub struct Qemu {
    pub(super) executable: PathBuf,
    /// Its version.
    pub version: String,
    /// Never `auto`.
    pub(super) accelerator: Accelerator,
}

/// What one guest is made of.
pub(super) struct Parts<'a> {
    pub cores: usize,
    pub memory_bytes: u64,
    pub image: &'a str,
    pub initramfs: &'a str,
    pub command_line: &'a str,
    pub console: &'a Path,
    /// The descriptor of a connected socket, for the monitor.
    pub monitor: i32,
}

impl Qemu {
    /// Finds QEMU, and decides whether it will use KVM.
    pub fn find(wanted: Accelerator) -> Result<Self, Problem> {
        if !cfg!(all(target_os = "linux", target_arch = "x86_64")) {
            return Err(Problem::new(
                "guests run this very executable, so they need Linux on x86-64",
                "boot each kernel, and use `hotcold compare`",
            ));
        }
        let executable = PACKAGE.find()?;
        let version =
            PACKAGE.version(&executable).unwrap_or_default().replace("QEMU emulator version ", "");
        let accelerator = match (wanted, Self::without_kvm()) {
            (Accelerator::Auto, None) => Accelerator::Kvm,
            (Accelerator::Auto, Some(_)) => Accelerator::Emulation,
            (Accelerator::Kvm, Some(lack)) => return Err(lack.within("KVM is unavailable")),
            (chosen, _) => chosen,
        };
        Ok(Self { executable, version, accelerator })
    }

    /// Why this user cannot use KVM.
    pub fn without_kvm() -> Option<Problem> {
        let turn_on =
            "turn virtualisation on in the firmware, or nested virtualisation in the hypervisor";
        // A software-only KVM such as PVM also has a /dev/kvm, but needs guest kernels built for
        // it.
        if !can_virtualise() {
            return Some(Problem::new("the processor offers neither VT-x nor AMD-V", turn_on));
        }
        let kvm = File::options().read(true).write(true).open("/dev/kvm");
        let remedy = match kvm.as_ref().map_err(io::Error::kind) {
            Err(io::ErrorKind::PermissionDenied) => "sudo usermod -aG kvm $USER, and log in again",
            _ => turn_on,
        };
        kvm.cannot_with_remedy("open /dev/kvm", remedy).err()
    }

    /// QEMU's arguments. The guest stays paused until [`release`], and has no disk or network. QEMU
    /// exits when the guest tries to reboot.
    pub(super) fn arguments(&self, parts: &Parts<'_>) -> Vec<String> {
        let (accelerator, processor) = match self.accelerator {
            Accelerator::Count => ("tcg", COUNTED_PROCESSOR),
            Accelerator::Emulation => ("tcg,thread=multi", "max"),
            _ => ("kvm", "host"),
        };
        // While the guest is idle its clock follows the real one, so that its timers stay sane.
        let clock = (self.accelerator == Accelerator::Count)
            .then(|| ("-icount", "shift=0,sleep=on".into()));
        let console = parts.console.display().to_string().replace(',', ",,");
        let pairs = [
            ("-accel", accelerator.to_owned()),
            ("-cpu", processor.to_owned()),
            ("-smp", format!("{0},sockets=1,cores={0},threads=1", parts.cores)),
            ("-m", format!("{}M", parts.memory_bytes >> 20)),
            ("-display", "none".into()),
            ("-kernel", parts.image.into()),
            ("-initrd", parts.initramfs.into()),
            ("-append", parts.command_line.into()),
            ("-chardev", format!("file,id=console,append=on,path={console}")),
            ("-serial", "chardev:console".into()),
            ("-chardev", "stdio,id=control,signal=off".into()),
            ("-serial", "chardev:control".into()),
            ("-chardev", format!("socket,id=monitor,fd={}", parts.monitor)),
            ("-mon", "chardev=monitor,mode=control".into()),
        ];
        let flags = ["-nodefaults", "-no-user-config", "-no-reboot", "-S"].map(String::from);
        flags
            .into_iter()
            .chain(
                pairs.into_iter().chain(clock).flat_map(|(flag, value)| [flag.to_owned(), value]),
            )
            .collect()
    }
}

/// Pins each virtual CPU to its core, and lets the guest run.
pub(super) fn release(monitor: &UnixStream, cores: &[usize]) -> io::Result<()> {
    monitor.set_read_timeout(Some(MONITOR_LIMIT))?;
    let mut lines = BufReader::new(monitor).lines();
    let mut execute = |command: &str| -> io::Result<Value> {
        { monitor }.write_all(format!("{{\"execute\":\"{command}\"}}\n").as_bytes())?;
        for line in &mut lines {
            let mut message: Value = serde_json::from_str(&line?)?;
            if let Some(error) = message.get("error") {
                return Err(io::Error::other(error["desc"].to_string()));
            }
            if let Some(result) = message.get_mut("return") {
                return Ok(result.take());
            }
        }
        Err(io::ErrorKind::UnexpectedEof.into())
    };
    execute("qmp_capabilities")?;
    let processors = execute("query-cpus-fast")?;
    for (index, core) in cores.iter().enumerate() {
        let thread = processors[index]["thread-id"]
            .as_i64()
            .ok_or_else(|| io::Error::other("a virtual CPU has no thread"))?;
        pin_thread(thread as i32, *core)?;
    }
    execute("cont").map(drop)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn kvm_gets_the_real_processor_and_a_comma_in_a_path_starts_no_option() {
        let parts = Parts {
            cores: 2,
            memory_bytes: 1 << 30,
            image: "k",
            initramfs: "i",
            command_line: "c",
            console: Path::new("a,mux=on"),
            monitor: 9,
        };
        let line = |accelerator| {
            Qemu { executable: PathBuf::new(), version: String::new(), accelerator }
                .arguments(&parts)
                .join(" ")
        };
        assert!(
            line(Accelerator::Kvm)
                .contains("-accel kvm -cpu host -smp 2,sockets=1,cores=2,threads=1 -m 1024M")
        );
        assert!(line(Accelerator::Emulation).contains("-accel tcg,thread=multi -cpu max"));
        assert!(line(Accelerator::Kvm).contains("path=a,,mux=on "));
    }
}
