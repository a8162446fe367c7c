//! The rules of a run, as tables.

use std::collections::BTreeMap;

use super::*;
use crate::config::{Callers, Cloud, Flags, Settings};
use crate::env::Env;
use crate::model::{Account, Id, Kind, Principal, Secret};
use crate::state::{Command, Given, Place, Program, SignIn};
use Who::*;

const KEY: &str = "PLANTED-key";
const SUBSCRIPTION: &str = "11111111-0000-0000-0000-000000000001";
const REAL_AZ: Option<&str> = None;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Who {
    Person,
    WithSecret,
    WithOidc,
    Managed,
}

const EVERYONE: [Who; 4] = [Person, WithSecret, WithOidc, Managed];

/// One way to start a run. It is in the tenant `home`, and an application's client id is `own`.
#[derive(Clone)]
struct Case {
    who: Who,
    /// A command line, or `shell`, `elsewhere` or `container`.
    start: &'static str,
    flags: &'static str,
    variables: &'static str,
    program: Program,
    stand_in: Result<StandIn, Failure>,
    is_real_az_the_run: bool,
    has_server: bool,
}

fn pairs(text: &str) -> impl Iterator<Item = (&str, &str)> {
    text.split_whitespace()
        .map(|pair| pair.split_once('=').unwrap())
}

fn run(who: Who, start: &'static str) -> Case {
    Case {
        who,
        start,
        flags: "",
        variables: "",
        program: Program::default(),
        stand_in: Ok(StandIn {
            folder: "stand-in".into(),
            backstop: None,
        }),
        is_real_az_the_run: who == Person,
        has_server: false,
    }
}

/// Blocks are as in `azuread tenant=other client=?; azurerm`, where `?` is an expression.
fn program(text: &str) -> Program {
    let mut program = Program::default();
    for (line, block) in (1..).zip(text.split(';').map(str::trim)) {
        let (kind, settings) = block.split_once(' ').unwrap_or((block, ""));
        let place = Place::new("main.tf", line);
        let mut sign_in = SignIn::new(place.clone(), kind);
        for (key, value) in pairs(settings) {
            let given = if value == "?" {
                Given::Expression
            } else {
                Given::Literal(value.into())
            };
            match key {
                "tenant" => sign_in.tenant = given,
                "client" => sign_in.client = given,
                "auxiliary" => sign_in.auxiliary_tenants = given,
                "cli" => sign_in.use_cli = given,
                "msi" => sign_in.use_msi = given,
                "oidc" => sign_in.use_oidc = given,
                _ => sign_in.credential = Some((key.into(), value == "?")),
            }
        }
        match kind {
            "" => {}
            "client_config" => program.reads_client_id = Some(place),
            "environment" => program.environment = Some(place),
            "databricks" => _ = program.providers.insert(kind.into(), place),
            _ => program.blocks.push(sign_in),
        }
    }
    program
}

struct Planned {
    env: Env,
    notices: String,
}

impl Planned {
    fn var(&self, name: &str) -> Option<&str> {
        self.env.os(name)?.to_str()
    }

    fn route(&self) -> &'static str {
        match ["ARM_USE_MSI", "ARM_USE_OIDC"].map(|name| self.var(name)) {
            [Some("true"), None] => "endpoint",
            [None, Some("true")] => "oidc",
            [None, None] => "cli",
            other => panic!("a mix of routes: {other:?}"),
        }
    }
}

impl Case {
    fn flags(self, flags: &'static str) -> Self {
        Self { flags, ..self }
    }

    fn variables(self, variables: &'static str) -> Self {
        Self { variables, ..self }
    }

    fn reading(self, blocks: &str) -> Self {
        Self {
            program: program(blocks),
            ..self
        }
    }

    fn try_plan(&self) -> Result<Planned, Failure> {
        let env = Env::from_iter(pairs(self.variables));
        let flags = Flags {
            values: BTreeMap::from_iter(
                pairs(self.flags).map(|(name, value)| (name, value.into())),
            ),
            ..Flags::default()
        };
        let settings =
            Settings::load(&flags, &env, &[]).unwrap_or_else(|_| panic!("{}", self.flags));
        let kind = match self.who {
            Person => Kind::Person,
            WithSecret | WithOidc => Kind::ServicePrincipal,
            Managed => Kind::ManagedIdentity,
        };
        let principal = Principal {
            tenant_id: Id::parse("home"),
            client_id: Id::parse("own"),
            ..Principal::default()
        };
        let account = Account {
            subscription_id: Id::parse(SUBSCRIPTION),
            ..Account::new("source", kind, principal)
        };
        let (command, overruled) = (
            Command::new(&Vec::from_iter(self.start.split(' '))),
            settings.overruled(&flags, &env),
        );
        let start = match self.start {
            "shell" => Start::Shell,
            "elsewhere" => Start::Elsewhere,
            "container" => Start::Container,
            _ => Start::Command {
                command: &command,
                program: &self.program,
                overruled: &overruled,
                has_server: self.has_server,
            },
        };
        let (is_exec, key) = (matches!(start, Start::Command { .. }), Secret::new(KEY));
        let plan = plan(&Facts {
            start,
            settings: &settings,
            env: &env,
            replaced: &[],
            name: None,
            broker: RunningBroker {
                url: "http://127.0.0.1:7",
                key: Some(&key),
                providers_url: "http://127.0.0.1:16925",
                cloud: Cloud::PUBLIC,
                callers: Callers::SameUser,
                kind: Some(kind),
                has_limits: settings.restricts(),
                gives_assertions: is_exec && self.who == WithOidc && !settings.restricts(),
            },
            account: is_exec.then_some(&account),
            stand_in: (self.start != "elsewhere").then(|| self.stand_in.clone()),
            is_real_az_the_run: self.is_real_az_the_run,
        })?;
        Ok(Planned {
            env: plan.changes.applied_to(&env),
            notices: plan.notices.join("\n"),
        })
    }

    #[track_caller]
    fn plan(&self) -> Planned {
        self.try_plan().unwrap()
    }

    fn route(&self) -> &'static str {
        self.try_plan().map_or("refused", |planned| planned.route())
    }

    #[track_caller]
    fn refusal(&self) -> String {
        self.try_plan().err().expect("a refusal").with_fix()
    }
}

#[track_caller]
fn assert_has(text: &str, words: &[&str]) {
    assert!(
        words.iter().all(|word| text.contains(word)),
        "no {words:?} in {text}"
    );
}

#[test]
fn the_identity_chooses_the_route_unless_the_user_has() {
    #[rustfmt::skip]
    let table = [
        // The routes are for a person, a secret, OIDC and a managed identity.
        ("sh deploy",  "",                       ["cli", "cli", "oidc", "cli"]),
        ("pulumi up",  "",                       ["cli", "cli", "oidc", "cli"]),
        ("shell",      "",                       ["cli"; 4]),
        ("elsewhere",  "",                       ["endpoint"; 4]),
        ("elsewhere",  "via=cli",                ["cli"; 4]),
        ("sh deploy",  "allow_tenants=home",     ["cli"; 4]),
        ("sh deploy",  "expect_principal=own",   ["cli"; 4]),
        ("sh deploy",  "via=cli",                ["cli"; 4]),
        ("sh deploy",  "via=endpoint",           ["endpoint"; 4]),
        ("shell",      "via=endpoint",           ["endpoint"; 4]),
        ("sh deploy",  "via=oidc",               ["refused", "refused", "oidc", "refused"]),
        ("shell",      "via=oidc",               ["refused"; 4]),
    ];
    for (start, flags, routes) in table {
        assert_eq!(
            EVERYONE.map(|who| run(who, start).flags(flags).route()),
            routes,
            "{start} {flags}"
        );
    }
}

#[test]
fn a_terraform_module_leaves_that_route_only_for_what_az_cannot_carry() {
    let (usual, neither) = (
        ["cli", "cli", "oidc", "cli"],
        ["refused", "refused", "oidc", "refused"],
    );
    let for_all = ["endpoint", "endpoint", "oidc", "endpoint"];
    let for_applications = ["cli", "endpoint", "oidc", "endpoint"];
    let neither_for_applications = ["cli", "refused", "oidc", "refused"];
    #[rustfmt::skip]
    let table = [
        ("",                                           usual),
        ("azuread tenant=other",                       usual),
        ("azuread tenant=?",                           usual),
        ("azurerm auxiliary=?; databricks",            usual),
        ("azurerm client=own cli=true",                usual),
        ("azurerm client=other client_secret=?",       usual),
        ("backend cli=false access_key=?",             usual),
        ("azurerm client=other msi=true",              usual),
        ("azurerm cli=false msi=true",                 usual),
        ("azurerm cli=?; azuread tenant=other",        usual),
        ("azurerm cli=false",                          for_all),
        ("azurerm cli=?",                              for_all),
        ("backend cli=false; azuread tenant=home",     for_all),
        ("azurerm cli=false tenant=?",                 for_all),
        ("client_config",                              for_applications),
        ("azurerm client=other",                       for_applications),
        ("backend client=?",                           for_applications),
        ("azuread cli=false tenant=other",             neither),
        ("azurerm cli=false; azuread tenant=?",        neither),
        ("azurerm cli=false; databricks",              neither),
        ("azurerm cli=false msi=false",                neither),
        ("azurerm cli=false auxiliary=?",              neither),
        ("azuread msi=true tenant=other",              neither),
        ("azuread msi=? tenant=other",                 neither),
        ("client_config; azuread tenant=other client_secret=?", neither_for_applications),
        ("client_config; azuread tenant=? client_secret=?", for_applications),
        ("client_config; databricks",                  neither_for_applications),
        ("client_config; azurerm msi=false",           neither_for_applications),
        ("azuread client=? tenant=other",              neither_for_applications),
        ("client_config; azurerm oidc=false",          ["cli", "endpoint", "endpoint", "endpoint"]),
    ];
    for (blocks, routes) in table {
        for tool in ["terraform plan", "/opt/tofu apply"] {
            assert_eq!(
                EVERYONE.map(|who| run(who, tool).reading(blocks).route()),
                routes,
                "{blocks}"
            );
        }
        let chosen = run(WithSecret, "terraform plan").reading(blocks);
        assert_eq!(chosen.clone().flags("via=cli").route(), "cli");
        assert_eq!(chosen.flags("via=endpoint").route(), "endpoint");
    }
}

#[test]
fn variables_and_aliases_count_in_the_question() {
    let terraform = |blocks| run(WithSecret, "terraform plan").reading(blocks);
    assert_eq!(
        terraform("azurerm client=old")
            .flags("client_id_aliases=old")
            .route(),
        "cli"
    );
    for variables in ["ARM_AUXILIARY_TENANT_IDS=other", "DATABRICKS_HOST=a"] {
        assert_eq!(terraform("").variables(variables).route(), "cli");
        assert_eq!(
            terraform("client_config").variables(variables).route(),
            "refused"
        );
    }
    // The variable is removed, so providers still run the stand-in and keep their tenant.
    let planned = terraform("azuread tenant=other")
        .variables("ARM_USE_CLI=false")
        .plan();
    assert_eq!((planned.route(), planned.var("ARM_USE_CLI")), ("cli", None));
}

#[test]
fn a_refusal_names_both_places_and_the_ways_out() {
    let refusal = run(WithSecret, "terraform plan")
        .reading("client_config; azuread tenant=?")
        .refusal();
    assert_has(
        &refusal,
        &["main.tf:1", "main.tf:2", "in a variable", "--via endpoint"],
    );
}

#[test]
fn the_endpoint_is_offered_only_where_no_tenant_is_known_to_be_dropped() {
    let case = run(WithSecret, "terraform plan")
        .reading("client_config; azuread tenant=?; azuread tenant=other");
    assert!(!case.refusal().contains("--via endpoint"));

    let principal = Principal {
        tenant_id: Id::parse("home"),
        ..Principal::default()
    };
    let account = Account::new("source", Kind::ServicePrincipal, principal);
    let with_scripts_tenant = |tenant| {
        let env = Env::from_iter([("ARM_TENANT_ID", tenant)]);
        verdict(&program("client_config"), Route::Cli, &account, &[], &env)
    };
    assert!(matches!(
        with_scripts_tenant("HOME"),
        Verdict::NeedsEndpoint(_)
    ));
    assert!(matches!(with_scripts_tenant("other"), Verdict::Neither(_)));

    let mut unread = run(WithSecret, "terraform plan").reading("client_config");
    unread.program.unread = Some(("a.tf".into(), "it nests too deep".into()));
    assert_eq!(unread.route(), "cli");
}

#[test]
fn with_no_stand_in_a_run_fails_or_the_real_az_does() {
    let stand_in = Err(Failure::system("the disk is full", "make room"));
    for who in EVERYONE {
        let case = Case {
            stand_in: stand_in.clone(),
            is_real_az_the_run: false,
            ..run(who, "az login")
        };
        assert_has(&case.refusal(), &["the disk is full", "--via endpoint"]);
        let planned = case.flags("via=endpoint").plan();
        assert_eq!(
            planned.var("AZURE_CONFIG_DIR"),
            Some(if cfg!(windows) { "NUL" } else { "/dev/null" })
        );
    }
}

#[test]
fn the_real_az_is_signed_out_on_every_route_unless_it_is_the_run_and_nothing_limits_that() {
    let signed_out = std::path::Path::new("stand-in").join("signed-out");
    for start in ["sh", "shell"] {
        for (who, flags, folder) in [
            (Person, "", REAL_AZ),
            (Person, "via=endpoint", REAL_AZ),
            (Person, "allow_tenants=home", signed_out.to_str()),
            (WithSecret, "", signed_out.to_str()),
            (WithSecret, "via=endpoint", signed_out.to_str()),
            (WithOidc, "", signed_out.to_str()),
            (Managed, "", signed_out.to_str()),
        ] {
            assert_eq!(
                run(who, start).flags(flags).plan().var("AZURE_CONFIG_DIR"),
                folder,
                "{who:?} {flags}"
            );
        }
    }
}

#[test]
fn each_tool_gets_its_variables() {
    let (az, endpoint) = (Some("AzureCLICredential"), Some("prod"));
    #[rustfmt::skip]
    let table = [
        (run(Person, "sh"),                                              "ARM_TENANT_ID", None),
        (run(Person, "sh").flags("tenant_id=home"),                      "ARM_TENANT_ID", None),
        (run(Person, "sh").variables("ARM_TENANT_ID=HOME"),              "ARM_TENANT_ID", Some("HOME")),
        (run(Person, "sh").variables("ARM_TENANT_ID=x").flags("tenant_id=home"), "ARM_TENANT_ID", Some("home")),
        (run(Person, "shell").flags("tenant_id=home"),                   "ARM_TENANT_ID", Some("home")),
        (run(Person, "sh").flags("via=endpoint"),                        "ARM_TENANT_ID", Some("home")),
        (run(WithOidc, "sh"),                                            "ARM_TENANT_ID", Some("home")),
        (run(WithOidc, "sh"),                                            "ARM_CLIENT_ID", Some("own")),
        (run(WithOidc, "sh").variables("ARM_OIDC_TOKEN=PLANTED"),        "ARM_OIDC_TOKEN", None),
        (run(WithOidc, "sh"),                                            "ARM_OIDC_REQUEST_TOKEN", Some(KEY)),
        (run(WithSecret, "sh"),                                          "ARM_CLIENT_ID", None),
        (run(WithSecret, "sh").flags("via=endpoint"),                    "ARM_CLIENT_ID", Some("own")),
        (run(Person, "sh").flags("via=endpoint"),                        "ARM_CLIENT_ID", None),
        (run(Person, "sh"),                                              "ARM_SUBSCRIPTION_ID", Some(SUBSCRIPTION)),
        (run(Managed, "sh").variables("ARM_USE_MSI=true"),               "ARM_USE_MSI", None),
        (run(Managed, "sh").variables("AZURE_CLIENT_ID=x").flags("client_id=own"), "AZURE_CLIENT_ID", Some("own")),
        (run(Person, "sh"),                                              "AZURE_TOKEN_CREDENTIALS", az),
        (run(Person, "shell"),                                           "AZURE_TOKEN_CREDENTIALS", az),
        (run(WithOidc, "sh"),                                            "AZURE_TOKEN_CREDENTIALS", az),
        (run(WithSecret, "terraform plan").reading("client_config"),     "AZURE_TOKEN_CREDENTIALS", az),
        (run(Managed, "sh").flags("via=cli"),                            "AZURE_TOKEN_CREDENTIALS", az),
        (run(Managed, "sh"),                                             "AZURE_TOKEN_CREDENTIALS", endpoint),
        (run(Person, "elsewhere"),                                       "AZURE_TOKEN_CREDENTIALS", endpoint),
        (run(Person, "sh").variables("AZURE_TOKEN_CREDENTIALS=prod"),    "AZURE_TOKEN_CREDENTIALS", endpoint),
        (run(Person, "sh").variables("AZURE_TOKEN_CREDENTIALS=dev"),     "AZURE_TOKEN_CREDENTIALS", az),
        (run(Person, "sh"),                                              "AZCOPY_AUTO_LOGIN_TYPE", Some("MSI")),
        (run(Person, "sh").variables("AZCOPY_TENANT_ID=other"),          "AZCOPY_AUTO_LOGIN_TYPE", Some("AZCLI")),
        (run(Person, "sh").variables("AZCOPY_AUTO_LOGIN_TYPE=azcli"),    "AZCOPY_AUTO_LOGIN_TYPE", Some("AZCLI")),
        (run(Person, "sh").variables("DATABRICKS_TOKEN=a"),              "DATABRICKS_AUTH_TYPE", None),
        (run(WithOidc, "sh").variables("DATABRICKS_TOKEN=a"),            "DATABRICKS_AUTH_TYPE", Some("pat")),
        (run(Person, "elsewhere").variables("DATABRICKS_TOKEN=a"),       "DATABRICKS_AUTH_TYPE", Some("pat")),
        (run(WithOidc, "sh").variables("ARM_OIDC_TOKEN=a"),              "AAD_LOGIN_METHOD", None),
        (run(WithOidc, "sh").variables("AZURE_FEDERATED_TOKEN_FILE=a"),  "AAD_LOGIN_METHOD", Some("msi")),
        (run(WithSecret, "sh").variables("AZURE_CLIENT_SECRET=a"),       "AAD_LOGIN_METHOD", Some("msi")),
        (run(WithSecret, "sh").variables("AZURE_CLIENT_SECRET=a AAD_LOGIN_METHOD=spn"), "AAD_LOGIN_METHOD", Some("spn")),
        (run(WithSecret, "sh").variables("AZURE_CLIENT_SECRET=a AAD_USER_PRINCIPAL_PASSWORD=a"), "AAD_LOGIN_METHOD", None),
        (run(Person, "sh"),                                              "ANSIBLE_AZURE_AUTH_SOURCE", Some("msi")),
        (run(Person, "sh"),                                              "AZURE_SUBSCRIPTION_ID", Some(SUBSCRIPTION)),
        (run(Person, "sh").variables("AZURE_SECRET=a"),                  "ANSIBLE_AZURE_AUTH_SOURCE", None),
        (run(WithSecret, "pulumi up").reading("azure tenant=other"),     "AZBROKER_TENANTS", Some("other")),
        (run(Person, "sh"),                                              "AZBROKER_ROUTE", Some("cli")),
        (run(Person, "sh").flags("via=cli"),                             "AZBROKER_ROUTE", None),
        (run(WithOidc, "container"),                                     "AZBROKER_ROUTE", Some("cli")),
        (run(Person, "container"),                                       "PATH", None),
        (run(Person, "container"),                                       "AZURE_CONFIG_DIR", Some("stand-in/signed-out")),
        (run(Person, "container"),                                       "NO_PROXY", None),
        (run(Person, "container").variables("HTTP_PROXY=p NO_PROXY=a"),  "NO_PROXY", Some("a,127.0.0.1,localhost")),
        (run(Person, "container").variables("ARM_TENANT_ID=own"),        "ARM_TENANT_ID", Some("own")),
        (run(Person, "shell"),                                           "AZBROKER_TENANT_CHOSEN", None),
        (run(Person, "shell").flags("via=endpoint"),                     "AZBROKER_TENANT_CHOSEN", Some("true")),
    ];
    for (row, (case, name, value)) in table.iter().enumerate() {
        let planned = case.plan();
        assert_eq!(planned.var(name), *value, "row {row}: {name}");
        assert_eq!(
            planned.var("ARM_MSI_ENDPOINT"),
            Some(crate::config::STANDARD_TOKEN_URL)
        );
    }
}

#[test]
fn what_will_not_be_the_run_is_said_first() {
    #[rustfmt::skip]
    let table: [(Case, &[&str]); _] = [
        (run(WithSecret, "sh").variables("ARM_CLIENT_SECRET=PLANTED"),  &["does not get ARM_CLIENT_SECRET"]),
        (run(Person, "sh").variables("AZURE_SECRET=PLANTED"),           &["AZURE_SECRET", "Ansible", "by itself"]),
        (run(Person, "sh").variables("AZURE_USERNAME=a AZURE_PASSWORD=PLANTED"), &["with a password"]),
        (run(Person, "sh").variables("ARM_TENANT_ID=x").flags("tenant_id=home"), &["overrules ARM_TENANT_ID"]),
        (run(Person, "sh").variables("ARM_TENANT_ID=home AZURE_TENANT_ID=x"),    &["AZURE_TENANT_ID is x"]),
        (run(Person, "elsewhere").variables("DATABRICKS_HOST=a"),       &["Databricks", "--via cli"]),
        (run(Person, "terraform plan").reading("azurerm client_secret=?"), &["main.tf:1", "client_secret", "whenever it has a value"]),
        (run(Person, "pulumi up").reading("environment"),               &["main.tf:1", "ESC"]),
    ];
    for (case, words) in table {
        let notices = case.plan().notices;
        assert_has(&notices, words);
        assert!(!notices.contains("PLANTED"));
    }
    for who in EVERYONE {
        assert_eq!(
            run(who, "terraform plan").reading("azurerm").plan().notices,
            ""
        );
    }
}

#[test]
fn a_tool_that_would_be_somebody_else_is_not_started() {
    let stack = |who| run(who, "pulumi up").reading("azuread client=other");
    assert_eq!(
        EVERYONE.map(|who| stack(who).route()),
        ["cli", "refused", "oidc", "refused"]
    );
    assert_has(
        &stack(Managed).refusal(),
        &["main.tf:1", "--client-id-aliases other"],
    );
    assert_eq!(
        stack(Managed).flags("client_id_aliases=other").route(),
        "cli"
    );

    let template = |builder| run(WithSecret, "packer build .").reading(builder);
    assert_has(
        &template("packer").refusal(),
        &["metadata address", "use_azure_cli_auth"],
    );
    for (builder, route) in [
        ("packer cli=false", "refused"),
        ("packer cli=true", "cli"),
        ("packer client_secret=?", "cli"),
    ] {
        assert_eq!(template(builder).route(), route, "{builder}");
    }

    for (case, route) in [
        (
            run(Person, "sh").variables(r#"TF_REATTACH_PROVIDERS={"hashicorp/azurerm":{}}"#),
            "refused",
        ),
        (
            run(Person, "sh").variables(r#"TF_REATTACH_PROVIDERS={"me/random":{}}"#),
            "cli",
        ),
        (
            run(Person, "sh").variables("PULUMI_DEBUG_PROVIDERS=azure:1"),
            "refused",
        ),
        (
            Case {
                has_server: true,
                ..run(Person, "tmux new")
            },
            "refused",
        ),
        (run(Person, "tmux new"), "cli"),
        (run(Person, "screen top").variables("STY=1"), "refused"),
        (run(Person, "screen -dmS a top").variables("STY=1"), "cli"),
    ] {
        assert_eq!(case.route(), route, "{} {}", case.start, case.variables);
    }
}

#[cfg(unix)]
#[test]
fn the_server_of_tmux_is_the_one_that_its_options_and_variables_name() {
    for (line, variables, socket) in [
        ("tmux new -S x", "", Some("/tmp/tmux-7/default")),
        (
            "tmux -2 -f conf -L own new",
            "TMUX=/s,1,0",
            Some("/tmp/tmux-7/own"),
        ),
        ("tmux -uLown", "TMUX_TMPDIR=/run", Some("/run/tmux-7/own")),
        ("tmux -S /mine attach", "", Some("/mine")),
        ("tmux", "TMUX=/s,1,0", Some("/s")),
        ("sh tmux", "", None),
    ] {
        let command = Command::new(&Vec::from_iter(line.split(' ')));
        assert_eq!(
            server_of(&command, &Env::from_iter(pairs(variables)), 7),
            socket.map(Into::into),
            "{line}"
        );
    }
}
