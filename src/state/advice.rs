//! The words of a finding: what it will break, and the fix.

use super::finding::{FileKind, Home, Rank};
use super::rules::{Fault, Violation};

pub fn breaks(violation: &Violation) -> String {
    let effect = match violation.fault {
        Fault::Secret => "It bypasses the broker, and sign-in fails with 401 once it is rotated.",
        Fault::ShortLivedToken => {
            "It bypasses the broker, and sign-in fails once it expires, usually within minutes."
        }
        Fault::StorageKey => {
            "It bypasses the broker, and the backend gets 403 once it is rotated or expires."
        }
        Fault::ComputedCredential => {
            "Whenever the expression has a value, it bypasses the broker and enters state or saved plans."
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
    match violation.rank {
        Rank::ClearCredential => {
            format!("Anyone who can read this file has a credential. {effect}")
        }
        _ => effect.to_owned(),
    }
}

pub fn fix(violation: &Violation, home: Home, format: FileKind) -> String {
    let rotate = match violation.rank {
        Rank::ClearCredential => "Rotate it. ",
        _ => "",
    };
    let step = match violation.fault {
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
        _ => removal(home, format),
    };
    format!("{rotate}{step}")
}

fn removal(home: Home, format: FileKind) -> &'static str {
    match home {
        Home::PulumiProvider(Some(_)) => {
            "This provider may need its own credentials. If the broker's identity can do its work, \
             drop the key from the program and run `azbroker state scrub --all-providers`."
        }
        Home::PulumiProvider(None) if format == FileKind::PulumiExport => {
            "Drop the key from the program and the stack config, then run `pulumi stack export | \
             azbroker state scrub - | pulumi stack import`."
        }
        Home::PulumiProvider(None) => {
            "Drop the key from the program and the stack config, then run `azbroker state scrub \
             --write` on this file."
        }
        Home::CheckpointConfig => {
            "Run `pulumi stack export | pulumi stack import`, which drops this old copy of the config."
        }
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
    }
}
