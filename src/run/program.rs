//! Works out from a command line which program it will run, and looks at that for a bounded time.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::Context;
use crate::config::{Flags, setting};
use crate::env::Env;
use crate::handoff::value_of;
use crate::model::Id;
use crate::os::files;
use crate::source::is_arm_unnamed;
use crate::state::{self, Hints, Program, Tool};
use crate::vars::{self, Role};

/// The longest that the look may delay a run.
const EXTRA_WAIT: Duration = Duration::from_millis(40);
/// While the broker is still signing in, the look goes on for this long at most.
const TIME_LIMIT: Duration = Duration::from_secs(2);

pub(crate) struct Look {
    found: Arc<Mutex<Program>>,
    /// This closes when the look has ended.
    ended: mpsc::Receiver<()>,
}

impl Look {
    pub(crate) fn start(command: &[OsString], env: &Env) -> Self {
        let words: Vec<String> = command
            .iter()
            .map(|word| word.to_string_lossy().into_owned())
            .collect();
        let (folder, mut hints) = read_command(&words);
        hints.pulumi_home = env
            .path(vars::PULUMI_HOME)
            .or_else(|| Some(env.home()?.join(".pulumi")));
        let databricks_profiles = env.home().map(|home| home.join(".databrickscfg"));
        let is_databricks =
            env.first(vars::with_role(Role::Databricks)).is_some() || is_run(&words, "databricks");
        let known = Program {
            databricks: is_databricks,
            ..Program::default()
        };
        hints.kubeconfigs = match env.os(vars::KUBECONFIG) {
            Some(list) => std::env::split_paths(list).collect(),
            None => Vec::from_iter(env.home().map(|home| home.join(".kube/config"))),
        };
        let for_terraform = [vars::TF_CLI_ARGS, vars::TF_CLI_ARGS_INIT].map(|name| env.text(name));
        hints.words = words
            .into_iter()
            .chain(for_terraform.into_iter().flatten())
            .collect();
        let (found, (sender, ended)) = (Arc::new(Mutex::new(known)), mpsc::channel());
        let shared = Arc::clone(&found);
        // If the thread cannot start, the look counts as incomplete.
        drop(std::thread::Builder::new().spawn(move || {
            if databricks_profiles.is_some_and(|file| files::exists(&file)) {
                shared.lock().databricks = true;
            }
            state::look(&folder, &hints, Instant::now() + TIME_LIMIT, &shared);
            drop(sender);
        }));
        Self { found, ended }
    }

    /// Gives the look its whole time, for a run that cannot start without what it finds.
    pub(crate) fn wait(&self) -> Program {
        let _ = self.ended.recv_timeout(TIME_LIMIT);
        self.found.lock().clone()
    }

    /// Returns all that has been read by now.
    pub(crate) fn finish(self) -> Program {
        let _ = self.ended.recv_timeout(EXTRA_WAIT);
        self.found.lock().clone()
    }
}

/// A credential is useless without its ids, and people often keep those in the program. They are
/// taken from there only if all of it agrees on them.
pub(crate) fn flags_with_ids(context: &Context, look: &Look) -> Flags {
    let (mut flags, settings, own) = (
        context.flags.clone(),
        &context.settings,
        context.env.users_own(),
    );
    let has_issuer = own
        .first([
            vars::ACTIONS_ID_TOKEN_REQUEST_URL,
            vars::SYSTEM_OIDCREQUESTURI,
            vars::ARM_OIDC_REQUEST_URL,
        ])
        .is_some();
    let has_credential = own.first(vars::of_applications()).is_some()
        || (has_issuer && own.is_true(vars::ARM_USE_OIDC));
    // Beside such a credential, the ids in the settings are the other application's.
    let is_others = |id: &Option<Id>, name| {
        id.is_none()
            || (is_arm_unnamed(&own) && own.text(name).and_then(|text| Id::parse(&text)) == *id)
    };
    let lacks_client = is_others(&settings.client_id, vars::AZURE_CLIENT_ID);
    let lacks_tenant =
        is_others(&settings.tenant_id, vars::AZURE_TENANT_ID) && !own.has(vars::ARM_TENANT_ID);
    if !has_credential
        || !(lacks_client || lacks_tenant)
        || own.has(vars::AZURESUBSCRIPTION_CLIENT_ID)
    {
        return flags;
    }
    let program = look.wait();
    let only = |named: &BTreeSet<String>| {
        named
            .first()
            .filter(|id| named.len() == 1 && program.is_complete && Id::parse(id).is_some())
            .cloned()
    };
    if lacks_client {
        match only(&program.clients).filter(|_| !program.computed_client && !program.unnamed_client)
        {
            Some(client) => flags.values.insert(setting::client_id.name, client),
            None => return flags,
        };
    }
    if let Some(tenant) =
        only(&program.tenants).filter(|_| lacks_tenant && !program.computed_tenant)
    {
        flags.values.insert(setting::tenant_id.name, tenant);
    }
    flags
}

/// Whether the command runs `program`, perhaps after a wrapper.
pub(crate) fn is_run(words: &[impl AsRef<OsStr>], program: &str) -> bool {
    words.iter().any(|word| {
        Path::new(word)
            .file_stem()
            .is_some_and(|name| name == program)
    })
}

/// The tool may come after a wrapper such as `env` or `time`.
fn read_command(words: &[String]) -> (PathBuf, Hints) {
    let tool_of = |word: &String| match Path::new(word).file_stem()?.to_str()? {
        "terraform" | "tofu" => Some(Tool::Terraform),
        "terragrunt" => Some(Tool::Terragrunt),
        "pulumi" => Some(Tool::Pulumi),
        _ => None,
    };
    // `make terraform` names a target, which may run anything.
    let is_runner = words.first().is_some_and(|first| {
        Path::new(first)
            .file_stem()
            .is_some_and(|name| name == "make")
    });
    let found = words
        .iter()
        .enumerate()
        .find_map(|(index, word)| Some((index, tool_of(word)?)));
    let (start, tool) = found.filter(|_| !is_runner).unwrap_or((0, Tool::Unknown));
    let value = |names: &[&str]| value_of(&words[start..], names).map(str::to_owned);
    let folder = value(match tool {
        Tool::Terraform => &["-chdir"],
        Tool::Terragrunt => &["--working-dir", "--terragrunt-working-dir"],
        Tool::Pulumi => &["-C", "--cwd"],
        Tool::Unknown => &["-C", "--directory"],
    });
    let stack = (tool == Tool::Pulumi)
        .then(|| value(&["-s", "--stack"]))
        .flatten();
    (
        folder.unwrap_or(".".into()).into(),
        Hints {
            tool,
            stack,
            ..Hints::default()
        },
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_tool_its_folder_and_its_stack_are_read_from_the_command() {
        for (line, tool, folder, stack) in [
            (
                "terraform -chdir=infra plan",
                Tool::Terraform,
                "infra",
                None,
            ),
            ("env -C x A=b /opt/tofu plan", Tool::Terraform, ".", None),
            (
                "terragrunt plan --working-dir prod",
                Tool::Terragrunt,
                "prod",
                None,
            ),
            (
                "pulumi -C app up --stack=org/dev",
                Tool::Pulumi,
                "app",
                Some("org/dev"),
            ),
            ("make -C infra -s terraform", Tool::Unknown, "infra", None),
            ("python deploy.py", Tool::Unknown, ".", None),
        ] {
            let (found, hints) = read_command(&Vec::from_iter(line.split(' ').map(String::from)));
            assert_eq!(
                (hints.tool, found.to_str().unwrap(), hints.stack.as_deref()),
                (tool, folder, stack),
                "{line}"
            );
        }
    }
}
