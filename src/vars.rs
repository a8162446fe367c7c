//! Every environment variable that we read, set or remove, with its roles. The table in
//! docs/variables.md is generated from here. Each setting has a variable too: see `config`.

use CredentialKind as C;
use Role::{Bypass, Export, File, LeadsToBroker, OwnSignIn, Proxy, Secret, SignsIn, StorageKey};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    /// A tool would sign in for itself with it, so commands and the real `az` do not get it.
    SignsIn(CredentialKind),
    /// Its value is the path of a file.
    File,
    /// Its value is masked wherever a program repeats it.
    Secret,
    /// It is no credential, but it sends some tool around the broker, so commands do not get it.
    Bypass,
    /// `exec` and `env` set it.
    Export,
    /// An `az` or `azd` that saw it could call a broker, so those that the broker runs do not get it.
    LeadsToBroker,
    /// The named tool signs in by itself with it. The broker cannot take that over, so it stays.
    OwnSignIn(&'static str),
    /// State backends prefer it to a token. It is no identity, so commands keep it.
    StorageKey,
    Proxy,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum CredentialKind {
    Certificate,
    CertificatePassword,
    ClientSecret,
    Assertion,
    OidcRequest,
    OidcSwitch,
    IdentityHost,
    Password,
}

pub(crate) struct Variable {
    pub name: &'static str,
    pub roles: &'static [Role],
}

/// The names that have `role`, in order of rank.
pub(crate) fn with_role(role: Role) -> impl Iterator<Item = &'static str> + Clone {
    CATALOGUE
        .iter()
        .filter(move |variable| variable.roles.contains(&role))
        .map(|variable| variable.name)
}

pub(crate) fn has_role(name: &str, role: Role) -> bool {
    with_role(role).any(|known| known == name)
}

/// The names that hold one kind of credential, in order of rank.
pub(crate) fn holding(credential: CredentialKind) -> impl Iterator<Item = &'static str> + Clone {
    with_role(SignsIn(credential))
}

/// Every name by which a tool would sign in for itself.
pub(crate) fn credentials() -> impl Iterator<Item = &'static str> {
    CATALOGUE
        .iter()
        .filter(|variable| variable.roles.iter().any(|role| matches!(role, SignsIn(_))))
        .map(|variable| variable.name)
}

/// The names that hold a credential which belongs to one application. An assertion is the job's.
pub(crate) fn of_one_application() -> impl Iterator<Item = &'static str> {
    [C::Certificate, C::CertificatePassword, C::ClientSecret]
        .into_iter()
        .flat_map(holding)
}

/// The names that hold an application's secret, certificate or assertion.
pub(crate) fn of_applications() -> impl Iterator<Item = &'static str> {
    [C::Certificate, C::ClientSecret, C::Assertion]
        .into_iter()
        .flat_map(holding)
}

/// Whether the variable decides who a tool is, or in which subscription it works.
pub(crate) fn says_who(name: &str) -> bool {
    let ids = [
        ARM_CLIENT_ID,
        ARM_CLIENT_ID_FILE_PATH,
        AZURE_CLIENT_ID,
        ARM_TENANT_ID,
        AZURE_TENANT_ID,
        ARM_SUBSCRIPTION_ID,
        AZURE_SUBSCRIPTION_ID,
        ARM_USE_MSI,
    ];
    credentials().chain(ids).any(|known| known == name)
}

/// Every name that would take a tool around the broker.
pub(crate) fn bypasses() -> impl Iterator<Item = &'static str> {
    credentials().chain(with_role(Bypass))
}

/// Each name with which a tool signs in by itself even under a broker, and that tool.
pub(crate) fn own_sign_ins() -> impl Iterator<Item = (&'static str, &'static str)> {
    CATALOGUE.iter().filter_map(|variable| {
        variable.roles.iter().find_map(|role| match role {
            OwnSignIn(tool) => Some((variable.name, *tool)),
            _ => None,
        })
    })
}

pub(crate) const ANSIBLE: &str = "Ansible";
pub(crate) const KUBELOGIN: &str = "kubelogin";

/// The variable that names the home folder on this system.
pub(crate) const HOME_HERE: &str = if cfg!(windows) { USERPROFILE } else { HOME };
/// How the names of our own variables begin.
pub(crate) const OWN_PREFIX: &str = "AZBROKER_";

/// Declares a constant for each variable, and lists them all. `as` gives a name that is not in upper case.
macro_rules! catalogue {
    ($($constant:ident $(as $spelling:literal)? [$($role:expr),*] $meaning:literal;)*) => {
        $(
            #[doc = $meaning]
            pub(crate) const $constant: &str = [$($spelling,)? stringify!($constant)][0];
        )*
        pub(crate) const CATALOGUE: &[Variable] = &[$(Variable {
            name: $constant,
            roles: &[$($role),*],
        }),*];
    };
}

catalogue! {
    AZBROKER_CONFIG [File, Export] "The settings file. `env -p` passes its `--config` on in it";
    AZBROKER_URL [Export] "The broker that this shell or run uses. Its path names the shell's profile, or the application whose credential `env` removed";
    AZBROKER_CALLERS [Export] "That broker's `callers`, if it is not the default";
    AZBROKER_PROFILE [Export] "The setting `profile`. `exec` sets it, for prompts";
    AZBROKER_RUN [Export] "The name of this run";
    AZBROKER_HELPER_OF [] "The process that a run's broker serves. Only that broker has it, and a new daemon looks for it";
    AZBROKER_WRAPPED [] "Tells a run's broker which real programs on `PATH` need a stand-in";
    AZBROKER_JOB [Export] "What `job start` has left running, for `job stop`";
    AZBROKER_STAND_IN [Export] "The folder of the stand-in `az`";
    AZBROKER_EXPORTED [Export] "What `exec` or `env` set, so that it is never taken for input";
    AZBROKER_REMOVED [Export] "What they removed. A source that needs one of these is broken, not absent";

    AZBROKER_SAVED [Export] "The names whose values the shell keeps, unexported, for `env --unset`";
    AZBROKER_OVERRULED [Export] "The identity settings that a flag of `exec` overruled";
    AZBROKER_TENANTS [Export] "The tenants that a Pulumi stack names, whose subscriptions the stand-in lists too";
    AZBROKER_ROUTE [Export] "The route that `via = auto` took. The stand-in checks that a Terraform module fits it";
    AZBROKER_TENANT_CHOSEN [Export] "A flag, a setting or a profile chose the tenant, so the endpoint gives Graph tokens";
    AZBROKER_AZ_FOLDER [Export] "The run's `az_config_dir`, to which the stand-in passes calls";
    AZBROKER_AZ_HOME [Export] "Your own `az` folder, while `AZURE_CONFIG_DIR` names a signed-out one";

    ARM_CLIENT_ID [Export] "The default of `client_id`";
    ARM_CLIENT_ID_FILE_PATH [File] "The same, ranked lower";
    AZURE_CLIENT_ID [Export] "The same, ranked lowest";
    ARM_TENANT_ID [Export] "The default of `tenant_id`";
    AZURE_TENANT_ID [Export] "The same, ranked lower";
    ARM_SUBSCRIPTION_ID [Export] "The default of `subscription_id`";
    AZURE_SUBSCRIPTION_ID [Export] "The same, ranked lower";
    ARM_ENVIRONMENT [Export] "The default of `cloud`";
    AZURE_AUTHORITY_HOST [] "The default of `authority`";
    ARM_OIDC_AUDIENCE [] "The default of `oidc_audience`";
    AZURE_POD_IDENTITY_AUTHORITY_HOST [Bypass, LeadsToBroker] "The default of `imds_url`";

    ARM_CLIENT_CERTIFICATE [SignsIn(C::Certificate), Secret] "A certificate and its key, in base64";
    ARM_CLIENT_CERTIFICATE_PATH [SignsIn(C::Certificate), File] "A certificate and its key";
    AZURE_CLIENT_CERTIFICATE [SignsIn(C::Certificate), Secret] "A certificate and its key, in base64";
    AZURE_CLIENT_CERTIFICATE_PATH [SignsIn(C::Certificate), File] "A certificate and its key";
    ARM_CLIENT_CERTIFICATE_PASSWORD [SignsIn(C::CertificatePassword), Secret] "The certificate's password";
    AZURE_CLIENT_CERTIFICATE_PASSWORD [SignsIn(C::CertificatePassword), Secret] "The certificate's password";
    AZURE_CLIENT_SEND_CERTIFICATE_CHAIN [] "Sends the certificate's chain to Entra";
    ARM_CLIENT_SECRET [SignsIn(C::ClientSecret), Secret] "A client secret";
    ARM_CLIENT_SECRET_FILE_PATH [SignsIn(C::ClientSecret), File] "A client secret";
    AZURE_CLIENT_SECRET [SignsIn(C::ClientSecret), Secret] "A client secret";
    AZURE_USERNAME [SignsIn(C::Password)] "Password sign-in, which the broker does not do";
    AZURE_AD_USER [] "The same, for Ansible";
    AZURE_PASSWORD [SignsIn(C::Password), Secret] "The same";

    ARM_OIDC_TOKEN_FILE_PATH [SignsIn(C::Assertion), File] "An OIDC assertion";
    AZURE_FEDERATED_TOKEN_FILE [SignsIn(C::Assertion), File] "An OIDC assertion";
    ARM_OIDC_TOKEN [SignsIn(C::Assertion), Secret] "A fixed OIDC assertion";
    AZURE_FEDERATED_TOKEN [SignsIn(C::Assertion), Secret] "A fixed OIDC assertion";
    ARM_OIDC_REQUEST_URL [SignsIn(C::OidcRequest), Export] "Where to get assertions, in place of the CI service's own variable";
    ARM_OIDC_REQUEST_TOKEN [SignsIn(C::OidcRequest), Secret, Export] "The bearer token for that URL";
    ARM_USE_OIDC [SignsIn(C::OidcSwitch), Export] "Asks for the `oidc` source";
    ARM_USE_AKS_WORKLOAD_IDENTITY [SignsIn(C::OidcSwitch)] "The same";
    ACTIONS_ID_TOKEN_REQUEST_URL [] "Where GitHub Actions issues assertions";
    ACTIONS_ID_TOKEN_REQUEST_TOKEN [Secret] "The bearer token for that URL";
    SYSTEM_OIDCREQUESTURI [] "Where Azure Pipelines issues assertions";
    SYSTEM_ACCESSTOKEN [Secret] "The bearer token for that URL";
    ARM_ADO_PIPELINE_SERVICE_CONNECTION_ID [] "The service connection in Azure Pipelines";
    ARM_OIDC_AZURE_SERVICE_CONNECTION_ID [] "The same, ranked lower";
    AZURESUBSCRIPTION_SERVICE_CONNECTION_ID [] "The same, as the AzureCLI task sets it";
    AZURESUBSCRIPTION_CLIENT_ID [] "That task's client id";
    AZURESUBSCRIPTION_TENANT_ID [] "That task's tenant";
    AZURESUBSCRIPTION_SUBSCRIPTION_ID [] "That task's subscription";

    ARM_USE_MSI [Export] "Asks for a managed identity. Providers then call `ARM_MSI_ENDPOINT`";
    ARM_MSI_ENDPOINT [Export, LeadsToBroker] "Where Terraform's and Pulumi's providers ask for tokens";
    IDENTITY_ENDPOINT [SignsIn(C::IdentityHost), Export, LeadsToBroker] "Where the SDKs ask for tokens: a host's endpoint, or the broker";
    IDENTITY_HEADER [SignsIn(C::IdentityHost), Secret, Export, LeadsToBroker] "The key for that endpoint";
    IDENTITY_SERVER_THUMBPRINT [SignsIn(C::IdentityHost)] "Announces Service Fabric, which is not supported";
    IMDS_ENDPOINT [SignsIn(C::IdentityHost)] "Announces Azure Arc";
    MSI_ENDPOINT [SignsIn(C::IdentityHost), LeadsToBroker] "The endpoint of Cloud Shell, or of App Service's 2017 protocol";
    MSI_SECRET [SignsIn(C::IdentityHost), Secret, LeadsToBroker] "The key for that protocol";
    DEFAULT_IDENTITY_CLIENT_ID [] "The identity of an Azure Machine Learning compute";
    KUBERNETES_SERVICE_HOST [] "Shows that IMDS would give the node's identity";
    PROGRAM_DATA as "ProgramData" [] "Where Arc keeps its keys on Windows";

    AZURE_CONFIG_DIR [Export] "The folder of `az`";
    AZURE_CLOUD_NAME [] "The cloud of `az`";
    AZURE_EXTENSION_DIR [] "The extensions of `az`, which a private profile shares";
    AZURE_CLI_PATH as "AzureCLIPath" [Export] "Where go-autorest looks for `az` on Windows, in place of `PATH`";
    AZ_INSTALLER [] "Set as `az.cmd` sets it, when its Python is run directly";
    AZD_CONFIG_DIR [] "The folder of `azd`";
    AZURE_CORE_OUTPUT [] "The default output format of `az`, and of the stand-in";
    AZURE_CORE_NO_COLOR [] "Set for an `az` that the broker runs";
    AZURE_CORE_COLLECT_TELEMETRY [] "The same";
    AZURE_AUTO_UPGRADE as "AZURE_AUTO-UPGRADE_ENABLE" [] "The same";
    NO_COLOR [] "Turns our colours off. It is also set for an `azd` that the broker runs";
    TERM [] "Turns our colours off, if it is `dumb`";
    AZURE_DEV_COLLECT_TELEMETRY [] "Set for an `azd` that the broker runs";

    AZURE_TOKEN_CREDENTIALS [Export] "Limits what `DefaultAzureCredential` tries";
    AZD_AUTH_ENDPOINT [Export, LeadsToBroker] "Where azd asks for tokens";
    AZD_AUTH_KEY [Secret, Export, LeadsToBroker] "The key for that endpoint";
    AZD_AUTH_CERT [Bypass, LeadsToBroker] "Makes azd insist on TLS";
    AZCOPY_AUTO_LOGIN_TYPE [Export] "Makes azcopy use the broker";
    AZCOPY_TENANT_ID [] "A tenant for azcopy, which then uses the stand-in";
    AZCOPY_SPA_CLIENT_SECRET [Bypass, Secret] "A credential of azcopy's own";
    AZCOPY_SPA_CERT_PATH [Bypass, File] "The same";
    AZCOPY_SPA_CERT_PASSWORD [Bypass, Secret] "The same";
    PULUMI_ENABLE_AZCORE_BACKEND [Bypass] "Changes how pulumi-azure-native signs in";
    ARM_USE_CLI [Bypass] "Turns the providers' use of `az` on or off";
    ANSIBLE_AZURE_AUTH_SOURCE [Export] "Makes Ansible use the endpoint";
    AZURE_SECRET [OwnSignIn(ANSIBLE), Secret] "A credential of Ansible's own";
    AZURE_X509_CERTIFICATE_PATH [OwnSignIn(ANSIBLE)] "The same";

    AZURE_PROFILE [OwnSignIn(ANSIBLE)] "The same, by its name in Ansible's credentials file";
    AAD_LOGIN_METHOD [Export] "Makes kubelogin use the endpoint";
    AAD_SERVICE_PRINCIPAL_CLIENT_SECRET [OwnSignIn(KUBELOGIN), Secret] "A credential of kubelogin's own";
    AAD_SERVICE_PRINCIPAL_CLIENT_CERTIFICATE [OwnSignIn(KUBELOGIN)] "The same";
    AAD_USER_PRINCIPAL_PASSWORD [OwnSignIn(KUBELOGIN), Secret] "The same";
    RCLONE_AZUREBLOB_CLIENT_SECRET [OwnSignIn("rclone"), Secret] "A credential of rclone's own";
    ARM_AUXILIARY_TENANT_IDS [] "Further tenants of a provider, which the endpoint cannot serve";
    DATABRICKS_HOST [] "Shows that Databricks is in use, which cannot use the endpoint";
    DATABRICKS_AZURE_RESOURCE_ID [] "The same";
    DATABRICKS_TOKEN [Secret] "A token of Databricks' own";
    DATABRICKS_AUTH_TYPE [Export] "Keeps Databricks on that token";
    TF_CLI_ARGS [] "Further arguments of Terraform. Those for one subcommand are read too";
    TF_DATA_DIR [] "Where Terraform keeps its modules and the backend's settings";
    TF_REATTACH_PROVIDERS [] "Providers that are already running, as somebody else. `exec` refuses it";
    PULUMI_DEBUG_PROVIDERS [] "The same";
    PULUMI_STACK [] "The stack in use";
    PULUMI_HOME [] "Where Pulumi records the selected stack";
    PULUMI_BACKEND_URL [] "The backend whose selected stack counts";
    TMUX [] "Leads to a tmux server, whose windows would not be in the run";
    TMUX_TMPDIR [] "The same";
    STY [] "The same, for screen";

    ARM_ACCESS_KEY [StorageKey, Secret] "Opens a state backend with no token";
    ARM_SAS_TOKEN [StorageKey, Secret] "The same";
    AZURE_STORAGE_KEY [StorageKey, Secret] "The same";
    AZURE_STORAGE_SAS_TOKEN [StorageKey, Secret] "The same";
    AZURE_STORAGE_CONNECTION_STRING [StorageKey, Secret] "The same";

    HTTP_PROXY [Proxy] "The proxy for `http` URLs";
    HTTP_PROXY_LOWER as "http_proxy" [Proxy] "The same";
    HTTPS_PROXY [Proxy] "The proxy for `https` URLs";
    HTTPS_PROXY_LOWER as "https_proxy" [Proxy] "The same";
    ALL_PROXY [Proxy] "The proxy for both, ranked lower";
    ALL_PROXY_LOWER as "all_proxy" [Proxy] "The same";
    NO_PROXY [Export] "Hosts that no proxy is used for";
    NO_PROXY_LOWER as "no_proxy" [Export] "The same";
    SSL_CERT_FILE [File] "CA certificates to trust besides the system's";

    PATH [Export] "Where `az` and `azd` are looked for. The stand-in goes first";
    SHELL [] "What `exec` starts when it has a profile and no command";
    COMSPEC as "ComSpec" [] "The same, on Windows";
    BASH_ENV [] "A start-up file of bash's, which a command under `ssh` does not read again";
    MSYSTEM [] "Shows that the shell on Windows is Git Bash, so `env` writes for sh";
    HOME [] "The home folder";
    USERPROFILE [] "The same, on Windows";
    XDG_CONFIG_HOME [] "Holds the default settings file";
    APPDATA [] "The same, on Windows";
    XDG_DATA_HOME [] "Holds the stand-in of `env --stand-in`, and the profiles' sign-ins";
    LOCALAPPDATA [] "The same, on Windows";
    USER [] "A name that `doctor` hides";
    LOGNAME [] "The same";
    USERNAME [] "The same";
    RUST_LOG [] "The level of the log";
    DOCKER_CONFIG [] "The folder of the file that `setup docker` changes, which also has the containers' proxies";
    REGISTRY_AUTH_FILE [] "podman's own such file, which `setup docker` changes if it has the registry";
    XDG_RUNTIME_DIR [] "Holds that file by default";
    GIT_CONFIG_GLOBAL [] "The file that `setup git` changes";
    DOCKER_HOST [] "Chooses among the containers' proxies";
    COMPOSE_FILE [] "The files of a Compose project, to which `exec --containers` adds one";
    KUBERNETES_EXEC_INFO [] "The format that kubectl wants from `token --format kube`";
    CI [] "Shows that this is a CI job, where `ARM_USE_OIDC` must find an assertion";
    TF_BUILD [] "The same, in Azure Pipelines";
    GITLAB_CI [] "The same, in GitLab";
    GITHUB_ACTIONS [] "Makes `env` and `job start` mask the key";
    GITHUB_ENV [] "Where `job start` writes for the later steps";
    GITHUB_PATH [] "The same";
    LISTEN_PID [] "Socket activation under systemd";
    LISTEN_FDS [] "The same";
    NOTIFY_SOCKET [] "Where `serve` tells systemd that it is ready";
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_variables_reference_is_generated_from_the_catalogue() {
        fn row(content: &str, fate: &str, names: impl Iterator<Item = &'static str>) -> String {
            let names = Vec::from_iter(names).join("`, `");
            format!("| {content} | {fate} | `{names}` |\n")
        }
        let mut table = String::from("| What it holds | In a run | Variables |\n|---|---|---|\n");
        for (content, role) in [
            ("A certificate", SignsIn(C::Certificate)),
            (
                "The certificate's password",
                SignsIn(C::CertificatePassword),
            ),
            ("A client secret", SignsIn(C::ClientSecret)),
            ("An OIDC assertion", SignsIn(C::Assertion)),
            ("A service that issues assertions", SignsIn(C::OidcRequest)),
            ("A switch that turns on OIDC", SignsIn(C::OidcSwitch)),
            ("A host's managed identity", SignsIn(C::IdentityHost)),
            (
                "A password, which azbroker does not use",
                SignsIn(C::Password),
            ),
            ("Another way round the broker", Bypass),
        ] {
            table += &row(content, "Removed", with_role(role));
        }
        let left_alone = own_sign_ins().map(|(name, _)| name);
        table += &row(
            "A credential that only one tool reads",
            "Kept, with a warning",
            left_alone,
        );
        table += &row("A storage key", "Kept", with_role(StorageKey));
        crate::generated_docs::check("variables.md", "src/vars.rs", &table);
    }
}
