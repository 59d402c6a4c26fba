//! The `sessiondb` command, as a process.

#![allow(clippy::unwrap_used)]

mod commands;
mod explaining;
mod import;
mod import_live;
mod import_refusals;
mod import_times;
mod outcomes;
mod serve;

use std::process::{Command, Output};

use serde_json::Value;

const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/fixtures/adk");

/// A scratch folder to run commands in.
struct Shell(tempfile::TempDir);

impl Shell {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    /// Arguments are split at spaces, and `@` stands for the fixtures' folder.
    fn command(&self, line: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_sessiondb"));
        command.current_dir(self.0.path()).env_remove("SESSIONDB_TOKEN");
        command.args(line.split(' ').map(|argument| argument.replace('@', FIXTURES)));
        command
    }

    fn run(&self, line: &str) -> String {
        stdout(self.command(line).output().unwrap())
    }

    fn json(&self, line: &str) -> Value {
        serde_json::from_str(&self.run(&format!("{line} --json"))).unwrap()
    }

    /// All that a failing command prints.
    fn fail(&self, line: &str) -> String {
        let output = self.command(line).output().unwrap();
        assert_eq!(output.status.code(), Some(1));
        String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
    }

    fn export(&self, line: &str) -> Vec<Value> {
        self.run(&format!("export {line}"))
            .lines()
            .map(|line| serde_json::from_str(line).unwrap())
            .collect()
    }

    /// Makes a copy of the store that 0.1.0 wrote.
    fn copy_format_1(&self, name: &str) {
        std::fs::create_dir(self.path(name)).unwrap();
        for file in std::fs::read_dir(format!("{FIXTURES}/../format-1")).unwrap().flatten() {
            std::fs::copy(file.path(), self.path(name).join(file.file_name())).unwrap();
        }
    }

    fn path(&self, name: &str) -> std::path::PathBuf {
        self.0.path().join(name)
    }

    fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        std::fs::write(self.path(name), content).unwrap();
    }
}

fn stdout(output: Output) -> String {
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}
