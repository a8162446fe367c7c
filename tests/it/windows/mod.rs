//! What only Windows does: its command lines, its shells and its paths.

mod commands;
mod setup;
mod shells;
mod stand_in;
mod state;

use std::os::windows::process::CommandExt;

use kit::*;

/// Runs `azbroker LINE`, with the line exactly as given.
fn run_typed(sandbox: &Sandbox, line: &str) -> Process {
    Process::spawn(sandbox.program(azbroker()).raw_arg(line))
}

/// The words that start a puppet, as they are typed.
fn typed_puppet(stage: &Stage) -> String {
    let [program, flag, address] = stage.command();
    format!("\"{}\" {flag} {address}", program.replace('/', "\\"))
}
