//! The Azure Developer CLI's sign-in.

use std::io::ErrorKind;
use std::path::PathBuf;
use std::sync::Arc;

use async_trait::async_trait;
use serde_json::Value;

use super::tool::Tool;
use super::{Limits, Machine, Source, Verdict};
use crate::config::Settings;
use crate::os::stamp::Stamp;
use crate::os::text;
use crate::token::{Account, Ask, Code, Failure, Id, Kind, Principal, SourceName, Token};

const LOGIN: &str = "azd auth login";

struct Install {
    tool: Tool,
    auth_file: PathBuf,
    settings: Arc<Settings>,
}

struct Azd {
    install: Arc<Install>,
    stamp: Stamp,
    /// `Null` when signed out.
    user: Value,
    account: Account,
}

pub fn find(machine: &Machine) -> Result<Verdict, Failure> {
    let env = &machine.env;
    let folder = env
        .path("AZD_CONFIG_DIR")
        .or_else(|| Some(env.home()?.join(".azd")));
    let Some(folder) = folder.and_then(|folder| std::path::absolute(folder).ok()) else {
        return Ok(Verdict::absent("not signed in", &format!("run `{LOGIN}`")));
    };
    let tool = Tool::new("azd", LOGIN, env, None).with_folder("AZD_CONFIG_DIR", &folder);
    let install = Install {
        tool,
        auth_file: folder.join("auth.json"),
        settings: Arc::clone(&machine.settings),
    };
    let azd = Azd::open(Arc::new(install))?;
    if azd.user.is_null() {
        return Ok(Verdict::Absent(azd.install.tool.signed_out()));
    }
    azd.install.tool.program()?;
    Ok(Verdict::ready(azd))
}

impl Install {
    /// azd on a managed identity counts as signed out: we ask the host ourselves, with a bound.
    fn user(&self) -> Result<Value, Failure> {
        let parsed = text::read(&self.auth_file, 1024 * 1024)
            .and_then(|text| Ok(serde_json::from_str::<Value>(&text)?));
        match parsed {
            Ok(auth) => {
                let user = &auth["auth"]["account"]["currentUser"];
                Ok(if user["managedIdentity"] == true {
                    Value::Null
                } else {
                    user.clone()
                })
            }
            Err(error)
                if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) =>
            {
                Ok(Value::Null)
            }
            Err(error) => Err(Failure::source(
                format!("cannot read {}: {error}", self.auth_file.display()),
                format!("run `{LOGIN}` again"),
            )),
        }
    }
}

impl Azd {
    fn open(install: Arc<Install>) -> Result<Self, Failure> {
        let stamp = Stamp::of(&install.auth_file);
        let user = install.user()?;
        let id = |field: &str| user[field].as_str().and_then(Id::parse);
        let client_id = id("clientId");
        let account = Account {
            source: SourceName::Azd,
            kind: if client_id.is_some() {
                Kind::ServicePrincipal
            } else {
                Kind::Person
            },
            principal: Principal {
                tenant_id: install
                    .settings
                    .tenant_id
                    .clone()
                    .or_else(|| id("tenantId")),
                client_id,
                ..Principal::default()
            },
            subscription_id: install.settings.subscription_id.clone(),
        };
        Ok(Self {
            install,
            stamp,
            user,
            account,
        })
    }
}

#[async_trait]
impl Source for Azd {
    fn account(&self) -> &Account {
        &self.account
    }

    fn limits(&self) -> Limits {
        Limits::TOOL
    }

    async fn fetch(&self, ask: &Ask) -> Result<Token, Failure> {
        if self.install.user()?.is_null() {
            return Err(self.install.tool.signed_out());
        }
        let mut args = [
            "auth",
            "token",
            "--output",
            "json",
            "--no-prompt",
            "--scope",
        ]
        .map(String::from)
        .to_vec();
        args.push(ask.resource.scope());
        if let Some(tenant) = ask
            .tenant
            .as_ref()
            .or(self.install.settings.tenant_id.as_ref())
        {
            args.extend(["--tenant-id".into(), tenant.to_string()]);
        }
        let token = self.install.tool.token(args).await?;
        if self.install.user()? != self.user {
            return Err(Failure::new(
                Code::WrongIdentity,
                "azd has been signed in to another account since this run began",
                "sign in as before, or start the run again",
            ));
        }
        Ok(token)
    }

    fn successor(&self) -> Option<Arc<dyn Source>> {
        if Stamp::of(&self.install.auth_file) == self.stamp {
            return None;
        }
        Some(Arc::new(Self::open(Arc::clone(&self.install)).ok()?))
    }
}
