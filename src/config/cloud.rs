//! Azure's clouds and their addresses.

use url::Url;

use super::parse::known_url;
use crate::model::Resource;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cloud(&'static CloudFacts);

#[derive(Debug, PartialEq, Eq)]
struct CloudFacts {
    /// The first name is the providers' spelling, and the second is `az`'s. Any others are accepted too.
    names: &'static [&'static str],
    authorities: &'static [&'static str],
    arm: &'static str,
    classic_arm: &'static str,
    graph: &'static str,
    oidc_audience: &'static str,
}

impl Cloud {
    pub const PUBLIC: Self = Self(&CloudFacts {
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
    });
    const CHINA: Self = Self(&CloudFacts {
        names: &["china", "AzureChinaCloud", "AzureChina"],
        authorities: &["login.chinacloudapi.cn", "login.partner.microsoftonline.cn"],
        arm: "https://management.chinacloudapi.cn",
        classic_arm: "https://management.core.chinacloudapi.cn",
        graph: "https://microsoftgraph.chinacloudapi.cn",
        oidc_audience: "api://AzureADTokenExchangeChina",
    });
    pub const ALL: [Self; 3] = [Self::PUBLIC, Self::US_GOVERNMENT, Self::CHINA];

    pub fn parse(text: &str) -> Result<Self, String> {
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

    pub fn name(self) -> &'static str {
        self.0.names[0]
    }

    pub fn az_name(self) -> &'static str {
        self.0.names[1]
    }

    pub(super) fn authority(self) -> Url {
        known_url(&format!("https://{}", self.0.authorities[0]))
    }

    pub fn arm(self) -> Resource {
        known_resource(self.0.arm)
    }

    pub fn graph(self) -> Resource {
        known_resource(self.0.graph)
    }

    pub fn oidc_audience(self) -> Resource {
        known_resource(self.0.oidc_audience)
    }

    /// Adds every spelling of ARM to a list that has one of them.
    pub(super) fn with_arm_spellings(
        self,
        mut list: Vec<Resource>,
        arm: &Resource,
    ) -> Vec<Resource> {
        let spellings: Vec<Resource> = [
            self.0.arm,
            self.0.classic_arm,
            arm.as_str().trim_end_matches('/'),
        ]
        .into_iter()
        .flat_map(|bare| [Resource::parse(bare), Resource::parse(&format!("{bare}/"))])
        .flatten()
        .collect();
        if list.iter().any(|resource| spellings.contains(resource)) {
            list.extend(spellings);
        }
        list
    }
}

fn known_resource(text: &str) -> Resource {
    Resource::parse(text).expect("a constant resource")
}
