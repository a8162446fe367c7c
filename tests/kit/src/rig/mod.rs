//! A mock cloud, machines that are signed in to it, and Terraform and Pulumi projects to run on them.
//!
//! It needs the clients from `tests/system/clients/install`, and a network with
//! loopback only.
//!
//! ```ignore
//! let cloud = Cloud::start();
//! let laptop = Machine::laptop(&cloud);
//! let project = Project::reading_a_group("");
//! laptop.exec(&[], project.terraform(["plan"])).success();
//! cloud.assert_arm_called_only_by(&laptop.identity);
//! ```

mod azurite;
mod blob;
mod cloud;
pub mod engines;
mod machine;
mod network;
mod project;
mod pulumi;
mod real_az;
pub mod tools;
mod vault;

pub use azurite::Azurite;
pub use blob::Blob;
pub use cloud::{Cloud, EXISTING_GROUP, GROUP_IN_OTHER_TENANT, assert_called_only_by};
pub use machine::{CLIENT_PATIENCE, Machine, Words, never_asking_imds, wait_for_client, words};
pub use network::{STANDARD_URL, as_another_user, own_network};
pub use project::{Engine, Project};
pub use pulumi::Stack;
pub use real_az::RealAz;
pub use vault::Vault;
