//! Real providers on the default route get what they get with no broker, or an error whose fix works.

mod kinds;
mod matrix;
mod pulumi;

use kit::rig::*;
use kit::*;

/// A job that signs in as `Identity::app` by OIDC.
pub fn oidc_job(cloud: &Cloud, issuer: &Issuer) -> Machine {
    let mut job = Machine::bare(cloud, Identity::app());
    job.sandbox
        .attach(issuer)
        .name_client(&job.identity)
        .set("ARM_USE_OIDC", "true");
    job
}

/// The command as a script would start it, where `exec` cannot see what it is.
fn behind_a_shell(command: Words) -> Words {
    [words(["/bin/sh", "-c", r#""$@"; exit"#, "sh"]), command].concat()
}
