//! What a tool is given: its environment, the programs that we stand in for, and kubectl's format.

pub(crate) mod az;
pub(crate) mod environment;
pub(crate) mod kube;
pub(crate) mod shell;
pub(crate) mod stand_in;
pub(crate) mod stand_in_interface;
mod undo;

pub(crate) use az::value_of;
