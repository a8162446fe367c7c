//! One machine for each source, for the rules that all of them must keep.

use kit::*;

/// A mock that can be told to fail, and whose calls can be counted.
pub enum Upstream {
    Entra(Entra),
    Issuer(Issuer),
    Host(ManagedIdentity),
    Az(FakeAz),
    Azd(FakeAzd),
}

impl Upstream {
    pub fn server(&self) -> Result<&Server, &Tool> {
        match self {
            Self::Entra(server) => Ok(server),
            Self::Issuer(server) => Ok(server),
            Self::Host(server) => Ok(server),
            Self::Az(tool) => Err(tool),
            Self::Azd(tool) => Err(tool),
        }
    }

    pub fn script(&self) -> &Script {
        match self.server() {
            Ok(server) => server,
            Err(tool) => tool,
        }
    }

    pub fn count(&self) -> usize {
        self.server().map_or_else(Tool::count, Server::count)
    }
}

pub struct SourceSetup {
    pub sandbox: Sandbox,
    /// The source's name, as `whoami` prints it.
    pub source: &'static str,
    pub identity: Identity,
    pub upstream: Upstream,
    /// Lower-ranked sources that would work, and that must not be asked.
    others: Vec<Upstream>,
    /// OIDC assertions are exchanged here, so it must live as long as the machine.
    _entra: Option<Entra>,
}

type Build = fn() -> SourceSetup;

const MACHINES: &[(&str, Build)] = &[
    ("certificate", || {
        let (variable, pfx) = ("ARM_CLIENT_CERTIFICATE_PATH", fixture("modern.pfx"));
        let mut machine = with_file("client-certificate", variable, pfx);
        (machine.sandbox).set("ARM_CLIENT_CERTIFICATE_PASSWORD", PFX_PASSWORD);
        machine
    }),
    ("secret", || {
        with_value("client-secret", "ARM_CLIENT_SECRET", CLIENT_SECRET)
    }),
    ("token file", || {
        with_file("oidc", "AZURE_FEDERATED_TOKEN_FILE", assertion(3600))
    }),
    ("fixed token", || {
        with_value("oidc", "ARM_OIDC_TOKEN", &assertion(3600))
    }),
    ("GitHub", || with_issuer(Issuer::github(), "")),
    ("Pipelines", || {
        with_issuer(Issuer::pipelines(), Issuer::SERVICE_CONNECTION)
    }),
    ("IMDS", || {
        let mut machine = on_host(ManagedIdentity::imds([Identity::system()]));
        machine.sandbox.set("ARM_USE_MSI", "true");
        machine.sandbox.set("AZBROKER_PLATFORM", "azure");
        machine
    }),
    ("App Service", || {
        on_host(ManagedIdentity::app_service([Identity::system()]))
    }),
    // This agent sends no challenge. A challenge needs Arc's real folder, so the system tests cover it.
    ("Arc", || {
        let agent = ManagedIdentity::imds([Identity::system()]);
        let mut sandbox = Sandbox::new();
        sandbox.set("IDENTITY_ENDPOINT", agent.url() + TOKEN_PATH);
        sandbox.set("IMDS_ENDPOINT", agent.url());
        let agent = Upstream::Host(agent);
        SourceSetup::new(sandbox, "managed-identity", Identity::system(), agent)
    }),
    ("Cloud Shell", || SourceSetup {
        identity: Identity::person(),
        ..on_host(ManagedIdentity::cloud_shell())
    }),
    ("az", || {
        let (sandbox, az) = laptop_in_two_tenants();
        SourceSetup::new(sandbox, "azure-cli", Identity::person(), Upstream::Az(az))
    }),
    ("azd", || {
        let mut sandbox = Sandbox::new();
        let azd = sandbox.azd();
        azd.log_in(Identity::person());
        SourceSetup::new(sandbox, "azd", Identity::person(), Upstream::Azd(azd))
    }),
];

/// Runs `test` on every machine at once, in threads named for them.
pub fn on_every_machine(test: fn(&mut SourceSetup)) {
    std::thread::scope(|scope| {
        for (name, build) in MACHINES {
            let run = move || test(&mut build());
            let thread = std::thread::Builder::new().name(name.to_string());
            let running = thread.spawn_scoped(scope, run).unwrap();
            // Wine is too slow for so many brokers at once.
            if cfg!(windows) {
                running.join().unwrap();
            }
        }
    });
}

impl SourceSetup {
    #[track_caller]
    pub fn assert_no_other_source_was_asked(&self) {
        assert_eq!(self.others.iter().map(Upstream::count).sum::<usize>(), 0);
    }

    fn new(
        mut sandbox: Sandbox,
        source: &'static str,
        identity: Identity,
        upstream: Upstream,
    ) -> Self {
        let other = match &upstream {
            Upstream::Azd(_) => {
                let imds = ManagedIdentity::imds([Identity::system()]);
                sandbox.attach(&imds);
                Upstream::Host(imds)
            }
            _ => {
                let azd = sandbox.azd();
                azd.log_in(Identity::other_person());
                Upstream::Azd(azd)
            }
        };
        let mut others = vec![other];
        if upstream.server().is_ok() {
            others.push(Upstream::Az(sandbox.signed_in_az()));
        }
        Self {
            sandbox,
            source,
            identity,
            upstream,
            others,
            _entra: None,
        }
    }
}

fn with_value(source: &'static str, variable: &str, value: &str) -> SourceSetup {
    let (mut sandbox, entra) = application();
    sandbox.set(variable, value);
    SourceSetup::new(sandbox, source, Identity::app(), Upstream::Entra(entra))
}

/// The name of the one file in a sandbox that may hold a secret.
pub const CREDENTIAL_FILE: &str = "credential";

fn with_file(source: &'static str, variable: &str, content: impl AsRef<[u8]>) -> SourceSetup {
    let machine = with_value(source, variable, CREDENTIAL_FILE);
    machine.sandbox.write(CREDENTIAL_FILE, content);
    machine
}

fn with_issuer(issuer: Issuer, connection: &str) -> SourceSetup {
    let (mut sandbox, entra) = application();
    sandbox.attach(&issuer);
    sandbox.set("ARM_ADO_PIPELINE_SERVICE_CONNECTION_ID", connection);
    SourceSetup {
        _entra: Some(entra),
        ..SourceSetup::new(sandbox, "oidc", Identity::app(), Upstream::Issuer(issuer))
    }
}

fn on_host(host: ManagedIdentity) -> SourceSetup {
    let mut sandbox = Sandbox::new();
    sandbox.attach(&host);
    let host = Upstream::Host(host);
    SourceSetup::new(sandbox, "managed-identity", Identity::system(), host)
}
