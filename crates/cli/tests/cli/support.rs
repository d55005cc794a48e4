//! A scratch directory to run hotcold in, and readers for the files that hotcold writes.

use std::collections::{BTreeMap, HashMap};
use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::process::{Child, Command, Output, Stdio};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

pub const HOTCOLD: &str = env!("CARGO_BIN_EXE_hotcold");

/// Settings that keep a run short. The timeout is long because tests share the cores.
pub const BRIEF: &str = "repetitions = 2\nduration = '60ms'\nwarmup = '1ms'\ntimeout = '20s'\nschedule = 'turns'\nwatch = '1s'\n";

pub struct Desk(tempfile::TempDir);

#[derive(Debug)]
pub struct Ended {
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl From<Output> for Ended {
    fn from(output: Output) -> Self {
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Self {
            status: output.status.code(),
            stdout: text(output.stdout),
            stderr: text(output.stderr),
        }
    }
}

impl Ended {
    #[track_caller]
    pub fn succeeds(self) -> Self {
        assert_eq!(self.status, Some(0), "{}{}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub fn fails(self, status: i32, words: &[&str]) -> Self {
        assert_eq!(self.status, Some(status), "{}{}", self.stdout, self.stderr);
        for word in words {
            assert!(self.stderr.contains(word), "no `{word}` in:\n{}", self.stderr);
        }
        self
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Row(pub HashMap<String, String>);

impl Row {
    #[track_caller]
    pub fn text(&self, column: &str) -> &str {
        &self.0[column]
    }

    #[track_caller]
    pub fn number(&self, column: &str) -> f64 {
        self.text(column)
            .parse()
            .unwrap_or_else(|_| panic!("{column} is `{}` in {self:?}", self.text(column)))
    }

    #[track_caller]
    pub fn assert_books_balance(&self) {
        let sum = |columns: &[&str]| columns.iter().map(|column| self.number(column)).sum::<f64>();
        assert_eq!(
            self.number("sent"),
            sum(&["completed", "failed", "timed_out", "unfinished"]),
            "{self:?}"
        );
        assert_eq!(
            self.number("failed"),
            sum(&["failed_connect", "failed_closed", "failed_malformed", "failed_status"])
        );
        if !self.text("scheduled").is_empty() {
            assert_eq!(self.number("scheduled"), sum(&["sent", "unsent"]), "{self:?}");
        }
    }
}

/// Every run pins its workers to the same two cores, so tests that make one take turns. A turn lasts
/// until the test ends.
pub fn take_turn() {
    static CORES: Mutex<()> = Mutex::new(());
    thread_local!(static TURN: MutexGuard<'static, ()> = CORES.lock().unwrap_or_else(PoisonError::into_inner));
    TURN.with(|_| ());
}

impl Desk {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    /// A desk with the experiment `e.toml`, for a test that has its turn to run it.
    pub fn with(experiment: &str) -> Self {
        take_turn();
        let desk = Self::new();
        desk.write("e.toml", experiment);
        desk
    }

    /// A desk with `e.toml`, and the data of its run in `out`. Tests that ask for the same run share it.
    pub fn measured(experiment: &str, more: &[&str]) -> Self {
        type Files = Vec<(String, String)>;
        static RUNS: Mutex<BTreeMap<String, Files>> = Mutex::new(BTreeMap::new());
        let key = format!("{experiment} {more:?}");
        let known = || RUNS.lock().unwrap().get(&key).cloned();
        if known().is_none() {
            take_turn();
        }
        let files = known().unwrap_or_else(|| {
            let desk = Self::with(experiment);
            desk.run(more).succeeds();
            let names = ["run.json", "trials.csv", "latency.csv", "summary.csv"];
            let paths = names.into_iter().map(|name| format!("out/{name}"));
            let files = Vec::from_iter(paths.map(|path| (path.clone(), desk.read(&path))));
            RUNS.lock().unwrap().insert(key.clone(), files.clone());
            files
        });
        let desk = Self::new();
        desk.write("e.toml", experiment);
        std::fs::create_dir(desk.path("out")).unwrap();
        files.iter().for_each(|(path, text)| desk.write(path, text));
        desk
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, text: impl AsRef<[u8]>) {
        std::fs::write(self.path(name), text).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap_or_default()
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(HOTCOLD);
        command.args(arguments).current_dir(self.0.path()).stdin(Stdio::null());
        command
    }

    pub fn hotcold(&self, arguments: &[&str]) -> Ended {
        self.command(arguments).output().unwrap().into()
    }

    /// Runs hotcold after a shell command such as `ulimit -n 100`.
    pub fn limited(&self, limit: &str, arguments: &[&str]) -> Ended {
        let mut shell = Command::new("sh");
        shell.args(["-c", &format!("{limit} && exec \"$@\""), "sh", HOTCOLD]).args(arguments);
        shell.current_dir(self.0.path()).output().unwrap().into()
    }

    /// Runs `e.toml` into `out`.
    pub fn run(&self, more: &[&str]) -> Ended {
        self.hotcold(&[&["run", "e.toml", "--out", "out"], more].concat())
    }

    pub fn spawn(&self, arguments: &[&str]) -> Running {
        Running::start(&mut self.command(arguments))
    }

    pub fn rows(&self, name: &str) -> Vec<Row> {
        csv::Reader::from_path(self.path(name))
            .unwrap()
            .deserialize()
            .map(|row| Row(row.unwrap()))
            .collect()
    }

    pub fn trials(&self) -> Vec<Row> {
        self.rows("out/trials.csv")
    }

    pub fn manifest(&self) -> serde_json::Value {
        serde_json::from_str(&self.read("out/run.json")).unwrap()
    }

    /// Starts `hotcold serve`, and returns it with its URL.
    pub fn serve(&self) -> (Running, String) {
        self.serve_at("127.0.0.1:0")
    }

    pub fn serve_at(&self, address: &str) -> (Running, String) {
        self.serve_with(&["--listen", address])
    }

    pub fn serve_with(&self, flags: &[&str]) -> (Running, String) {
        let mut server = self.spawn(&[&["serve"], flags].concat());
        let mut line = String::new();
        BufReader::new(server.child().stdout.take().unwrap()).read_line(&mut line).unwrap();
        (server, format!("http://{}/", line.trim().strip_prefix("listening on ").unwrap()))
    }
}

/// A process that does not outlive its test.
pub struct Running(pub Option<Child>);

impl Running {
    pub fn start(command: &mut Command) -> Self {
        Self(Some(command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()))
    }

    pub fn child(&mut self) -> &mut Child {
        self.0.as_mut().unwrap()
    }

    pub fn pid(&mut self) -> u32 {
        self.child().id()
    }

    /// The process that makes its load.
    #[cfg(target_os = "linux")]
    pub fn client_worker(&mut self) -> u32 {
        let is_client = |(_, command): &(u32, String)| command.contains("worker client");
        eventually(|| processes::descendants(self.pid()).into_iter().find(is_client)).0
    }

    /// Waits for the first line of progress.
    pub fn begins(mut self) -> Self {
        let stderr = self.child().stderr.as_mut().unwrap();
        BufReader::with_capacity(1, stderr).read_line(&mut String::new()).unwrap();
        self
    }

    pub fn end(mut self) -> Ended {
        self.0.take().unwrap().wait_with_output().unwrap().into()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        if let Some(child) = &mut self.0 {
            let _ = child.kill();
            let _ = child.wait();
        }
    }
}

pub fn signal(name: &str, pid: u32) {
    assert!(
        Command::new("sh").args(["-c", &format!("kill -{name} {pid}")]).status().unwrap().success()
    );
}

/// The deadline only keeps a broken test from hanging.
#[track_caller]
pub fn eventually<T>(mut outcome: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(outcome) = outcome() {
            return outcome;
        }
        assert!(start.elapsed() < Duration::from_secs(60), "it never happened");
        std::thread::sleep(Duration::from_millis(5));
    }
}

/// Processes as /proc shows them.
#[cfg(target_os = "linux")]
pub mod processes {
    use std::fs;

    fn state_and_parent(pid: u32) -> Option<(String, u32)> {
        let stat = fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
        let mut fields = stat.rsplit_once(") ")?.1.split(' ');
        Some((fields.next()?.to_owned(), fields.next()?.parse().ok()?))
    }

    pub fn is_alive(pid: u32) -> bool {
        state_and_parent(pid).is_some_and(|(state, _)| state != "Z")
    }

    pub fn is_stopped(pid: u32) -> bool {
        state_and_parent(pid).is_some_and(|(state, _)| state == "T")
    }

    /// Each descendant with its command line.
    pub fn descendants(ancestor: u32) -> Vec<(u32, String)> {
        let pids = fs::read_dir("/proc")
            .unwrap()
            .flatten()
            .filter_map(|entry| entry.file_name().to_str()?.parse().ok());
        let is_below = |pid: &u32| {
            std::iter::successors(Some(*pid), |pid| Some(state_and_parent(*pid)?.1))
                .skip(1)
                .any(|pid| pid == ancestor)
        };
        let named = |pid| {
            Some((pid, fs::read_to_string(format!("/proc/{pid}/cmdline")).ok()?.replace('\0', " ")))
        };
        pids.filter(is_below).filter_map(named).collect()
    }
}

pub fn flat(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}
