//! Every setting, once. The flags, the variable names and docs/settings.md come from here.

pub struct Setting {
    /// The TOML key.
    pub name: &'static str,
    pub value_name: &'static str,
    pub default: &'static str,
    /// Other tools' variables, read when the setting is not given.
    pub fallbacks: &'static [&'static str],
    pub help: &'static str,
}

impl Setting {
    pub fn flag(&self) -> String {
        self.name.replace('_', "-")
    }

    pub fn variable(&self) -> String {
        format!("AZBROKER_{}", self.name.to_ascii_uppercase())
    }

    const fn new(
        name: &'static str,
        value_name: &'static str,
        default: &'static str,
        help: &'static str,
    ) -> Self {
        Self {
            name,
            value_name,
            default,
            fallbacks: &[],
            help,
        }
    }

    const fn or_from(self, fallbacks: &'static [&'static str]) -> Self {
        Self { fallbacks, ..self }
    }
}

#[rustfmt::skip]
pub const SETTINGS: &[Setting] = &[
    Setting::new("listen", "ADDRESS", "127.0.0.1:16925",
        "Address and port of the endpoint. Off loopback it needs key_file"),
    Setting::new("source", "LIST", "auto",
        "Sources to try, in order: client-certificate, client-secret, oidc, managed-identity, azure-cli, azd, emulator"),
    Setting::new("request_timeout", "DURATION", "15s",
        "Bound on a whole request"),
    Setting::new("probe_timeout", "DURATION", "500ms",
        "Bound on finding out whether IMDS is there"),
    Setting::new("platform", "NAME", "auto",
        "azure, other, or auto to read DMI. On Azure, IMDS gets the whole request_timeout"),
    Setting::new("imds_url", "URL", "http://169.254.169.254",
        "Scheme, host and port of IMDS").or_from(&["AZURE_POD_IDENTITY_AUTHORITY_HOST"]),
    Setting::new("cloud", "NAME", "the authority's, else public",
        "public, usgovernment or china").or_from(&["ARM_ENVIRONMENT"]),
    Setting::new("authority", "URL", "the cloud's",
        "Entra's address, https only").or_from(&["AZURE_AUTHORITY_HOST"]),
    Setting::new("arm_url", "URL", "the cloud's",
        "Resource Manager's address and resource, for a custom cloud"),
    Setting::new("graph_url", "URL", "the cloud's",
        "Microsoft Graph's resource, for a custom cloud"),
    Setting::new("oidc_audience", "RESOURCE", "the cloud's",
        "Audience of the assertion that GitHub Actions issues").or_from(&["ARM_OIDC_AUDIENCE"]),
    Setting::new("tenant_id", "ID", "the source's",
        "The broker's own tenant. A token from another is refused").or_from(&["ARM_TENANT_ID", "AZURE_TENANT_ID"]),
    Setting::new("subscription_id", "ID", "the source's",
        "The subscription that tools are given, and that picks az's account")
        .or_from(&["ARM_SUBSCRIPTION_ID", "AZURE_SUBSCRIPTION_ID"]),
    Setting::new("client_id", "ID", "none",
        "The service principal, or the user-assigned managed identity. ARM_CLIENT_ID_FILE_PATH may name a file with it").or_from(&["ARM_CLIENT_ID", "AZURE_CLIENT_ID"]),
    Setting::new("client_id_aliases", "LIST", "none",
        "Client ids to answer as our own principal"),
    Setting::new("expect_principal", "LIST", "any",
        "Object ids, or an application's client id. Tokens of any other principal are refused"),
    Setting::new("callers", "MODE", "same-user",
        "Who is served without the key: same-user, loopback, or key for nobody"),
    Setting::new("key_file", "FILE", "none",
        "File with a key of 32 characters or more, which admits whoever presents it"),
    Setting::new("allow_hosts", "LIST", "none",
        "Names that callers may use in the Host header, besides loopback"),
    Setting::new("allow_resources", "LIST", "any",
        "Serve only these resources. Matches are exact, but ARM's spellings count as one"),
    Setting::new("allow_tenants", "LIST", "any",
        "Serve only these tenants. List the broker's own too"),
    Setting::new("audit_log", "FILE", "off",
        "File that gets one JSON line for each token served or refused"),
    Setting::new("log_format", "FORMAT", "text",
        "text or json. RUST_LOG sets the level"),
    Setting::new("shutdown_delay", "DURATION", "0s",
        "How long serve keeps serving after SIGTERM or stop. A second signal ends the delay"),
];
