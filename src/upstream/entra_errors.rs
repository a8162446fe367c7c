//! Entra's common error codes, in plain words.

use crate::model::{Failure, Reason};

/// Each row has the codes, what they mean and the fix. `{login}` stands for the command that signs in,
/// and `{try_login}` for the advice to try that first, where a person is signed in.
#[rustfmt::skip]
const CODES: &[(&[u32], &str, &str)] = &[
    (&[7000215], "the client secret is wrong", "use the secret's value, not its id"),
    (&[7000222], "the client secret has expired", "create a new secret for the application"),
    (&[7000218], "no credential was sent", "check the credential's variables"),
    (&[700016], "the tenant has no such application", "check the client id and the tenant, and that the application has consent there"),
    (&[7000229], "the application has no service principal in this tenant", "have an administrator of the tenant consent to it"),
    (&[7000112], "the application is disabled", "enable it in Entra"),
    (&[90002, 900023], "the tenant is unknown", "check the tenant id and the cloud"),
    (&[90038, 900382, 900432], "the tenant is in another cloud", "set cloud (ARM_ENVIRONMENT) or authority"),
    (&[700027], "the application does not have this certificate", "upload the certificate to the application"),
    (&[700024], "the assertion has expired or is not yet valid", "use a source that can fetch a fresh one, and check the clock"),
    (&[70021, 700213, 7002138], "no federated credential matches the assertion's subject", "add one to the application with exactly this subject; a new one takes minutes to work"),
    (&[700211], "no federated credential matches the assertion's issuer", "compare the issuer exactly, final slash included"),
    (&[700212], "no federated credential matches the assertion's audience", "check cloud and oidc_audience"),
    (&[70025], "the application has no federated credentials", "add one for this workload"),
    (&[90061], "Entra cannot reach the assertion's issuer", "publish the issuer's discovery document and keys"),
    (&[500011, 50001], "the tenant does not know this resource", "check the resource's spelling and the cloud"),
    (&[70011, 1002012], "the scope is not valid", "check the resource's spelling"),
    (&[530032, 53003], "a Conditional Access policy blocks the sign-in", "{try_login}ask an administrator of the tenant"),
    (&[50076, 50078, 50079], "multi-factor authentication (MFA) is needed", "run `{login}` and complete it"),
    (&[700082, 70043, 50173], "the sign-in has expired or was revoked", "run `{login}`"),
];
const TRANSIENT: &[u32] = &[90055, 90024, 90033];
const ASSERTION_OUT_OF_DATE: u32 = 700024;
const WRONG_SECRET: u32 = 7000215;

/// The failure for `said`, if it holds an AADSTS code. `said` must be free of secrets.
/// `login` signs in anew, for a source that has such a command.
pub(crate) fn explain(said: &str, login: Option<&str>) -> Option<Failure> {
    let start = said.find("AADSTS")?;
    let reason = said[start..].split(" Trace ID").next()?;
    let digits = reason["AADSTS".len()..]
        .split(|c: char| !c.is_ascii_digit())
        .next()?;
    let code: u32 = digits.parse().ok()?;
    let try_login = login
        .map(|login| format!("run `{login}`; if that does not help, "))
        .unwrap_or_default();
    let failure = match CODES.iter().find(|(codes, ..)| codes.contains(&code)) {
        Some((_, meaning, fix)) => Failure::upstream(
            format!("{meaning} ({reason})"),
            fix.replace("{try_login}", &try_login)
                .replace("{login}", login.unwrap_or("az login")),
        ),
        None => Failure::upstream(
            format!("Entra refused: {reason}"),
            format!("{try_login}look up AADSTS{code} in Entra's list of error codes"),
        ),
    };
    Some(match code {
        ASSERTION_OUT_OF_DATE => failure.because(Reason::ClockSuspect),
        WRONG_SECRET => failure.because(Reason::WrongSecret),
        _ if TRANSIENT.contains(&code) => failure.transient(),
        _ => failure,
    })
}
