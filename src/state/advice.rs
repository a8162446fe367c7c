//! The words of a finding: what it will break, and the fix.

use std::path::Path;

use serde::Serialize;

use super::quoting;
use super::terms::{Fault, FileKind, Location, Origin, OwnCredentials, Rank, Removal};

#[derive(Clone, Debug, Serialize)]
pub(crate) struct Advice {
    pub breaks: String,
    pub fix: String,
    pub command: Option<String>,
    pub scrub: Removal,
    pub age_seconds: Option<u64>,
    /// The rank's name, unless that would misdescribe the setting.
    pub heading: &'static str,
    #[serde(skip)]
    pub own_credentials: Option<OwnCredentials>,
}

impl Advice {
    /// For a finding that is no setting, which `scrub` therefore leaves.
    pub(crate) fn plain(rank: Rank, breaks: String, fix: &str) -> Self {
        Self {
            breaks,
            fix: fix.to_owned(),
            command: None,
            scrub: Removal::Never,
            age_seconds: None,
            heading: rank.name(),
            own_credentials: None,
        }
    }
}

/// The file or the stack that advice is about.
pub(crate) struct Subject<'a> {
    pub path: &'a Path,
    pub format: FileKind,
    pub origin: Origin,
    pub stack: Option<&'a str>,
}

pub(super) fn on(fault: Fault, rank: Rank, location: Location, file: &Subject) -> Advice {
    let scrub = location.removal(fault);
    let location = match (location, scrub) {
        (Location::PulumiProvider(_), Removal::Default) => Location::PulumiProvider(None),
        _ => location,
    };
    let is_external = matches!(
        fault,
        Fault::ComputedCredential
            | Fault::EphemeralCredential
            | Fault::CredentialFile
            | Fault::MappedCredential
            | Fault::KubeconfigFile
    );
    Advice {
        breaks: breaks(fault, rank, location),
        fix: fix(fault, rank, location, file),
        command: match (scrub, file.origin) {
            (Removal::Default, Origin::InUse) => quoting::scrub_command(file.path),
            _ => None,
        },
        scrub,
        age_seconds: None,
        heading: match rank {
            Rank::PinnedEndpoint if is_external => "external-credential",
            _ => rank.name(),
        },
        own_credentials: match (location, scrub) {
            (Location::PulumiProvider(why), Removal::AllProviders) => why,
            _ => None,
        },
    }
}

fn breaks(fault: Fault, rank: Rank, location: Location) -> String {
    let effect = match fault {
        _ if location == Location::Copy => {
            "No run uses this copy, but it keeps what was stored at the time."
        }
        Fault::Secret => "It bypasses the broker, and sign-in fails with 401 once it is rotated.",
        Fault::ShortLivedToken => {
            "It bypasses the broker, and sign-in fails once it expires, usually within minutes."
        }
        Fault::StorageKey => {
            "It bypasses the broker, and the backend gets 403 once it is rotated or expires."
        }
        Fault::ComputedCredential => {
            "Whenever the expression has a value, it bypasses the broker, and can end up in state or saved plans."
        }
        Fault::EphemeralCredential => {
            "Whenever the expression has a value, it bypasses the broker. An ephemeral value is stored nowhere."
        }
        Fault::Placeholder => {
            "It looks like a placeholder. The credential that takes its place will bypass the broker."
        }
        Fault::BrokerUrl => {
            "It is the broker's own URL, so a managed-identity sign-in fails wherever no broker runs."
        }
        Fault::IdleBrokerUrl => {
            "The provider's SDK recorded it under the broker. With useMsi false, no run asks that URL."
        }
        Fault::MappedCredential => {
            "It gives the provider a credential from another variable, which `azbroker exec` does not remove, and so bypasses the broker."
        }
        Fault::TokenEndpoint => {
            "It outranks ARM_MSI_ENDPOINT, so runs hang or fail wherever that address is not served."
        }
        Fault::OidcEndpoint => "It belongs to one CI job, so sign-in fails in any other.",
        Fault::OidcOnly => {
            "When true, azure-native tries OIDC alone: it bypasses the broker, and sign-in fails \
             wherever there is no fresh assertion."
        }
        Fault::CredentialFile => {
            "It bypasses the broker where that file exists, and sign-in fails where it does not."
        }
        Fault::Identity => "It names one identity, so a machine that has another is refused.",
        Fault::Mode => {
            "It outranks the environment, so without the broker a machine that signs in another \
             way hangs or fails."
        }
        Fault::Blank => "It is empty, but can still hide the ARM_* variable of the same name.",
        Fault::AuxiliaryTenants => {
            "A managed-identity request cannot name a tenant, so the endpoint cannot serve these."
        }
        Fault::Kubeconfig => {
            "It holds a static token or key, so refresh loses the cluster once that is rotated."
        }
        Fault::KubeconfigFile => {
            "The file that it names holds a static token or key, which bypasses the broker."
        }
        Fault::BrokenKubeconfig => "It is not valid YAML or JSON, so it may hide a static token.",
        Fault::Kafka => "Refresh loses the cluster once it is rotated.",
    };
    match rank {
        Rank::ClearCredential => {
            format!("Anyone who can read this file has a credential. {effect}")
        }
        _ => effect.to_owned(),
    }
}

fn fix(fault: Fault, rank: Rank, location: Location, file: &Subject) -> String {
    let rotate = match rank {
        Rank::ClearCredential => "Rotate it. ",
        _ => "",
    };
    let step = match fault {
        _ if location == Location::Copy => &removal(location, file),
        Fault::AuxiliaryTenants => {
            "Run under `azbroker exec --via cli`, or let this provider keep its own credentials."
        }
        Fault::Kubeconfig | Fault::KubeconfigFile => {
            "Give the kubeconfig an exec user that runs `azbroker token --format kube`. Preview \
             first: a changed kubeconfig can replace the cluster's resources."
        }
        Fault::MappedCredential => {
            "Drop the credential from the provider's `envVarMappings` option, then run `pulumi up` under `azbroker exec`."
        }
        Fault::BrokenKubeconfig => "Correct the kubeconfig, then check again.",
        Fault::Kafka => {
            "Pass it as a Pulumi secret (`pulumi config set --secret`), then run `pulumi up`."
        }
        _ => &removal(location, file),
    };
    format!("{rotate}{step}")
}

fn removal(location: Location, file: &Subject) -> String {
    let step = match location {
        Location::PulumiProvider(Some(_)) => {
            "This provider may need its own credentials. If the broker's identity can do its work, \
             drop the key from the program and run `azbroker state scrub --all-providers`."
        }
        Location::PulumiProvider(None) if file.origin == Origin::Backend => {
            "Drop the key from the program and the stack config, then scrub the stack."
        }
        Location::PulumiProvider(None) if file.format == FileKind::PulumiExport => &format!(
            "Drop the key from the program and the stack config, then run `{}`.",
            quoting::import_pipe(file.stack, &["azbroker state scrub -"])
        ),
        Location::PulumiProvider(None) => {
            "Drop the key from the program and the stack config, then run `azbroker state scrub \
             --write` on this file."
        }
        Location::OtherPulumiProvider => {
            "If this provider can sign in under `azbroker exec`, drop the key from the program and the \
             stack config, then run `pulumi up`."
        }
        Location::CheckpointConfig => &format!(
            "Run `{}`, which drops this old copy of the config.",
            quoting::import_pipe(file.stack, &[])
        ),
        Location::StackConfig => "Delete the key from this file, then scrub the stack's state.",
        Location::YamlProgram => {
            "Delete the property from this provider, then scrub the state of each stack."
        }
        Location::BackendCache => {
            "Drop the key from the backend block and from -backend-config, then run `azbroker \
             state scrub --write` on this file. Saved plans still hold it."
        }
        Location::TerraformBlock => {
            "Delete the argument and run under `azbroker exec`. After changing a backend block, \
             run `terraform init -reconfigure`."
        }
        Location::Variable => "Delete it here and where it is used, and run under `azbroker exec`.",
        Location::RemoteStateData => {
            "Delete the key from the data source's `config`, then run `terraform apply -refresh-only` \
             under `azbroker exec`. Earlier versions of the state still hold it."
        }
        Location::Plan => {
            "Delete the setting from the module, its variables and -backend-config, then delete the saved plan and its JSON."
        }
        Location::Copy => "Delete this copy once you no longer need it.",
    };
    step.to_owned()
}
