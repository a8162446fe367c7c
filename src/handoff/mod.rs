//! What a tool is given: a shell's script, the programs that we stand in for, and kubectl's format.

pub(crate) mod az;
pub(crate) mod azd;
pub(crate) mod ci;
pub(crate) mod kube;
pub(crate) mod pgpass;
pub(crate) mod shell;
pub(crate) mod stand_in;
pub(crate) mod stand_in_interface;
