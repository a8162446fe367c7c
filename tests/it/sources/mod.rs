//! Each source of tokens, and the rules that all of them keep.

mod arc;
mod assertions;
#[cfg(unix)]
mod az_wrappers;
mod azd;
mod azure_cli;
mod certificates;
mod client_secret;
mod clouds;
mod every_source;
mod faults;
mod hosts;
mod imds;
mod leaks;
mod oidc;
mod remedies;
