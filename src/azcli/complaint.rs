//! Turns what a failed `az` or `azd` printed into a typed failure. They offer nothing but text.

use super::SignInProgram;
use crate::model::{Code, Failure, Secret, without_secrets};
use crate::os::supervised::Output;
use crate::upstream::{entra_errors, token_reply};

/// This is how Python and Go word a failure of the network or of Entra's servers.
const TRANSIENT_SIGNS: &[&str] = &[
    "HTTP Error: 5",
    "HTTP Error: 429",
    "Max retries exceeded",
    "ConnectionError",
    "Connection aborted",
    "status code was 5",
    "status code was 429",
    "RESPONSE 5",
    "RESPONSE 429",
    "dial tcp",
    "connection reset",
    "i/o timeout",
];

/// `secrets` are masked, should the program have printed one.
pub fn explain(cli: SignInProgram, output: &Output, secrets: &[Secret]) -> Failure {
    let SignInProgram { name, login, .. } = cli;
    if output.killed {
        return Failure::upstream(format!("{name} was ended by a signal"), "try again").transient();
    }
    let said = without_secrets(&error_lines(output), &Vec::from_iter(secrets));
    // Entra's code is checked first, because az suggests a new login whatever the cause.
    if let Some(failure) = entra_errors::explain(&said, login) {
        return failure;
    }
    if TRANSIENT_SIGNS
        .iter()
        .any(|sign| output.stderr.contains(sign))
        && !output.stderr.contains("CERTIFICATE_VERIFY")
    {
        return Failure::upstream(
            format!("{name} could not reach Entra: {said}"),
            "check the network, then try again",
        )
        .transient();
    }
    if said.contains(login) {
        return Failure::new(
            Code::NoCredential,
            format!("{name} said: {said}"),
            format!("run `{login}`"),
        );
    }
    Failure::upstream(
        format!("{name} failed: {said}"),
        format!("run {name} by hand to see more, or `{login}` again"),
    )
}

/// The error itself, without the warnings and the traceback around it.
fn error_lines(output: &Output) -> String {
    let stdout = String::from_utf8_lossy(&output.stdout);
    let messages = output
        .stderr
        .lines()
        .chain(stdout.lines())
        .filter(|line| line.starts_with('{'));
    let from_azd = messages.filter_map(|line| {
        Some(
            token_reply::json(line.as_bytes())["data"]["message"]
                .as_str()?
                .to_owned(),
        )
    });
    let from_az = output
        .stderr
        .lines()
        .filter_map(|line| line.strip_prefix("ERROR: "))
        .map(str::to_owned);
    let errors: Vec<String> = from_azd
        .chain(from_az)
        .filter(|line| !line.contains("Here is the traceback"))
        .collect();
    match (errors.is_empty(), output.stderr.trim()) {
        (false, _) => errors.join(" "),
        (true, "") => "it printed no reason".into(),
        (true, stderr) => stderr.into(),
    }
}
