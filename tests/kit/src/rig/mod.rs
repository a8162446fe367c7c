//! A mock cloud, machines that are signed in to it, and Terraform projects to run on them.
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

mod blob;
mod cloud;
mod machine;
mod network;
mod project;
mod pulumi;
mod real_az;
pub mod tools;

pub use blob::Blob;
pub use cloud::{Cloud, EXISTING_GROUP, assert_called_only_by};
pub use machine::{CLIENT_PATIENCE, Machine, Words, wait_for_client, words};
pub use network::own_network;
pub use project::{Engine, Project};
pub use pulumi::Stack;
pub use real_az::RealAz;
