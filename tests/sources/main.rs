//! Every source and every hand-off, through the real binary against loopback mocks.

#[path = "../support/mod.rs"]
mod support;

mod arc;
mod azd_dialect;
mod azd_source;
mod certificates;
mod clouds;
mod every_source;
mod faults;
mod hosts;
mod kube;
mod leaks;
mod oidc;
mod pass_through;
mod stand_in;
mod steps;
mod tenants;
