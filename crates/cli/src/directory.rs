//! Where results go unless `--out` says otherwise.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use hotcold_model::{Context, Problem};

/// The parent of every default results directory.
pub const RESULTS: &str = "results";

/// Makes a new directory in results/, named after `name` and the current time.
pub fn fresh_directory(name: &str) -> Result<PathBuf, Problem> {
    hotcold_store::make_directory(Path::new(RESULTS))?;
    let stem = format!("{name}-{}", jiff::ZonedDateTime::now().strftime("%Y%m%d-%H%M%S"));
    let mut directory = Path::new(RESULTS).join(&stem);
    for number in 2.. {
        // Only one of two commands that start at once can create a given name.
        match fs::create_dir(&directory) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {
                directory.set_file_name(format!("{stem}-{number}"))
            }
            made => {
                let remedy = "name a directory that you may write to with `--out`";
                made.cannot_with_remedy(format!("make {}", directory.display()), remedy)?;
                break;
            }
        }
    }
    Ok(directory)
}
