//! Azure's clouds and their addresses.

use url::Url;

use super::parse::{self, known_url};
use crate::model::{Resource, is_guid};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Cloud(&'static CloudFacts);

#[derive(Debug, PartialEq, Eq)]
struct CloudFacts {
    /// The first name is the providers' spelling, and the second is `az`'s. Any others are accepted too.
    names: &'static [&'static str],
    authorities: &'static [&'static str],
    arm: &'static str,
    classic_arm: &'static str,
    graph: &'static str,
    oidc_audience: &'static str,
    /// The domain of its databases, which also has the resource of MySQL and PostgreSQL.
    databases: &'static str,
    vault: &'static str,
    /// How the names of its container registries end.
    registries: &'static str,
}

impl Cloud {
    pub(crate) const PUBLIC: Self = Self(&CloudFacts {
        names: &[
            "public",
            "AzureCloud",
            "AzurePublicCloud",
            "AzurePublic",
            "global",
        ],
        authorities: &["login.microsoftonline.com"],
        arm: "https://management.azure.com",
        classic_arm: "https://management.core.windows.net",
        graph: "https://graph.microsoft.com",
        oidc_audience: "api://AzureADTokenExchange",
        databases: "database.windows.net",
        vault: "https://vault.azure.net",
        registries: ".azurecr.io",
    });
    const US_GOVERNMENT: Self = Self(&CloudFacts {
        names: &[
            "usgovernment",
            "AzureUSGovernment",
            "AzureUSGovernmentCloud",
            "usgov",
            "usgovernmentl4",
        ],
        authorities: &["login.microsoftonline.us"],
        arm: "https://management.usgovcloudapi.net",
        classic_arm: "https://management.core.usgovcloudapi.net",
        graph: "https://graph.microsoft.us",
        oidc_audience: "api://AzureADTokenExchangeUSGov",
        databases: "database.usgovcloudapi.net",
        vault: "https://vault.usgovcloudapi.net",
        registries: ".azurecr.us",
    });
    const CHINA: Self = Self(&CloudFacts {
        names: &["china", "AzureChinaCloud", "AzureChina"],
        authorities: &["login.chinacloudapi.cn", "login.partner.microsoftonline.cn"],
        arm: "https://management.chinacloudapi.cn",
        classic_arm: "https://management.core.chinacloudapi.cn",
        graph: "https://microsoftgraph.chinacloudapi.cn",
        oidc_audience: "api://AzureADTokenExchangeChina",
        databases: "database.chinacloudapi.cn",
        vault: "https://vault.azure.cn",
        registries: ".azurecr.cn",
    });
    pub(crate) const ALL: [Self; 3] = [Self::PUBLIC, Self::US_GOVERNMENT, Self::CHINA];

    pub(crate) fn parse(text: &str) -> Result<Self, String> {
        let named = |cloud: &Self| {
            cloud
                .0
                .names
                .iter()
                .any(|name| name.eq_ignore_ascii_case(text))
        };
        Self::ALL.into_iter().find(named).ok_or_else(|| {
            "unknown cloud: use public, usgovernment or china; for any other, set cloud to public and \
             give authority, arm_url and graph_url"
                .into()
        })
    }

    /// The cloud that `authority` belongs to, else the public one.
    pub(super) fn of_authority(authority: Option<Url>) -> Self {
        let host = authority
            .as_ref()
            .and_then(Url::host_str)
            .unwrap_or_default();
        Self::ALL
            .into_iter()
            .find(|cloud| cloud.0.authorities.contains(&host))
            .unwrap_or(Self::PUBLIC)
    }

    pub(crate) fn name(self) -> &'static str {
        self.0.names[0]
    }

    pub(crate) fn az_name(self) -> &'static str {
        self.0.names[1]
    }

    pub(super) fn authority(self) -> Url {
        known_url(&format!("https://{}", self.0.authorities[0]))
    }

    pub(crate) fn arm(self) -> Resource {
        known_resource(self.0.arm)
    }

    pub(crate) fn graph(self) -> Resource {
        known_resource(self.0.graph)
    }

    pub(crate) fn oidc_audience(self) -> Resource {
        known_resource(self.0.oidc_audience)
    }

    /// Whether `host`, in lower case, is one of its container registries.
    pub(crate) fn has_registry(self, host: &str) -> bool {
        let is_label = |label: &str| {
            !label.is_empty()
                && label
                    .bytes()
                    .all(|byte| byte.is_ascii_alphanumeric() || byte == b'-')
        };
        host.strip_suffix(self.0.registries)
            .is_some_and(|name| name.split('.').all(is_label))
    }

    /// The resources that a list of services' names and of resources stands for.
    pub(super) fn resources_in(
        self,
        items: &[String],
        arm: &Resource,
        graph: &Resource,
    ) -> Result<Vec<Resource>, String> {
        let of_item = |text: &str| {
            if text.contains(['.', ':', '/']) || is_guid(text) {
                return Ok(vec![parse::resource(text)?]);
            }
            let service: Service = parse::variant(text)?;
            Ok(spellings(&service.resource(self, arm, graph)))
        };
        let mut list = parse::each(items, of_item)?.concat();
        let of_arm = [&self.arm(), &known_resource(self.0.classic_arm), arm]
            .map(spellings)
            .concat();
        if list.iter().any(|resource| of_arm.contains(resource)) {
            list.extend(of_arm);
        }
        Ok(list)
    }
}

/// Clients differ over a final slash. The resource as it is given comes first.
fn spellings(resource: &Resource) -> Vec<Resource> {
    let other = match resource.as_str().strip_suffix('/') {
        Some(bare) => Resource::parse(bare),
        None => Resource::parse(&format!("{resource}/")),
    };
    [resource.clone()].into_iter().chain(other).collect()
}

/// A service whose resource the user need not look up.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::IntoStaticStr, strum::VariantArray)]
#[strum(serialize_all = "lowercase")]
pub(crate) enum Service {
    Acr,
    Aks,
    Arm,
    Devops,
    Graph,
    Mysql,
    Postgres,
    Sql,
    Storage,
    Vault,
}

impl Service {
    /// `arm` and `graph` are settings of their own, for a custom cloud.
    pub(super) fn resource(
        self,
        Cloud(cloud): Cloud,
        arm: &Resource,
        graph: &Resource,
    ) -> Resource {
        match self {
            Self::Acr => known_resource("https://containerregistry.azure.net"),
            Self::Aks => known_resource("6dae42f8-4368-4678-94ff-3960e28e3630"),
            Self::Arm => arm.clone(),
            Self::Devops => known_resource("499b84ac-1321-427f-aa17-267ca6975798"),
            Self::Graph => graph.clone(),
            Self::Mysql | Self::Postgres => {
                known_resource(&format!("https://ossrdbms-aad.{}", cloud.databases))
            }
            // SQL refuses a token whose audience lacks the final slash.
            Self::Sql => known_resource(&format!("https://{}/", cloud.databases)),
            Self::Storage => known_resource("https://storage.azure.com"),
            Self::Vault => known_resource(cloud.vault),
        }
    }
}

fn known_resource(text: &str) -> Resource {
    Resource::parse(text).expect("a constant resource")
}
