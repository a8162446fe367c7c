//! Every setting, declared once. The flags, the variables and docs/settings.md come from here.

use crate::vars;

/// How a setting is given and described. Its type and parser are in its declaration below.
pub(crate) struct Setting {
    /// The TOML key.
    pub name: &'static str,
    pub value_name: &'static str,
    /// The default as a user would write it, or a description if `Layers::value` does not read it.
    pub default: &'static str,
    /// Other tools' variables, which are read when the setting is not given.
    pub fallbacks: &'static [&'static str],
    help: &'static str,
}

impl Setting {
    pub(crate) fn flag(&self) -> String {
        self.name.replace('_', "-")
    }

    pub(crate) fn is_path(&self) -> bool {
        ["FILE", "FOLDER"].contains(&self.value_name)
    }

    pub(crate) fn variable(&self) -> String {
        format!("{}{}", vars::OWN_PREFIX, self.name.to_ascii_uppercase())
    }

    /// `sources` are the names of the sources, which this layer does not know.
    pub(crate) fn help(&self, sources: &[&str]) -> String {
        self.help.trim().replace("{sources}", &sources.join(", "))
    }
}

/// Each declaration gives the help, the name and type, how the value is shown and defaulted, and the
/// method of `Layers` that reads it. That method's arguments may use the settings declared above.
/// This file defines the constants from them, and `values.rs` the struct.
#[rustfmt::skip]
macro_rules! declarations { ($define:ident) => { $define! {
    layers;
    /// The profile to use. The settings file itself cannot choose one
    profile: Option<ProfileName>, "NAME" = "none", chosen_profile();
    /// Address and port of the endpoint. Off loopback it needs key_file
    listen: SocketAddr, "ADDRESS" = "127.0.0.1:16925", value(parse::address);
    /// The sources to try, in your order. Their names are {sources}
    source: Vec<SourceName>, "LIST" = "auto", whole_list(|items| parse::sources(items, layers.sources));
    /// Bound on a whole request
    request_timeout: Duration, "DURATION" = "15s", value(parse::timeout);
    /// How long to wait for IMDS, Azure's metadata service, outside Azure
    probe_timeout: Duration, "DURATION" = "500ms", value(parse::timeout);
    /// Whether this host is in Azure: azure, other, or auto to detect it
    platform: Platform, "NAME" = "auto", value(parse::variant);
    /// Scheme, host and port of IMDS
    imds_url: Option<Url>, "URL" = "http://169.254.169.254" or AZURE_POD_IDENTITY_AUTHORITY_HOST, optional(parse::origin);
    /// public, usgovernment or china
    cloud: Cloud, "NAME" = "the authority's, else public" or ARM_ENVIRONMENT,
        value_or(Cloud::parse, Cloud::of_authority(layers.peek(setting::authority, parse::https_origin)));
    /// Entra's address, https only
    authority: Url, "URL" = "the cloud's" or AZURE_AUTHORITY_HOST, value_or(parse::https_origin, cloud.authority());
    /// Resource Manager's URL and token audience, for a custom cloud
    arm_url: Resource, "URL" = "the cloud's", value_or(parse::https_resource, cloud.arm());
    /// Microsoft Graph's token audience, for a custom cloud
    graph_url: Resource, "URL" = "the cloud's", value_or(parse::https_resource, cloud.graph());
    /// Audience of the OIDC assertions that the broker fetches
    oidc_audience: Resource, "RESOURCE" = "the cloud's" or ARM_OIDC_AUDIENCE, value_or(parse::resource, cloud.oidc_audience());
    /// The tenant to sign in to. A token from another is refused
    tenant_id: Option<Id>, "ID" = "the source's" or ARM_TENANT_ID or AZURE_TENANT_ID, optional(parse::id);
    /// The subscription that tools are given, by id or name. It also picks az's account
    subscription_id: Option<SubscriptionRef>, "ID" = "the source's" or ARM_SUBSCRIPTION_ID or AZURE_SUBSCRIPTION_ID, optional(parse::subscription);
    /// The service principal, or the user-assigned managed identity
    client_id: Option<Id>, "ID" = "none" or ARM_CLIENT_ID or ARM_CLIENT_ID_FILE_PATH or AZURE_CLIENT_ID, optional(parse::id);
    /// The person whom az must be signed in as. In a profile it also gives az a folder of its own
    account: Option<String>, "NAME" = "any", optional(parse::account);
    /// The folder of az's sign-in
    az_config_dir: Option<PathBuf>, "FOLDER" = "the profile's, else az's own", path();
    /// File with the application's secret
    client_secret_file: Option<PathBuf>, "FILE" = "none", path();
    /// File with the application's certificate and key
    client_certificate_file: Option<PathBuf>, "FILE" = "none", path();
    /// File with an OIDC assertion for the application
    oidc_token_file: Option<PathBuf>, "FILE" = "none", path();
    /// A program and its arguments, which print an OIDC assertion for the application
    oidc_command: Vec<String>, "COMMAND" = "none", command();
    /// A user-assigned managed identity whose token is the application's assertion
    managed_identity_client_id: Option<Id>, "ID" = "none", optional(parse::id);
    /// Other client ids whose requests get the broker's own token
    client_id_aliases: Vec<Id>, "LIST" = "none", list(parse::id);
    /// The only object ids or client ids that the broker may sign in as
    expect_principal: Vec<Id>, "LIST" = "any", list(parse::id);
    /// How providers get tokens: cli (the stand-in az), oidc or endpoint. auto picks by the kind of sign-in
    via: Via, "ROUTE" = "auto", value(parse::variant);
    /// Who is served without the key: same-user or loopback. With key, every caller needs it
    callers: Callers, "MODE" = "same-user", value(parse::variant);
    /// File with a key of 32 characters or more, which admits whoever presents it
    key_file: Option<PathBuf>, "FILE" = "none", path();
    /// Names that callers may use in the Host header, besides loopback
    allow_hosts: Vec<String>, "LIST" = "none", list(parse::host);
    /// Serve only these resources: names that `token --for` takes, or exact URLs. Allowing one URL of ARM allows its others
    allow_resources: Vec<Resource>, "LIST" = "any", whole_list(|items| cloud.resources_in(items, &arm_url, &graph_url));
    /// Serve only these tenants. List the broker's own too
    allow_tenants: Vec<Id>, "LIST" = "any", list(parse::id);
    /// File that gets one JSON line for each token served or refused
    audit_log: Option<PathBuf>, "FILE" = "off", path();
    /// An image of this azbroker version, whose binary is used when the installed one cannot run in a container
    container_image: Option<String>, "IMAGE" = "none", optional(parse::image);
    /// text or json. RUST_LOG sets the level
    log_format: LogFormat, "FORMAT" = "text", value(parse::variant);
    /// How long serve keeps serving after SIGTERM or stop. A second signal ends the delay
    shutdown_delay: Duration, "DURATION" = "0s", value(parse::duration);
}}}
pub(super) use declarations;

macro_rules! constants {
    ($layers:ident; $(
        #[doc = $help:literal]
        $name:ident: $type:ty, $value_name:literal = $default:literal $(or $fallback:ident)*,
            $read:ident($($argument:expr),*);
    )*) => {
        /// The declarations by name, so that the compiler checks code that mentions a setting.
        #[allow(non_upper_case_globals, reason = "each is spelled as its TOML key")]
        pub(crate) mod setting {
            use super::{Setting, vars};
            $(pub(crate) const $name: &Setting = &Setting {
                name: stringify!($name),
                value_name: $value_name,
                default: $default,
                fallbacks: &[$(vars::$fallback),*],
                help: $help,
            };)*
        }

        pub(crate) const SETTINGS: &[&Setting] = &[$(setting::$name),*];
    };
}

declarations!(constants);

/// These say who the identity is. Under a profile only it and flags can give them, so that no part
/// of another identity is mixed in.
pub(crate) const WHO: [&Setting; 11] = [
    setting::account,
    setting::az_config_dir,
    setting::tenant_id,
    setting::client_id,
    setting::client_id_aliases,
    setting::client_secret_file,
    setting::client_certificate_file,
    setting::oidc_token_file,
    setting::oidc_command,
    setting::managed_identity_client_id,
    setting::source,
];

/// Each of these says where a sign-in comes from.
pub(crate) const SIGN_INS: [&Setting; 6] = [
    setting::az_config_dir,
    setting::client_secret_file,
    setting::client_certificate_file,
    setting::oidc_token_file,
    setting::oidc_command,
    setting::managed_identity_client_id,
];

/// A profile may hold these too. Those that it leaves out come from the usual places.
const WHERE_AND_LIMITS: [&Setting; 10] = [
    setting::subscription_id,
    setting::cloud,
    setting::authority,
    setting::arm_url,
    setting::graph_url,
    setting::oidc_audience,
    setting::expect_principal,
    setting::allow_resources,
    setting::allow_tenants,
    setting::audit_log,
];

/// The settings that a profile may hold.
pub(crate) fn of_profiles() -> impl Iterator<Item = &'static Setting> {
    WHO.into_iter().chain(WHERE_AND_LIMITS)
}
