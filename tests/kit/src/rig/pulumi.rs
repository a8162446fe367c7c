//! Stacks for the real Pulumi CLI, with Python programs on the real SDKs.
//!
//! The provider plugins are played by `tests/system/clients/programs/pulumi_provider.py`.
//!
//! ```ignore
//! let stack = Stack::with_a_resource_group(&runner, "use_msi=True");
//! runner.exec(&[], stack.pulumi(["up", "-yf"])).success();
//! assert_eq!(stack.stored_inputs("azure-native")["useMsi"], "true");
//! ```

use std::fs;
use std::path::PathBuf;

use super::{Machine, Words, tools, words};
use crate::*;

/// Gives a machine Pulumi's settings and the plugins.
pub(super) fn set_up(sandbox: &mut Sandbox, imds: &ManagedIdentity) {
    let python = tools::installed("python/bin/python");
    let plugin = tools::program("pulumi_provider.py");
    let script = |name: &str, body: String| {
        let path = sandbox.write(name, format!("#!/bin/sh\n{body}\n"));
        set_mode(&path, 0o755);
        path
    };
    for package in ["azure-native", "azuread"] {
        let body = format!("exec {python:?} {plugin:?} {package}");
        script(&format!("bin/pulumi-resource-{package}"), body);
    }
    script("bin/pulumi", format!(r#"exec {:?} "$@""#, tools::pulumi()));
    // Pulumi asks pip which plugins to download, and the environment has no pip.
    let body = format!(r#"[ "$1 $2" != "-m pip" ] && exec {python:?} "$@"; echo '[]'"#);
    let python = script("pulumi-python", body);
    // Pulumi ignores `HOME`, and would write to the account's real home.
    let home = sandbox.path("home/.pulumi");
    sandbox
        .set("MOCK_IMDS_URL", imds.url())
        .set("PULUMI_HOME", home)
        .set("PULUMI_PYTHON_CMD", python)
        .set("PULUMI_CONFIG_PASSPHRASE", "passphrase")
        .set("PULUMI_SKIP_UPDATE_CHECK", "true")
        .set("PULUMI_DISABLE_AUTOMATIC_PLUGIN_ACQUISITION", "true");
}

/// One stack of one project, in a folder of its own so that several machines can share it.
pub struct Stack {
    folder: tempfile::TempDir,
}

impl Stack {
    pub const PROJECT: &str = "app";
    pub const NAME: &str = "prod";
    /// The resource group that [`Self::with_a_resource_group`] declares.
    pub const GROUP: &str = "managed";

    /// A project that depends on `package`, with a local backend that holds no stack yet.
    pub fn project(package: &str, program: &str) -> Self {
        let stack = Self {
            folder: tempfile::tempdir().unwrap(),
        };
        fs::create_dir(stack.path()).unwrap();
        fs::create_dir(stack.backend()).unwrap();
        stack.use_backend(&format!("file://{}", stack.backend().display()));
        stack.write("requirements.txt", &format!("pulumi\npulumi-{package}\n"));
        stack.write("__main__.py", program);
        stack
    }

    /// A resource group, through an explicit azure-native provider with these Python arguments.
    #[track_caller]
    pub fn with_a_resource_group(machine: &Machine, arguments: &str) -> Self {
        Self::project("azure-native", &Self::resource_group_program(arguments)).init(machine)
    }

    /// An Entra group, through an explicit azuread provider with these Python arguments.
    #[track_caller]
    pub fn with_an_entra_group(machine: &Machine, arguments: &str) -> Self {
        let program = format!(
            r#"import pulumi
import pulumi_azuread as azuread

options = pulumi.ResourceOptions(provider=azuread.Provider("explicit", {arguments}))
azuread.Group("admins", display_name="Admins", security_enabled=True, opts=options)
"#
        );
        Self::project("azuread", &program).init(machine)
    }

    pub fn resource_group_program(arguments: &str) -> String {
        format!(
            r#"import os

import pulumi
import pulumi_azure_native as azure

options = pulumi.ResourceOptions(provider=azure.Provider("explicit", {arguments}))
azure.resources.ResourceGroup("{}", opts=options)
"#,
            Self::GROUP
        )
    }

    /// Creates the stack in the local backend.
    #[track_caller]
    pub fn init(self, machine: &Machine) -> Self {
        let init = self.pulumi(["stack", "init"]);
        machine.run_without_broker(init).success();
        self
    }

    /// Runs `pulumi config set`.
    #[track_caller]
    pub fn configure(&self, machine: &Machine, key: &str, value: &str) {
        let set = self.pulumi(["config", "set", key, value]);
        machine.run_without_broker(set).success();
    }

    pub fn use_backend(&self, url: &str) {
        let project = Self::PROJECT;
        let text = format!("name: {project}\nruntime: python\nbackend:\n  url: {url}\n");
        self.write("Pulumi.yaml", &text);
    }

    /// The project's folder.
    pub fn path(&self) -> PathBuf {
        self.folder.path().join(Self::PROJECT)
    }

    /// The local backend's folder.
    pub fn backend(&self) -> PathBuf {
        self.folder.path().join("backend")
    }

    pub fn write(&self, name: &str, text: &str) {
        fs::write(self.path().join(name), text).unwrap();
    }

    /// `pulumi -C PROJECT --stack NAME ARGS`.
    pub fn pulumi<const N: usize>(&self, args: [&str; N]) -> Words {
        let (program, folder) = (tools::pulumi(), self.path());
        let start = [&program, "-C", folder.to_str().unwrap()];
        words(start.into_iter().chain(args).chain(["--stack", Self::NAME]))
    }

    /// The local backend's state file.
    pub fn checkpoint(&self) -> PathBuf {
        let name = format!(".pulumi/stacks/{}/{}.json", Self::PROJECT, Self::NAME);
        self.backend().join(name)
    }

    /// The inputs that the last update stored for a package's provider.
    #[track_caller]
    pub fn stored_inputs(&self, package: &str) -> Value {
        let state: Value = serde_json::from_slice(&fs::read(self.checkpoint()).unwrap()).unwrap();
        let kind = format!("pulumi:providers:{package}");
        let resources = state["checkpoint"]["latest"]["resources"].as_array();
        let provider = resources.unwrap().iter().find(|it| it["type"] == kind);
        provider.expect("a stored provider")["inputs"].clone()
    }

    pub fn is_locked(&self) -> bool {
        let (project, name) = (Self::PROJECT, Self::NAME);
        let locks = format!(".pulumi/locks/organization/{project}/{name}");
        fs::read_dir(self.backend().join(locks)).is_ok_and(|mut locks| locks.next().is_some())
    }
}
