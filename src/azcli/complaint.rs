//! Turns what a failed `az` or `azd` printed into a typed failure. They offer nothing but text.

use serde_json::Value;

use super::{LoginAdvice, SignInProgram};
use crate::model::{Code, Failure, Secret, without_secrets};
use crate::os::supervised::Output;
use crate::upstream::{entra_errors, token_reply};

/// A longer command would be cut off in the message.
const ARGUMENTS_LIMIT: usize = 600;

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
pub(crate) fn explain(
    cli: SignInProgram,
    output: &Output,
    secrets: &[Secret],
    advice: &LoginAdvice,
) -> Failure {
    let name = cli.name;
    let login = advice.command(cli, suggested_arguments(cli, output, secrets).as_deref());
    if output.killed {
        return Failure::upstream(format!("{name} was ended by a signal"), "try again").transient();
    }
    let said = without_secrets(&error_lines(output), &Vec::from_iter(secrets));
    // Entra's code is checked first, because az suggests a new login whatever the cause.
    if let Some(failure) = entra_errors::explain(&said, Some(&login)) {
        return failure;
    }
    if output.stderr.contains("Status_InteractionRequired") {
        return Failure::new(
            Code::NoCredential,
            format!("Windows' sign-in broker needs you to sign in again ({said})"),
            format!("run `{login}`"),
        );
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
    let suggestion = suggestions(output).next();
    if said.contains(cli.login)
        || suggestion
            .as_ref()
            .is_some_and(|text| text.contains(cli.login))
    {
        return Failure::new(
            Code::NoCredential,
            format!("{name} said: {said}"),
            format!("run `{login}`"),
        );
    }
    Failure::upstream(
        format!("{name} failed: {said}"),
        suggestion.map_or_else(
            || format!("run {name} by hand to see more, or `{login}` again"),
            |text| without_secrets(&text, &Vec::from_iter(secrets)),
        ),
    )
}

/// The tenant and scope in the sign-in command that the program printed. They came from outside
/// and will be pasted, so only words that mean nothing to a shell are taken.
fn suggested_arguments(cli: SignInProgram, output: &Output, secrets: &[Secret]) -> Option<String> {
    let suggestions = Vec::from_iter(suggestions(output));
    let is_plain = |word: &&str| {
        word.bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || b"-_.:/=+".contains(&byte))
            && !secrets.iter().any(|secret| word.contains(secret.expose()))
            && !(word.contains("eyJ") && word.contains('.'))
    };
    let arguments = |line: &str| {
        let rest = line.split_once(cli.login)?.1.split(['`', '\'']).next()?;
        let words = Vec::from_iter(rest.split_whitespace().map(|word| word.trim_matches('"')));
        let is_usable = words.first()?.starts_with("--")
            && rest.len() <= ARGUMENTS_LIMIT
            && words.iter().all(is_plain);
        is_usable.then(|| words.join(" "))
    };
    let mut lines = suggestions
        .iter()
        .map(String::as_str)
        .chain(output.stderr.lines());
    lines.find_map(arguments)
}

fn suggestions(output: &Output) -> impl Iterator<Item = String> {
    json_lines(output).filter_map(|line| Some(line["suggestion"].as_str()?.to_owned()))
}

/// azd reports in JSON, on either stream.
fn json_lines(output: &Output) -> impl Iterator<Item = Value> {
    let lines =
        [output.stderr.as_bytes(), &output.stdout].map(|text| text.split(|byte| *byte == b'\n'));
    lines
        .into_iter()
        .flatten()
        .filter(|line| line.starts_with(b"{"))
        .map(token_reply::json)
}

/// Whether the run failed with an error that the program itself would not have worded so.
pub(crate) fn is_from_launcher(output: &Output) -> bool {
    let is_programs_own = output.stderr.lines().any(|line| line.starts_with("ERROR"))
        || json_lines(output).next().is_some();
    !(output.success || output.killed || is_programs_own)
}

pub(crate) fn has_missed_its_cache(output: &Output) -> bool {
    let signs = [
        "does not exist in MSAL token cache",
        "Could not retrieve credential from local cache",
    ];
    !output.success && signs.iter().any(|sign| output.stderr.contains(sign))
}

/// Whether `az` failed as it would in a folder that nobody has signed in to, or did not start at all.
pub(crate) fn may_have_missed_its_folder(output: &Output) -> bool {
    let has_no_account = !output.success && output.stderr.contains("to setup account");
    has_no_account || has_missed_its_cache(output) || is_from_launcher(output)
}

/// The error itself, without the warnings and the traceback around it.
fn error_lines(output: &Output) -> String {
    let from_azd = json_lines(output).flat_map(|line| {
        ["/data/message", "/message", "/error"]
            .into_iter()
            .filter_map(move |field| Some(line.pointer(field)?.as_str()?.to_owned()))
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
