//! The words of a finding: what it will break, and the fix.

use super::finding::{Advice, FileKind, Findings, Home, Origin, Rank, Removal};
use super::rules::Fault;
use super::shell;

pub(crate) fn on(fault: Fault, rank: Rank, home: Home, file: &Findings) -> Advice {
    let scrub = if fault.is_removable() {
        home.removal()
    } else {
        Removal::Never
    };
    let is_external = matches!(
        fault,
        Fault::ComputedCredential
            | Fault::EphemeralCredential
            | Fault::CredentialFile
            | Fault::KubeconfigFile
    );
    Advice {
        breaks: breaks(fault, rank, home),
        fix: fix(fault, rank, home, file),
        command: match (scrub, file.origin) {
            (Removal::Default, Origin::Backend) => shell::scrub_stack_command(&file.path),
            (Removal::Default, _) => shell::scrub_command(&file.path),
            _ => None,
        },
        scrub,
        age_seconds: None,
        heading: match rank {
            Rank::PinnedEndpoint if is_external => "external-credential",
            _ => rank.name(),
        },
        own_credentials: match (home, scrub) {
            (Home::PulumiProvider(why), Removal::AllProviders) => why,
            _ => None,
        },
    }
}

fn breaks(fault: Fault, rank: Rank, home: Home) -> String {
    let effect = match fault {
        _ if home == Home::Copy => {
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
            "With managed identity on, the broker's own URL makes this state or program need the broker."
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

fn fix(fault: Fault, rank: Rank, home: Home, file: &Findings) -> String {
    let rotate = match rank {
        Rank::ClearCredential => "Rotate it. ",
        _ => "",
    };
    let step = match fault {
        _ if home == Home::Copy => &removal(home, file),
        Fault::AuxiliaryTenants => {
            "Run under `azbroker exec --via cli`, or let this provider keep its own credentials."
        }
        Fault::Kubeconfig | Fault::KubeconfigFile => {
            "Give the kubeconfig an exec user that runs `azbroker token --format kube`. Preview \
             first: a changed kubeconfig can replace the cluster's resources."
        }
        Fault::BrokenKubeconfig => "Correct the kubeconfig, then check again.",
        Fault::Kafka => {
            "Pass it as a Pulumi secret (`pulumi config set --secret`), then run `pulumi up`."
        }
        _ => &removal(home, file),
    };
    format!("{rotate}{step}")
}

fn removal(home: Home, file: &Findings) -> String {
    let step = match home {
        Home::PulumiProvider(Some(_)) => {
            "This provider may need its own credentials. If the broker's identity can do its work, \
             drop the key from the program and run `azbroker state scrub --all-providers`."
        }
        Home::PulumiProvider(None) if file.origin == Origin::Backend => {
            "Drop the key from the program and the stack config, then scrub the stack."
        }
        Home::PulumiProvider(None) if file.format == FileKind::PulumiExport => &format!(
            "Drop the key from the program and the stack config, then run `{}`.",
            shell::import_pipe(file.stack.as_deref(), &["azbroker state scrub -"])
        ),
        Home::PulumiProvider(None) => {
            "Drop the key from the program and the stack config, then run `azbroker state scrub \
             --write` on this file."
        }
        Home::OtherPulumiProvider => {
            "If this provider can sign in under `azbroker exec`, drop the key from the program and the \
             stack config, then run `pulumi up`."
        }
        Home::CheckpointConfig => &format!(
            "Run `{}`, which drops this old copy of the config.",
            shell::import_pipe(file.stack.as_deref(), &[])
        ),
        Home::StackConfig => "Delete the key from this file, then scrub the stack's state.",
        Home::YamlProgram => {
            "Delete the property from this provider, then scrub the state of each stack."
        }
        Home::BackendCache => {
            "Drop the key from the backend block and from -backend-config, then run `azbroker \
             state scrub --write` on this file. Saved plans still hold it."
        }
        Home::TerraformBlock => {
            "Delete the argument and run under `azbroker exec`. After changing a backend block, \
             run `terraform init -reconfigure`."
        }
        Home::Variable => "Delete it here and where it is used, and run under `azbroker exec`.",
        Home::RemoteStateData => {
            "Delete the key from the data source's `config`, then run `terraform apply -refresh-only` \
             under `azbroker exec`. Earlier versions of the state still hold it."
        }
        Home::Plan => {
            "Delete the setting from the module, then delete the saved plan and its JSON."
        }
        Home::Copy => "Delete this copy once you no longer need it.",
    };
    step.to_owned()
}
