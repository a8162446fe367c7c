use std::process::ExitCode;

/// Find and remove auth settings in Pulumi and Terraform state
#[derive(clap::Args)]
pub struct Args {}

pub fn run(_args: Args) -> ExitCode {
    ExitCode::from(2)
}
