//! The Azure Developer CLI's sign-in.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use async_trait::async_trait;
use serde_json::Value;

use super::{Capabilities, Machine, SignInWatch, Source, Step, Verdict};
use crate::azcli::{AZD, AZD_SIGN_IN_FILE, Runner, azd_folder};
use crate::config::Settings;
use crate::model::{Account, Ask, Code, Failure, Id, Kind, Principal, Token};
use crate::os::{blocking, files, text};

pub(crate) const STEP: Step = Step {
    name: "azd",
    waits_for: "azd's files",
    is_real: true,
    find: |machine, _| Box::pin(find(machine)),
};

struct Install {
    runner: Runner,
    auth_file: PathBuf,
    settings: Arc<Settings>,
}

struct Azd {
    install: Arc<Install>,
    watch: SignInWatch,
    /// The user is `Null` when azd was signed out, or its file could not be read.
    user: Value,
    account: Account,
}

async fn find(machine: &Machine) -> Result<Verdict, Failure> {
    let env = &machine.env;
    let Some(folder) = azd_folder(env) else {
        return Ok(Verdict::Absent(AZD.signed_out()));
    };
    let install = Install {
        runner: Runner::isolated(AZD, &folder, env).await,
        auth_file: folder.join(AZD_SIGN_IN_FILE),
        settings: Arc::clone(&machine.settings),
    };
    if install.user().await?.is_null() {
        return Ok(Verdict::Absent(AZD.signed_out()));
    }
    install.runner.program().await?;
    Ok(Verdict::ready(Azd::open(Arc::new(install)).await))
}

impl Install {
    /// azd on a managed identity counts as signed out, because we ask the host ourselves.
    async fn user(&self) -> Result<Value, Failure> {
        let read = |path: &Path| -> io::Result<Value> {
            Ok(serde_json::from_str(&text::read(path, 1024 * 1024)?)?)
        };
        match blocking::run(&self.auth_file, read).await? {
            Ok(auth) => match &auth["auth"]["account"]["currentUser"] {
                user if user["managedIdentity"] == true => Ok(Value::Null),
                user => Ok(user.clone()),
            },
            Err(error) if files::is_missing(&error) => Ok(Value::Null),
            Err(error) => Err(Failure::upstream(
                format!("cannot read {}: {error}", self.auth_file.display()),
                format!("run `{}` again", AZD.login),
            )),
        }
    }
}

impl Azd {
    async fn open(install: Arc<Install>) -> Self {
        let mut watch = SignInWatch::start(vec![install.auth_file.clone()]).await;
        let user = install.user().await.unwrap_or_else(|_| {
            watch.forget_stamps();
            Value::Null
        });
        let id = |field: &str| user[field].as_str().and_then(Id::parse);
        let principal = Principal {
            tenant_id: install
                .settings
                .tenant_id
                .clone()
                .or_else(|| id("tenantId")),
            client_id: id("clientId"),
            ..Principal::default()
        };
        let kind = if principal.client_id.is_some() {
            Kind::ServicePrincipal
        } else {
            Kind::Person
        };
        let account = Account {
            subscription_id: install.settings.subscription_guid(),
            ..Account::new(STEP.name, kind, principal)
        };
        Self {
            install,
            watch,
            user,
            account,
        }
    }
}

#[async_trait]
impl Source for Azd {
    fn account(&self) -> &Account {
        &self.account
    }

    fn capabilities(&self) -> Capabilities {
        Capabilities::of_program(AZD.name)
    }

    async fn fetch(&self, ask: &Ask) -> Result<Token, Failure> {
        if self.install.user().await?.is_null() {
            return Err(AZD.signed_out());
        }
        let scope = ask.resource.scope();
        let mut args = vec![
            "auth",
            "token",
            "--output",
            "json",
            "--no-prompt",
            "--scope",
            &scope,
        ];
        if let Some(tenant) = ask
            .tenant
            .as_ref()
            .or(self.install.settings.tenant_id.as_ref())
        {
            args.extend(["--tenant-id", tenant.as_str()]);
        }
        let token = self.install.runner.token(&args).await?;
        if self.install.user().await? != self.user {
            return Err(Failure::new(
                Code::WrongIdentity,
                "azd has been signed in to another account since this run began",
                "sign in as before, or start the run again",
            ));
        }
        Ok(token)
    }

    async fn is_signed_in_as_before(&self) -> bool {
        self.install
            .user()
            .await
            .is_ok_and(|user| user == self.user)
    }

    fn watch(&self) -> Option<&SignInWatch> {
        Some(&self.watch)
    }

    async fn reopen(&self) -> Option<Arc<dyn Source>> {
        if self.user.is_null() && self.install.user().await.is_err() {
            return None;
        }
        Some(Arc::new(Self::open(Arc::clone(&self.install)).await))
    }
}
