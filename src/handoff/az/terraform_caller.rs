//! The Terraform that is behind a call of the stand-in. A wrapper or Terragrunt may have started it, so
//! `exec` could not ask about its module.

use crate::env::Env;
use crate::model::{Failure, Id};
use crate::os::blocking::{self, inspect_system};
use crate::os::process::invocation::Invocation;
use crate::os::process::table::ancestry;
use crate::plan::{Route, Verdict, verdict};
use crate::protocol::Status;
use crate::state::{Command, Given, Program, SignIn};
use crate::vars;

/// The kinds of block that work in a subscription.
const IN_SUBSCRIPTION: [&str; 3] = ["azurerm", "azapi", SignIn::BACKEND];

pub(super) struct TerraformCaller {
    module: Program,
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

    pub(super) fn tenants(&self) -> Vec<Id> {
        self.module.tenants()
    }

    /// For each block that works in a subscription, that and its tenant if they are given outright.
    /// `default` is the subscription of a block that names none.
    pub(super) fn places<'a>(
        &'a self,
        default: Option<&'a Id>,
    ) -> impl Iterator<Item = (Id, Option<Id>)> {
        let id = |given: &Given| given.literal().and_then(Id::parse);
        let providers = self
            .in_subscriptions()
            .filter(|block| block.kind != SignIn::BACKEND);
        providers.filter_map(move |block| match &block.subscription {
            Given::Unset => Some((default?.clone(), id(&block.tenant))),
            named => Some((id(named)?, id(&block.tenant))),
        })
    }

    /// Whether no block can fall back on `ARM_SUBSCRIPTION_ID`, as one whose expression is null does.
    pub(super) fn names_every_subscription(&self) -> bool {
        let has_block = |kind: &str| self.module.blocks.iter().any(|block| block.kind == kind);
        let mut used = IN_SUBSCRIPTION
            .iter()
            .filter(|kind| self.module.providers.contains_key(**kind));
        used.all(|kind| has_block(kind))
            && self
                .in_subscriptions()
                .all(|block| block.subscription.literal().is_some())
    }

    fn in_subscriptions(&self) -> impl Iterator<Item = &SignIn> {
        self.module
            .served()
            .filter(|block| IN_SUBSCRIPTION.contains(&block.kind.as_str()))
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
