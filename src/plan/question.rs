//! The one question about a Terraform root module: can `az` carry what it needs?
//!
//! `exec` asks it when its command is Terraform, and the stand-in when Terraform calls it.

use super::objection::Objection;
use super::{Route, tools};
use crate::env::Env;
use crate::model::{Account, Code, Failure, Id, Kind};
use crate::state::{Given, Program, SignIn, printable};
use crate::vars;

const IF_ALL_ARE_OURS: &str = "use `--via endpoint` if every tenant that the program computes or names by its domain is this run's";

pub(crate) enum Verdict {
    Fits,
    /// It may turn `az` off, which would fail loudly, and nothing speaks against the endpoint.
    PrefersEndpoint,
    /// The failure is for a caller that can no longer change the route.
    NeedsEndpoint(Failure),
    Neither(Failure),
}

/// `route` is the one that the identity has chosen, and `env` holds the variables that providers get.
pub(crate) fn verdict(
    program: &Program,
    route: Route,
    account: &Account,
    aliases: &[Id],
    env: &Env,
) -> Verdict {
    // A provider that is left to use OIDC names both its tenant and its client to Entra.
    if route == Route::Oidc && !program.served().any(|block| block.use_oidc.is(false)) {
        return Verdict::Fits;
    }
    let question = Question {
        program,
        account,
        aliases,
        env,
    };
    let refusal = |cause: String, fix: &str| Failure::new(Code::WrongIdentity, cause, fix);
    let mut insisting = program
        .served()
        .filter(|block| block.use_msi.is(true) || block.use_msi == Given::Expression);
    if let Some(named) =
        insisting.find_map(|block| question.other_tenant_of(block).filter(|it| !it.is_doubt))
    {
        return Verdict::Neither(refusal(
            format!(
                "{} beside use_msi, and a managed identity's request cannot name one",
                named.what
            ),
            "remove use_msi from that block",
        ));
    }
    let may_turn_cli_off = program
        .served()
        .any(|block| block.use_cli == Given::Expression);
    match (
        question.objection_to_cli(),
        question.objection_to_endpoint(),
    ) {
        (None, None) if may_turn_cli_off => Verdict::PrefersEndpoint,
        (None, _) => Verdict::Fits,
        (Some(cli), None) => Verdict::NeedsEndpoint(refusal(
            cli.what,
            "start this with `azbroker exec --via endpoint`",
        )),
        (Some(cli), Some(endpoint)) => Verdict::Neither(refusal(
            format!(
                "no route fits this program: {}; but {}, which rules out the endpoint",
                cli.what, endpoint.what
            ),
            &format!("{}; or {}", cli.way_out, endpoint.way_out),
        )),
    }
}

struct Question<'a> {
    program: &'a Program,
    account: &'a Account,
    aliases: &'a [Id],
    env: &'a Env,
}

impl Question<'_> {
    fn objection_to_cli(&self) -> Option<Objection> {
        let mut on_cli = self
            .program
            .served()
            .filter(|block| !block.use_msi.is(true));
        if let Some(block) = on_cli.clone().find(|block| block.use_cli.is(false)) {
            let what = format!("{} turns az off with use_cli = false", block.place);
            return Some(Objection::new(what, "remove use_cli from that block"));
        }
        // A person answers for any client id, and is reported as az's own with no broker too.
        if self.account.kind == Kind::Person {
            return None;
        }
        if let Some(block) = on_cli
            .find(|block| block.may_name_another_client(&self.account.principal, self.aliases))
        {
            return Some(Objection::new(
                format!(
                    "{} names a client id that may not be this run's, and a call of az cannot name one",
                    block.place
                ),
                "remove client_id from that block, or use `--via cli` if it is this run's",
            ));
        }
        let place = self.program.reads_client_id.as_ref()?;
        Some(Objection::new(
            format!("{place} reads the client id, which providers that run az report as az's own"),
            "give the program that id in a variable, or use `--via cli` if it makes no use of it",
        ))
    }

    /// A doubt comes last, because its way out is the endpoint, where the others would go wrong.
    fn objection_to_endpoint(&self) -> Option<Objection> {
        let mut all = Vec::new();
        for block in self.program.served() {
            if block.use_msi.is(false) {
                all.push(Objection::new(
                    format!("{} sets use_msi = false", block.place),
                    "remove use_msi from that block",
                ));
            }
            all.extend(self.other_tenant_of(block));
        }
        // A credential from an expression may be null, and its block then signs in as the others do.
        let mut unsure = self
            .program
            .configured()
            .filter(|block| matches!(block.credential, Some((_, true))));
        let named = unsure.find_map(|block| self.other_tenant_of(block).filter(|it| !it.is_doubt));
        all.extend(named.map(|named| {
            Objection::doubt(
                named.what,
                "use `--via endpoint` if that block's credential has a value",
            )
        }));
        let tenant = self
            .env
            .text(vars::ARM_TENANT_ID)
            .map(|tenant| tenant.to_lowercase());
        all.extend(tenant.and_then(|tenant| self.other_tenant(vars::ARM_TENANT_ID, &tenant)));
        if self.env.text(vars::ARM_AUXILIARY_TENANT_IDS).is_some() {
            all.push(Objection::new(
                format!("{} names further tenants", vars::ARM_AUXILIARY_TENANT_IDS),
                "unset that variable",
            ));
        }
        all.extend(
            tools::ALL
                .iter()
                .filter_map(|tool| tool.objection_to_endpoint(self.program, self.env)),
        );
        all.into_iter().min_by_key(|objection| objection.is_doubt)
    }

    /// A tenant that the block names or may name, and that the endpoint would drop.
    fn other_tenant_of(&self, block: &SignIn) -> Option<Objection> {
        let place = block.place.to_string();
        if block.auxiliary_tenants != Given::Unset {
            return Some(Objection::new(
                format!("{place} names auxiliary tenants"),
                "move that provider to a root module of its own",
            ));
        }
        // ARM and storage refuse a token from the wrong tenant. Graph would take it, and work there.
        let is_noticed = block.works_in_subscription()
            && self
                .program
                .tenants_of_variables
                .iter()
                .all(|tenant| self.is_home(tenant));
        match &block.tenant {
            Given::Literal(tenant) => self.other_tenant(&place, tenant),
            Given::Expression if !is_noticed => Some(Objection::doubt(
                format!("{place} takes a tenant from an expression"),
                IF_ALL_ARE_OURS,
            )),
            _ => None,
        }
    }

    fn other_tenant(&self, place: &str, tenant: &str) -> Option<Objection> {
        let what = format!("{place} names the tenant {}", printable(tenant));
        match Id::parse(tenant) {
            _ if self.is_home(tenant) => None,
            Some(id) if id.is_domain() => Some(Objection::doubt(what, IF_ALL_ARE_OURS)),
            _ => Some(Objection::new(
                what,
                "deploy to that tenant from a root module of its own, with --tenant-id",
            )),
        }
    }

    fn is_home(&self, tenant: &str) -> bool {
        let home = self.account.principal.tenant_id.as_ref();
        home.is_some_and(|home| home.as_str() == tenant)
    }
}
