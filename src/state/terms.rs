//! The terms that the readers, the rules and the reports share. The serialized names are part of `--json`.

use serde::Serialize;

/// A setting's value. It has no `Debug`, since it may be a secret.
pub(crate) enum Value {
    Unset,
    /// A string's content, or any other value as JSON.
    Clear(String),
    Encrypted,
    /// An expression that only Terraform or Pulumi can work out.
    Computed,
}

impl Value {
    pub(crate) fn from_json(json: &str) -> Self {
        match serde_json::from_str::<Option<String>>(json) {
            Ok(Some(text)) => Self::Clear(text),
            Ok(None) => Self::Unset,
            Err(_) => Self::Clear(json.to_owned()),
        }
    }
}

pub(crate) struct StoredSetting {
    pub key: String,
    pub value: Value,
    pub line: u32,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Fault {
    Secret,
    ShortLivedToken,
    StorageKey,
    ComputedCredential,
    EphemeralCredential,
    Placeholder,
    BrokerUrl,
    /// The broker's URL beside `useMsi: false`, as azuread's SDK records it.
    IdleBrokerUrl,
    /// The provider is told to take a credential from a variable that `exec` does not know.
    MappedCredential,

    TokenEndpoint,
    OidcEndpoint,
    OidcOnly,
    CredentialFile,
    Identity,
    Mode,
    Blank,
    AuxiliaryTenants,
    Kubeconfig,
    KubeconfigFile,
    BrokenKubeconfig,
    Kafka,
}

impl Fault {
    pub(crate) fn is_credential(self) -> bool {
        matches!(
            self,
            Self::Secret | Self::ShortLivedToken | Self::StorageKey
        )
    }

    /// Whether `scrub` may remove it. Other faults are only reported, because the broker cannot replace
    /// those settings.
    pub(crate) fn is_removable(self) -> bool {
        !matches!(
            self,
            Self::AuxiliaryTenants
                | Self::MappedCredential
                | Self::Kubeconfig
                | Self::KubeconfigFile
                | Self::BrokenKubeconfig
                | Self::Kafka
        )
    }
}

/// How bad a finding is, from the least to the worst.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    strum::IntoStaticStr,
    strum::VariantArray,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub(crate) enum Rank {
    /// Worth knowing, but by default it does not fail the gate.
    Info,
    Notice,
    PinnedIdentity,
    /// The setting sends sign-in elsewhere. This rank and those above it bypass the broker.
    PinnedEndpoint,
    EncryptedCredential,
    ClearCredential,
}

impl Rank {
    pub(crate) fn name(self) -> &'static str {
        self.into()
    }
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Serialize, strum::IntoStaticStr, strum::VariantArray,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub(crate) enum FileKind {
    PulumiCheckpoint,
    PulumiConfig,
    PulumiExport,
    PulumiHistory,
    TerraformBackendCache,
    TerraformBackendConfig,
    TerraformPlan,
    TerraformSource,
    TerraformState,
    TerraformVariables,
    TerragruntConfig,
}

impl FileKind {
    /// Whether `scrub` rewrites such a file. It only reports the others.
    pub(crate) fn is_scrubbed(self) -> bool {
        matches!(
            self,
            Self::PulumiExport | Self::PulumiCheckpoint | Self::TerraformBackendCache
        )
    }

    /// Whether people write such a file, so that it can have comments.
    pub(super) fn is_source(self) -> bool {
        !self.is_scrubbed()
            && !matches!(
                self,
                Self::PulumiHistory | Self::TerraformPlan | Self::TerraformState
            )
    }
}

/// When `scrub` removes a finding.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Removal {
    Default,
    AllProviders,
    Never,
}

impl Removal {
    pub(crate) fn applies(self, all_providers: bool) -> bool {
        self == Self::Default || (self == Self::AllProviders && all_providers)
    }
}

/// What a check leaves out on purpose.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, strum::VariantArray)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Omission {
    DownloadedCode,
    LinkedFolder,
    /// The file has the name of one of ours, but other content.
    OtherContent,
    ProgramCode,
    EscEnvironment,
    PlanBackend,
}

/// Where the content came from, which decides how it is ranked and how it is mended.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Origin {
    /// A file that a run may use.
    InUse,
    /// History, a backup or an example. No run uses it, so only a credential in it fails the gate.
    Unused,
    /// What `pulumi` exported for `--stacks`.
    Backend,
}

/// How sure a reader is that a key is one of Azure's sign-in settings.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Meaning {
    /// Only its name or its neighbours say so, and so only a credential in it fails the gate.
    Guessed,
    Known,
}

/// Where a setting is kept, which decides how to get rid of it.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Location {
    PulumiProvider(Option<OwnCredentials>),
    /// A stored provider of another service, which the broker may not be able to sign in for.
    OtherPulumiProvider,
    /// The copy of the stack's config that old checkpoints carry.
    CheckpointConfig,
    StackConfig,
    YamlProgram,
    BackendCache,
    TerraformBlock,
    Variable,
    RemoteStateData,
    Plan,
    Copy,
}

impl Location {
    pub(crate) fn removal(self, fault: Fault) -> Removal {
        match self {
            _ if !fault.is_removable() => Removal::Never,
            // The broker's URL is part of no identity.
            Self::PulumiProvider(Some(_)) if fault != Fault::BrokerUrl => Removal::AllProviders,
            Self::PulumiProvider(_) | Self::BackendCache => Removal::Default,
            _ => Removal::Never,
        }
    }
}

/// Why the broker's one identity may not be able to stand in for a provider's credentials.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum OwnCredentials {
    AuxiliaryTenants,
    ClientIdsDiffer,
    TenantIdsDiffer,
    /// An id is missing, is encrypted or lies in a file, and another provider has an identity too.
    IdsHidden,
    MappedCredential,
}
