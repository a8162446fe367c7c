//! What can be said of each profile without starting `az`.

use serde::Serialize;

use crate::azcli::AzFolder;
use crate::config::{Settings, SettingsFile};
use crate::env::Env;
use crate::model::{ProfileName, one_line};
use crate::source::{self, LastResult};

/// The serialized names are the contract of `profiles --json`.
#[derive(Default, Serialize)]
pub(crate) struct Summary {
    pub name: String,
    pub principal: Option<String>,
    pub tenant_id: Option<String>,
    pub tenant_name: Option<String>,
    pub subscription_id: Option<String>,
    pub subscription_name: Option<String>,
    /// Only a profile with an `az` folder has a sign-in.
    pub signed_in: Option<bool>,
    pub problem: Option<String>,
    #[serde(skip)]
    pub login_command: Option<String>,
    #[serde(skip)]
    pub last_result: Option<LastResult>,
}

impl Summary {
    /// `names` are as the file has them.
    pub(crate) async fn of_all(names: &[String], file: &SettingsFile, env: &Env) -> Vec<Self> {
        let (mut all, sources) = (Vec::new(), source::names());
        for name in names {
            let settings = ProfileName::parse(name).and_then(|name| {
                Settings::of_profile(&name, file, env, &sources).map_err(|it| it.to_string())
            });
            let summary = match settings {
                Ok(settings) => Self::of(&settings, env).await,
                Err(problem) => Self {
                    problem: Some(problem),
                    ..Self::default()
                },
            };
            let name = one_line(name, 64);
            all.push(Self { name, ..summary });
        }
        all
    }

    async fn of(settings: &Settings, env: &Env) -> Self {
        let client = settings.client_id.as_ref().map(ToString::to_string);
        let mut summary = Self {
            principal: settings.account.clone().or(client),
            tenant_id: settings.tenant_id.as_ref().map(ToString::to_string),
            subscription_id: (settings.subscription_id.as_ref()).map(|it| it.as_str().into()),
            login_command: settings.login_command(),
            last_result: LastResult::read(settings, env).await,
            ..Self::default()
        };
        let Some(folder) = settings.az_config_dir.clone() else {
            return summary;
        };
        let profile = AzFolder::at(folder).profile().await.unwrap_or_default();
        summary.signed_in = Some(match &settings.account {
            Some(account) => profile.has_account(account),
            None => !profile.accounts.is_empty(),
        });
        match profile.sign_in(settings) {
            Ok(Some(chosen)) => {
                summary.tenant_name = profile.tenant_name(&chosen.tenant);
                summary.subscription_name = chosen.subscription.map(|it| it.name);
            }
            Err(failure) if summary.signed_in == Some(true) => {
                summary.problem = Some(failure.with_fix());
            }
            _ => {}
        }
        summary
    }
}
