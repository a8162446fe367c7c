//! Azure's clouds and their addresses.

use url::Url;

use super::parse::known_url;
use crate::token::Resource;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cloud(&'static Facts);

#[derive(Debug, PartialEq, Eq)]
struct Facts {
    /// As Terraform's providers spell it, then as `az` does, then other spellings in use.
    names: &'static [&'static str],
    authorities: &'static [&'static str],
    arm: &'static str,
    classic_arm: &'static str,
    graph: &'static str,
    oidc_audience: &'static str,
}

impl Cloud {
    pub const PUBLIC: Self = Self(&Facts {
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
    const US_GOVERNMENT: Self = Self(&Facts {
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
    const CHINA: Self = Self(&Facts {
        names: &["china", "AzureChinaCloud", "AzureChina"],
        authorities: &["login.chinacloudapi.cn", "login.partner.microsoftonline.cn"],
        arm: "https://management.chinacloudapi.cn",
        classic_arm: "https://management.core.chinacloudapi.cn",
        graph: "https://microsoftgraph.chinacloudapi.cn",
        oidc_audience: "api://AzureADTokenExchangeChina",
    });
    const ALL: [Self; 3] = [Self::PUBLIC, Self::US_GOVERNMENT, Self::CHINA];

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

    pub(super) fn of_authority(authority: &Url) -> Option<Self> {
        let host = authority.host_str()?;
        Self::ALL
            .into_iter()
            .find(|cloud| cloud.0.authorities.contains(&host))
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

    pub(super) fn arm(self) -> Resource {
        known_resource(self.0.arm)
    }

    pub(super) fn graph(self) -> Resource {
        known_resource(self.0.graph)
    }

    pub(super) fn oidc_audience(self) -> Resource {
        known_resource(self.0.oidc_audience)
    }

    pub(super) fn arm_spellings(self, configured: &Resource) -> Vec<Resource> {
        [
            self.0.arm,
            self.0.classic_arm,
            configured.as_str().trim_end_matches('/'),
        ]
        .into_iter()
        .flat_map(|bare| [Resource::parse(bare), Resource::parse(&format!("{bare}/"))])
        .flatten()
        .collect()
    }
}

fn known_resource(text: &str) -> Resource {
    Resource::parse(text).expect("a constant resource")
}
