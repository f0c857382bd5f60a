//! The `warpla` command.

fn main() -> std::process::ExitCode {
    warpla_cli::run(std::env::args_os()).into()
}
