//! What each tool needs from a run. A new tool is one file here, and one line in `ALL`.

mod ansible;
mod az;
mod azbroker;
mod azcopy;
mod azd;
mod databricks;
mod kubelogin;
mod packer;
mod providers;
mod pulumi;
mod sdks;
mod servers;

#[cfg(unix)]
pub(crate) use servers::server_of;

use super::Draft;
use super::objection::Objection;
use crate::env::Env;
use crate::model::Failure;
use crate::state::Program;

/// A tool may look at what those before it have set.
pub(super) const ALL: &[&dyn Tool] = &[
    &azbroker::OwnCommands,
    &az::Az,
    &providers::Providers,
    &sdks::Sdks,
    &ansible::Ansible,
    &azcopy::Azcopy,
    &azd::Azd,
    &databricks::Databricks,
    &kubelogin::Kubelogin,
    &packer::Packer,
    &pulumi::Pulumi,
    &servers::Servers,
];

pub(super) trait Tool {
    /// Adds the tool's variables and notices, or refuses a run in which it would be somebody else.
    fn prepare(&self, draft: &mut Draft) -> Result<(), Failure>;

    /// Why a Terraform module that uses this tool must not be moved to the endpoint.
    fn objection_to_endpoint(&self, _program: &Program, _own: &Env) -> Option<Objection> {
        None
    }
}
