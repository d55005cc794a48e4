//! Records the compiler and its optimisation level, which both change a yardstick's speed.

use std::env;
use std::error::Error;
use std::process::Command;

fn main() -> Result<(), Box<dyn Error>> {
    let output = Command::new(env::var("RUSTC")?).arg("--version").output()?;
    let version = String::from_utf8(output.stdout)?;
    let compiler: Vec<&str> = version.split_whitespace().take(2).collect();
    let level = env::var("OPT_LEVEL")?;
    println!("cargo::rustc-env=COMPILED_BY={}, opt-level {level}", compiler.join(" "));
    println!("cargo::rerun-if-changed=build.rs");
    Ok(())
}
