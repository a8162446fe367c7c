//! What a tool is given: its environment, the programs that we stand in for, and kubectl's format.

pub mod az;
pub mod environment;
pub mod kube;
pub mod shell;
pub mod stand_in;
mod undo;

pub use az::value_of;
