//! The variables that the user gives a container, and which of them would take its tools around the run.

use std::path::Path;

use super::call::Call;
use super::inside::ADDRESS;
use crate::config::base_url;
use crate::env::Env;
use crate::model::Failure;
use crate::os::{blocking, text};
use crate::plan::is_in_use;
use crate::vars::{self, Role};

pub(super) const FILE_LIMIT: u64 = 1024 * 1024;

/// Those in the options of `call`. `env` is the client's, from which a name with no value takes one.
pub(super) async fn in_options(call: &Call, env: &Env) -> Result<Env, Failure> {
    let mut entries = Vec::new();
    for file in call.values(&["env-file", "env-from-file"]) {
        #[allow(clippy::disallowed_methods, reason = "it runs in `blocking::run`")]
        let read = |file: &Path| {
            // The client could not read a pipe after us.
            if !file.metadata()?.is_file() {
                return Err(std::io::Error::other("it is no plain file"));
            }
            text::read(file, FILE_LIMIT)
        };
        let content = blocking::run(file.as_ref(), read).await?.map_err(|error| {
            Failure::usage(
                format!("cannot read {file}: {error}"),
                "name a file of variables that you can read",
            )
        })?;
        entries.extend(content.lines().map(|line| line.trim_start().to_owned()));
    }
    entries.extend(call.values(&["e", "env"]).map(String::from));
    // podman can make a secret a variable, which is named in one of the option's fields.
    let secrets = (call.values(&["secret"])).filter(|it| it.contains("type=env"));
    let fields = secrets.flat_map(|fields| fields.split([',', '=']));
    entries.extend(
        fields
            .filter(|it| leading_away().any(|name| name == *it))
            .map(|name| format!("{name}=hidden")),
    );

    let mut variables = Env::default();
    for entry in entries {
        match entry.split_once('=') {
            Some((name, value)) => variables.set(name, value),
            None => env
                .text(&entry)
                .into_iter()
                .for_each(|value| variables.set(&entry, value)),
        }
    }
    Ok(variables)
}

/// The names with which a tool can sign in by itself, or ask another endpoint.
fn leading_away() -> impl Iterator<Item = &'static str> {
    vars::bypasses().chain([vars::ARM_MSI_ENDPOINT, vars::AZD_AUTH_ENDPOINT])
}

/// Fails for a variable in `own`, which we cannot take away, that would outrank the run.
pub(super) fn check_follows_run(own: &Env) -> Result<(), Failure> {
    let relay = base_url(ADDRESS) + "/";
    let outranks = |name: &&str| {
        let is_harmless = *name == vars::IDENTITY_HEADER
            || (vars::has_role(name, Role::Bypass) && own.is_true(name))
            || own.text(name).is_some_and(|url| url.starts_with(&relay));
        is_in_use(own, name) && !is_harmless
    };
    leading_away()
        .find(outranks)
        .map_or(Ok(()), |name| Err(outranked_by(name)))
}

pub(super) fn outranked_by(name: &str) -> Failure {
    Failure::usage(
        format!(
            "with {name}, tools in the container would sign in by themselves, and not as this run"
        ),
        "create the container without that variable",
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_value_that_leads_away_from_the_run_is_refused() {
        for (name, value, is_served) in [
            (vars::ARM_CLIENT_SECRET, "own", false),
            (vars::AZCOPY_SPA_CLIENT_SECRET, "own", false),
            (vars::ARM_USE_OIDC, "true", false),
            (vars::IDENTITY_ENDPOINT, "http://127.0.0.1:9/token", false),
            (vars::ARM_MSI_ENDPOINT, "http://127.0.0.1:169250/", false),
            (
                vars::IDENTITY_ENDPOINT,
                "http://127.0.0.1:16925/lent/x",
                true,
            ),
            (vars::IDENTITY_HEADER, "azbroker", true),
            (vars::AZURE_CLIENT_SECRET, "", true),
            (vars::ARM_USE_OIDC, "false", true),
            (vars::ARM_USE_CLI, "true", true),
        ] {
            let outcome = check_follows_run(&Env::from_iter([(name, value)]));
            assert_eq!(outcome.is_ok(), is_served, "{name}={value}");
        }
    }
}
