//! The flags and the progress lines that `check` and `scrub` share for a whole Pulumi backend.

use std::path::Path;
use std::time::Duration;

use crate::config::parse_timeout;
use crate::env::Env;
use crate::log::tell;
use crate::state::{Backend, Stack, StackError, printable};

/// How the backend as a whole is named in an error.
pub(crate) const BACKEND: &str = "the Pulumi backend";

#[derive(clap::Args)]
#[group(skip)]
pub(crate) struct StackArgs {
    /// Take the stacks of the Pulumi projects at PATH, or with no PATH every stack of the backend
    #[arg(long)]
    stacks: bool,
    /// Take only this stack. It can be repeated
    #[arg(long, value_name = "NAME", hide_short_help = true)]
    stack: Vec<String>,
    /// How long one run of `pulumi` may take
    #[arg(long, value_name = "DURATION", default_value = "5m", value_parser = parse_timeout, hide_short_help = true)]
    timeout: Duration,
}

impl StackArgs {
    pub(crate) fn are_given(&self) -> bool {
        self.stacks || !self.stack.is_empty()
    }

    /// Calls `work` for each stack, after saying which one it is. A signal stops it between two stacks.
    pub(crate) fn for_each(
        &self,
        env: &Env,
        paths: &[&Path],
        mut work: impl FnMut(&mut Backend, &Stack),
    ) -> Result<(), StackError> {
        let mut backend = Backend::open(env, self.timeout)?;
        let stacks = backend.stacks(&self.stack, paths)?;
        for (stack, number) in stacks.iter().zip(1..) {
            if backend.was_interrupted() {
                return Err(StackError::Interrupted);
            }
            tell(format_args!(
                "stack {number} of {}: {}",
                stacks.len(),
                printable(&stack.name)
            ));
            work(&mut backend, stack);
        }
        Ok(())
    }
}
