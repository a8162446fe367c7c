use super::output::{Exit, FAILED, WRONG_INPUT, print, print_json, text_of};
use crate::config::Flags;
use crate::doctor::{self, Redactor};
use crate::env::Env;
use crate::log::{Prefix, showing_wait};
use crate::run::{Context, block_on};
use crate::terminal::Screen;

/// Explain what works here, what does not, and how to fix it
///
/// The report is safe to paste in public: it holds no secret, user name, home path or whole id.
/// It exits 1 if no token can be had or something would spoil a run.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  azbroker doctor")]
pub(crate) struct Args {
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    flags: Flags,
}

pub(crate) fn run(args: Args, env: Env) -> Result<(), Exit> {
    let (redactor, screen) = (Redactor::new(&env), Screen::of_stdout(&env));
    let context = Context::new(args.flags, env, Prefix::OurName);
    let context = context
        .map_err(|mistakes| Exit::with_text(WRONG_INPUT, redactor.lines(&text_of(&mistakes))))?;
    let report = block_on(async {
        context.keep_to_run().await?;
        Ok(showing_wait(|| "the sources".into(), doctor::examine(&context, redactor)).await)
    })?;
    if args.json {
        print_json(&report)?
    } else {
        print(report.text(screen))?
    }
    if report.ok {
        Ok(())
    } else {
        Err(Exit::quietly(FAILED.into()))
    }
}
