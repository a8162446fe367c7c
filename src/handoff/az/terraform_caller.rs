//! The Terraform that is behind a call of the stand-in. A wrapper or Terragrunt may have started it, so
//! `exec` could not ask about its module.

use crate::env::Env;
use crate::model::Failure;
use crate::os::blocking::{self, inspect_system};
use crate::os::process::invocation::Invocation;
use crate::os::process::table::ancestry;
use crate::plan::{Route, Verdict, verdict};
use crate::protocol::Status;
use crate::state::{Command, Program};
use crate::vars;

pub(super) struct TerraformCaller {
    pub module: Program,
}

impl TerraformCaller {
    /// Reads the root module of the nearest Terraform above this process, if there is one.
    pub(super) async fn find(env: &Env) -> Result<Option<Self>, Failure> {
        let nearest = || callers().find(Command::is_terraform);
        let Some(terraform) = inspect_system(nearest).await? else {
            return Ok(None);
        };
        let (folder, env) = (terraform.folder.clone(), env.clone());
        let module = blocking::run(&folder, move |_| Program::of(&terraform, &env)).await?;
        Ok(Some(Self { module }))
    }

    /// Refuses a token with which the module would go wrong. A route that the user chose is not checked.
    pub(super) fn check_route(&self, status: &Status, env: &Env) -> Result<(), Failure> {
        let Some(route) = env
            .text(vars::AZBROKER_ROUTE)
            .and_then(|name| name.parse::<Route>().ok())
        else {
            return Ok(());
        };
        // Terraform has read the file, or it would not have come this far.
        if let Some((file, why)) = &self.module.unread {
            return Err(Failure::usage(
                format!(
                    "cannot tell whether az can serve this module, since {} was not read: {why}",
                    file.display()
                ),
                "choose the route, with `azbroker exec --via cli` or `--via endpoint`",
            ));
        }
        match verdict(
            &self.module,
            route,
            &status.account,
            &status.client_id_aliases,
            env,
        ) {
            Verdict::Fits | Verdict::PrefersEndpoint => Ok(()),
            Verdict::NeedsEndpoint(refusal) | Verdict::Neither(refusal) => Err(refusal),
        }
    }
}

/// The programs above this process, the nearest first. This call blocks.
pub(super) fn callers() -> impl Iterator<Item = Command> {
    ancestry(std::process::id()).skip(1).filter_map(|process| {
        let Invocation { words, folder } = Invocation::of(process.pid)?;
        // Most providers run az in Terraform's own folder.
        Some(Command::running(&words, folder.unwrap_or(".".into())))
    })
}
