use std::path::PathBuf;

use clap::Subcommand;

use super::output::Exit;
use crate::handoff::stand_in::install_copies;

const EXAMPLE: &str = "Example:\n  azbroker stand-in install /stand-in";

/// Copy the stand-in az into a folder, for a container to mount
#[derive(clap::Args)]
#[command(after_help = EXAMPLE)]
pub(crate) struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Copy this binary into a folder, as az and as azbroker
    ///
    /// It is for an init container, since the image has no cp. It never replaces another az.
    #[command(after_help = EXAMPLE)]
    Install {
        #[arg(value_name = "DIR")]
        folder: PathBuf,
    },
}

pub(crate) fn run(args: Args) -> Result<(), Exit> {
    let Command::Install { folder } = args.command;
    Ok(install_copies(&folder)?)
}
