//! The `sessiondb` command.

/// Requests are allocated on one thread and freed on another, which the system's allocator does slowly.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    let program = std::env::current_exe().map_or_else(|_| "sessiondb".into(), Into::into);
    sessiondb_cli::run(std::env::args_os(), vec![program]).into()
}
