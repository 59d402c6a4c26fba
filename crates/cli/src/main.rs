//! The `sessiondb` command.

fn main() -> std::process::ExitCode {
    let program = std::env::current_exe().map_or_else(|_| "sessiondb".into(), Into::into);
    sessiondb_cli::run(std::env::args_os(), vec![program]).into()
}
