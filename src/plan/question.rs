//! The one question about a Terraform root module: can `az` carry what it needs?
//!
//! `exec` asks it when its command is Terraform, and the stand-in when Terraform calls it.

use super::{Route, tools};
use crate::env::Env;
use crate::model::{Account, Code, Failure, Id, Kind};
use crate::state::{Given, Program, SignIn, printable};
use crate::vars;

/// These call only ARM or a storage account, which refuse a token from the wrong tenant. Graph and
/// the other services would take it, and work in that tenant.
const NOTICE_A_WRONG_TENANT: [&str; 3] = ["azurerm", "azapi", SignIn::BACKEND];

pub(crate) enum Verdict {
    Fits,
    /// It may turn `az` off, which would fail loudly, and nothing speaks against the endpoint.
    PrefersEndpoint,
    /// The failure is for a caller that can no longer change the route.
    NeedsEndpoint(Failure),
    Neither(Failure),
}

/// What stands in the way of one route, and how the user can take it away.
pub(super) struct Objection {
    pub what: String,
    pub way_out: String,
}

/// `route` is the one that the identity has chosen, and `own` holds the user's variables.
pub(crate) fn verdict(
    program: &Program,
    route: Route,
    account: &Account,
    aliases: &[Id],
    own: &Env,
) -> Verdict {
    // A provider that is left to use OIDC names both its tenant and its client to Entra.
    if route == Route::Oidc && !program.served().any(|block| block.use_oidc.is(false)) {
        return Verdict::Fits;
    }
    let question = Question {
        program,
        account,
        aliases,
        own,
    };
    let mut insisting = program.served().filter(|block| block.use_msi.is(true));
    if let Some(objection) = insisting.find_map(|block| question.dropped_tenant(block)) {
        let cause = format!(
            "{}, beside use_msi = true, and a managed identity's request cannot name one",
            objection.what
        );
        return Verdict::Neither(Failure::new(
            Code::WrongIdentity,
            cause,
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
        (Some(cli), None) => Verdict::NeedsEndpoint(Failure::new(
            Code::WrongIdentity,
            cli.what,
            "start this with `azbroker exec --via endpoint`",
        )),
        (Some(cli), Some(endpoint)) => Verdict::Neither(Failure::new(
            Code::WrongIdentity,
            format!(
                "no route fits this program: {}; but {}, which rules out the endpoint",
                cli.what, endpoint.what
            ),
            format!("{}; or {}", cli.way_out, endpoint.way_out),
        )),
    }
}

struct Question<'a> {
    program: &'a Program,
    account: &'a Account,
    aliases: &'a [Id],
    own: &'a Env,
}

impl Question<'_> {
    fn objection_to_cli(&self) -> Option<Objection> {
        let mut on_cli = self
            .program
            .served()
            .filter(|block| !block.use_msi.is(true));
        if let Some(block) = on_cli.clone().find(|block| block.use_cli.is(false)) {
            return Some(Objection {
                what: format!("{} turns az off with use_cli = false", block.place),
                way_out: "remove use_cli from that block".into(),
            });
        }
        // A person answers for any client id, and is reported as az's own with no broker too.
        if self.account.kind == Kind::Person {
            return None;
        }
        if let Some(place) = &self.program.reads_client_id {
            return Some(Objection {
                what: format!(
                    "{place} reads the client id, which providers that run az report as az's own"
                ),
                way_out: "give the program that id in a variable".into(),
            });
        }
        let block =
            on_cli.find(|block| !is_own_client(&block.client, self.account, self.aliases))?;
        Some(Objection {
            what: format!(
                "{} names a client id that may not be this run's, and a call of az cannot name one",
                block.place
            ),
            way_out: "remove client_id from that block, or use `--via cli` if it is this run's"
                .into(),
        })
    }

    fn objection_to_endpoint(&self) -> Option<Objection> {
        let in_block = |block: &SignIn| {
            if block.use_msi.is(false) {
                return Some(Objection {
                    what: format!("{} sets use_msi = false", block.place),
                    way_out: "remove use_msi from that block".into(),
                });
            }
            self.dropped_tenant(block)
                .or_else(|| self.unknown_tenant(block))
        };
        let in_variables = || {
            self.own
                .text(vars::ARM_AUXILIARY_TENANT_IDS)
                .map(|_| Objection {
                    what: format!("{} names further tenants", vars::ARM_AUXILIARY_TENANT_IDS),
                    way_out: "unset that variable".into(),
                })
        };
        let of_tools = || {
            tools::ALL
                .iter()
                .find_map(|tool| tool.objection_to_endpoint(self.program, self.own))
        };
        self.program
            .served()
            .find_map(in_block)
            .or_else(in_variables)
            .or_else(of_tools)
    }

    /// A tenant that the block names outright, and that is not the run's.
    fn dropped_tenant(&self, block: &SignIn) -> Option<Objection> {
        let home = self.account.principal.tenant_id.as_ref().map(Id::as_str);
        let what = match block.tenant.literal() {
            Some(tenant) if Some(tenant) != home => {
                format!("{} names the tenant {}", block.place, printable(tenant))
            }
            _ if block.auxiliary_tenants != Given::Unset => {
                format!("{} names auxiliary tenants", block.place)
            }
            _ => return None,
        };
        let way_out =
            "move that provider to a root module of its own, and run it with --tenant-id".into();
        Some(Objection { what, way_out })
    }

    fn unknown_tenant(&self, block: &SignIn) -> Option<Objection> {
        let home = self.account.principal.tenant_id.as_ref().map(Id::as_str);
        let may_be_other = self
            .program
            .possible_tenants
            .iter()
            .any(|tenant| Some(tenant.as_str()) != home);
        let is_unknown = block.tenant == Given::Expression
            && (may_be_other || !NOTICE_A_WRONG_TENANT.contains(&block.kind.as_str()));
        is_unknown.then(|| Objection {
            what: format!("{} takes a tenant from an expression", block.place),
            way_out: "use `--via endpoint` if that tenant is this run's".into(),
        })
    }
}

/// Whether the run's own token is what a block with this client id asks for.
pub(super) fn is_own_client(client: &Given, account: &Account, aliases: &[Id]) -> bool {
    let mut own = account.principal.client_id.iter().chain(aliases);
    *client == Given::Unset || own.any(|id| client.literal() == Some(id.as_str()))
}
