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

    /// For each block that works in a subscription, that and its tenant if they are known.
    /// `default` is the subscription of a block that names none.
    pub(super) fn places<'a>(
        &'a self,
        default: Option<&'a Id>,
    ) -> impl Iterator<Item = (Id, Option<Id>)> {
        let id = |given: &Given| given.literal().and_then(Id::parse);
        let providers = self
            .in_subscriptions()
            .filter(|block| block.kind != SignIn::BACKEND);
        let of_variable = match Vec::from_iter(&self.module.tenants_of_variables)[..] {
            [only] => Id::parse(only),
            _ => None,
        };
        let computing = providers
            .clone()
            .filter(|block| block.tenant == Given::Expression);
        // With several such blocks, we cannot tell which of them the variable is for.
        let is_for_one = computing.count() == 1
            && self
                .module
                .served()
                .all(|block| block.works_in_subscription() || block.tenant != Given::Expression);
        providers.filter_map(move |block| {
            let tenant = match block.tenant {
                Given::Expression if is_for_one => of_variable.clone(),
                _ => id(&block.tenant),
            };
            match &block.subscription {
                Given::Unset => Some((default?.clone(), tenant)),
                named => Some((id(named)?, tenant)),
            }
        })
    }

    /// Whether no block can fall back on `ARM_SUBSCRIPTION_ID`, as one whose expression is null does.
    pub(super) fn names_every_subscription(&self) -> bool {
        let has_block = |kind: &str| self.module.blocks.iter().any(|block| block.kind == kind);
        let mut used = SignIn::IN_SUBSCRIPTION
            .iter()
            .filter(|kind| self.module.providers.contains_key(**kind));
        used.all(|kind| has_block(kind))
            && self
                .in_subscriptions()
                .all(|block| block.subscription.literal().is_some())
    }

    fn in_subscriptions(&self) -> impl Iterator<Item = &SignIn> + Clone {
        self.module
            .served()
            .filter(|block| block.works_in_subscription())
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
        let Invocation {
            mut words,
            file,
            folder,
        } = Invocation::of(process.pid)?;
        // Terraform may have been started through a link of another name, such as `tf`.
        if let Some(file) = file.filter(|file| Command::new(&[file]).is_terraform()) {
            match words.first_mut() {
                Some(program) => *program = file.into(),
                // When the system hides the arguments, take the command that uses the whole module.
                None => words = vec![file.into(), "plan".into()],
            }
        }
        // Most providers run az in Terraform's own folder.
        Some(Command::running(&words, folder.unwrap_or(".".into())))
    })
}
