//! What a tool is given: its environment, the stand-in `az`, kubectl's format.

pub mod az;
pub mod environment;
pub mod kube;
pub mod shell;
