//! What `az cloud show` says of Azure's clouds, and the resources behind `--resource-type`.

use serde_json::{Map, Value, json};

use crate::config::Cloud;
use crate::model::{Failure, Resource};
use crate::protocol::Status;

/// A name, and its value in each of `Cloud::ALL`. It is empty where a cloud has none.
type Row = (&'static str, [&'static str; 3]);

#[rustfmt::skip]
const ENDPOINTS: &[Row] = &[
    ("activeDirectory", ["https://login.microsoftonline.com", "https://login.microsoftonline.us", "https://login.chinacloudapi.cn"]),
    ("activeDirectoryDataLakeResourceId", ["https://datalake.azure.net/", "", ""]),
    ("activeDirectoryGraphResourceId", ["https://graph.windows.net/", "https://graph.microsoftazure.us/", "https://graph.chinacloudapi.cn/"]),
    ("activeDirectoryResourceId", ["https://management.core.windows.net/", "https://management.core.usgovcloudapi.net/", "https://management.core.chinacloudapi.cn/"]),
    ("appInsightsResourceId", ["https://api.applicationinsights.io", "https://api.applicationinsights.us", "https://api.applicationinsights.azure.cn"]),
    ("appInsightsTelemetryChannelResourceId", ["https://dc.applicationinsights.azure.com/v2/track", "https://dc.applicationinsights.us/v2/track", "https://dc.applicationinsights.azure.cn/v2/track"]),
    ("appServiceResourceId", ["https://appservice.azure.com", "https://management.core.usgovcloudapi.net/", "https://management.core.chinacloudapi.cn/"]),
    ("attestationResourceId", ["https://attest.azure.net", "", ""]),
    ("azmirrorStorageAccountResourceId", ["", "", ""]),
    ("batchResourceId", ["https://batch.core.windows.net/", "https://batch.core.usgovcloudapi.net/", "https://batch.chinacloudapi.cn/"]),
    ("gallery", ["https://gallery.azure.com/", "https://gallery.usgovcloudapi.net/", "https://gallery.chinacloudapi.cn/"]),
    ("logAnalyticsResourceId", ["https://api.loganalytics.io", "https://api.loganalytics.us", "https://api.loganalytics.azure.cn"]),
    ("management", ["https://management.core.windows.net/", "https://management.core.usgovcloudapi.net/", "https://management.core.chinacloudapi.cn/"]),
    ("mediaResourceId", ["https://rest.media.azure.net", "https://rest.media.usgovcloudapi.net", "https://rest.media.chinacloudapi.cn"]),
    ("microsoftGraphResourceId", ["https://graph.microsoft.com/", "https://graph.microsoft.us/", "https://microsoftgraph.chinacloudapi.cn"]),
    ("ossrdbmsResourceId", ["https://ossrdbms-aad.database.windows.net", "https://ossrdbms-aad.database.usgovcloudapi.net", "https://ossrdbms-aad.database.chinacloudapi.cn"]),
    ("portal", ["https://portal.azure.com", "https://portal.azure.us", "https://portal.azure.cn"]),
    ("resourceManager", ["https://management.azure.com/", "https://management.usgovcloudapi.net/", "https://management.chinacloudapi.cn"]),
    ("sqlManagement", ["https://management.core.windows.net:8443/", "https://management.core.usgovcloudapi.net:8443/", "https://management.core.chinacloudapi.cn:8443/"]),
    ("synapseAnalyticsResourceId", ["https://dev.azuresynapse.net", "https://dev.azuresynapse.usgovcloudapi.net", "https://dev.azuresynapse.azure.cn"]),
    ("vmImageAliasDoc", ["https://azcliprod.blob.core.windows.net/cli/vm/aliases.json", "https://azcliprod.blob.core.windows.net/cli/vm/aliases.json", "https://azcliprod.blob.core.windows.net/cli/vm/aliases.json"]),
];

#[rustfmt::skip]
const SUFFIXES: &[Row] = &[
    ("acrLoginServerEndpoint", [".azurecr.io", ".azurecr.us", ".azurecr.cn"]),
    ("attestationEndpoint", [".attest.azure.net", "", ""]),
    ("azureDatalakeAnalyticsCatalogAndJobEndpoint", ["azuredatalakeanalytics.net", "", ""]),
    ("azureDatalakeStoreFileSystemEndpoint", ["azuredatalakestore.net", "", ""]),
    ("keyvaultDns", [".vault.azure.net", ".vault.usgovcloudapi.net", ".vault.azure.cn"]),
    ("mariadbServerEndpoint", [".mariadb.database.azure.com", ".mariadb.database.usgovcloudapi.net", ".mariadb.database.chinacloudapi.cn"]),
    ("mhsmDns", [".managedhsm.azure.net", ".managedhsm.usgovcloudapi.net", ".managedhsm.azure.cn"]),
    ("mysqlServerEndpoint", [".mysql.database.azure.com", ".mysql.database.usgovcloudapi.net", ".mysql.database.chinacloudapi.cn"]),
    ("postgresqlServerEndpoint", [".postgres.database.azure.com", ".postgres.database.usgovcloudapi.net", ".postgres.database.chinacloudapi.cn"]),
    ("sqlServerHostname", [".database.windows.net", ".database.usgovcloudapi.net", ".database.chinacloudapi.cn"]),
    ("storageEndpoint", ["core.windows.net", "core.usgovcloudapi.net", "core.chinacloudapi.cn"]),
    ("storageSyncEndpoint", ["afs.azure.net", "afs.azure.us", ""]),
    ("synapseAnalyticsEndpoint", [".dev.azuresynapse.net", ".dev.azuresynapse.usgovcloudapi.net", ".dev.azuresynapse.azure.cn"]),
];

/// Each value of `--resource-type`, and its row in `ENDPOINTS`.
pub(crate) const RESOURCE_TYPES: [(&str, &str); 7] = [
    ("aad-graph", "activeDirectoryGraphResourceId"),
    ("arm", "activeDirectoryResourceId"),
    ("batch", "batchResourceId"),
    ("data-lake", "activeDirectoryDataLakeResourceId"),
    ("media", "mediaResourceId"),
    ("ms-graph", "microsoftGraphResourceId"),
    ("oss-rdbms", "ossrdbmsResourceId"),
];

/// The broker's cloud, unless its ARM is another one than that cloud's.
pub(crate) fn known(status: &Status) -> Option<Cloud> {
    let cloud = Cloud::parse(&status.cloud).ok()?;
    (status.arm_url.trim_end_matches('/') == cloud.arm().as_str()).then_some(cloud)
}

/// Of a custom cloud it gives only the addresses that the broker has been told.
pub(crate) fn describe(status: &Status) -> Value {
    let column = Cloud::ALL
        .iter()
        .position(|cloud| Some(*cloud) == known(status));
    let table = |rows: &[Row]| -> Map<String, Value> {
        let value = |values: &[&str; 3]| {
            json!(
                column
                    .map(|column| values[column])
                    .filter(|value| !value.is_empty())
            )
        };
        rows.iter()
            .map(|(name, values)| (name.to_string(), value(values)))
            .collect()
    };
    let mut endpoints = Value::from(table(ENDPOINTS));
    if column.is_none() {
        endpoints["resourceManager"] = json!(status.arm_url);
        endpoints["activeDirectoryResourceId"] = json!(status.arm_url);
        endpoints["microsoftGraphResourceId"] = json!(status.graph_url);
    }
    json!({ "endpoints": endpoints, "isActive": true, "name": status.cloud, "profile": "latest", "suffixes": table(SUFFIXES) })
}

/// `endpoint` is one of those in `RESOURCE_TYPES`.
pub(crate) fn resource(status: &Status, endpoint: &str) -> Result<Resource, Failure> {
    match describe(status)["endpoints"][endpoint].as_str() {
        Some(resource) => Resource::parse(resource),
        None => Err(Failure::usage(
            format!("the {endpoint} of this cloud is not known"),
            "use --resource in place of --resource-type",
        )),
    }
}
