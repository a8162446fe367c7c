//! The program that an `exec` is about to run, and the ids that stand only there.

use std::collections::BTreeSet;

use super::Context;
use crate::config::{Flags, setting};
use crate::env::Env;
use crate::model::{Failure, Id};
use crate::os::blocking;
use crate::source::is_arm_unnamed;
use crate::state::{Command, Given, Program, SignIn};
use crate::vars;

/// Files that do not answer are an error, so slowness never changes what is found.
pub(super) fn read(command: &Command, env: &Env) -> Result<Program, Failure> {
    let (subject, command, env) = (
        format!("the program of {}", command.name),
        command.clone(),
        env.clone(),
    );
    Ok(blocking::wait(subject.as_ref(), move |_| {
        Program::of(&command, &env)
    })?)
}

/// A credential is useless without its ids, and people often keep those in the program. They are
/// taken from there only if all of it agrees on them.
pub(super) fn flags_with_ids(context: &Context, program: &Program) -> Flags {
    let (mut flags, settings) = (context.flags.clone(), &context.settings);
    let own = &context.own;
    let issuers = [
        vars::ACTIONS_ID_TOKEN_REQUEST_URL,
        vars::SYSTEM_OIDCREQUESTURI,
        vars::ARM_OIDC_REQUEST_URL,
    ];
    let has_credential = own.first(vars::of_applications()).is_some()
        || (own.first(issuers).is_some() && own.is_true(vars::ARM_USE_OIDC));
    if !has_credential || own.has(vars::AZURESUBSCRIPTION_CLIENT_ID) || program.unread.is_some() {
        return flags;
    }
    // With ARM_CLIENT_SECRET and no ARM_CLIENT_ID beside a whole application in AZURE_*, the
    // settings hold that application's ids, which are not the secret's.
    let is_missing = |id: &Option<Id>, name| {
        id.is_none()
            || (is_arm_unnamed(own) && own.text(name).and_then(|text| Id::parse(&text)) == *id)
    };
    if is_missing(&settings.client_id, vars::AZURE_CLIENT_ID) {
        let has_unnamed = program
            .blocks
            .iter()
            .any(|block| block.client == Given::Unset && block.kind != SignIn::BACKEND);
        match only_id(program, |block| &block.client) {
            Some(client) if !has_unnamed => flags.values.insert(setting::client_id.name, client),
            _ => return flags,
        };
    }
    if is_missing(&settings.tenant_id, vars::AZURE_TENANT_ID)
        && !own.has(vars::ARM_TENANT_ID)
        && let Some(tenant) = only_id(program, |block| &block.tenant)
    {
        flags.values.insert(setting::tenant_id.name, tenant);
    }
    flags
}

/// The id that every block which sets this gives outright.
fn only_id(program: &Program, setting: fn(&SignIn) -> &Given) -> Option<String> {
    let given = program
        .blocks
        .iter()
        .map(setting)
        .filter(|given| **given != Given::Unset);
    match Vec::from_iter(BTreeSet::from_iter(given.map(Given::literal)))[..] {
        [Some(only)] => Id::parse(only).map(|id| id.to_string()),
        _ => None,
    }
}
