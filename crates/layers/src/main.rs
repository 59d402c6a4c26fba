//! Checks that imports point one way. Give it the root file of each crate, such as `src/lib.rs`.
//!
//! There are two rules.
//!
//! 1. The files and subfolders of a folder do not use each other in a circle. What the folder's own
//!    `mod.rs` defines counts as one more file.
//! 2. If a crate's documentation has a table of layers, whose rows begin with `` | `src/name` | ``,
//!    every module at the top of the crate is in it, and uses only those in earlier rows.
//!
//! A name that is re-exported counts as a use of the file that defines it.

mod modules;
mod rules;

use std::{path::Path, process::ExitCode};

use modules::Modules;

fn main() -> anyhow::Result<ExitCode> {
    let mut exit_code = ExitCode::SUCCESS;
    for root_file in std::env::args().skip(1) {
        for problem in rules::problems(&Modules::read(Path::new(&root_file))?) {
            eprintln!("{root_file}: {problem}");
            exit_code = ExitCode::FAILURE;
        }
    }
    Ok(exit_code)
}
