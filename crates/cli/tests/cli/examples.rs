//! The files in examples/ run as they stand, from the root of the repository.

use crate::support::{Desk, Ended};

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");

#[test]
#[ignore = "needs Python, nginx and a C compiler"]
fn each_example_runs() {
    for name in ["chat", "api", "proxy", "loop"] {
        let (desk, file) = (Desk::with(""), format!("examples/{name}.toml"));
        let mut command =
            desk.command(&["run", &file, "--out", desk.path("out").to_str().unwrap()]);
        for set in ["repetitions=1", "duration=50ms", "schedule=turns", "timeout=20s"] {
            command.args(["--set", set]);
        }
        Ended::from(command.current_dir(ROOT).output().unwrap()).succeeds();
        assert!(
            desk.trials()
                .iter()
                .all(|it| it.number("completed") > 0.0 && it.number("failed") == 0.0),
            "{name}"
        );
    }
}
