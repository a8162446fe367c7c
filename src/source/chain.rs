//! The order of the sources, and the choice among them.

use std::path::PathBuf;
use std::sync::Arc;

use async_trait::async_trait;
use futures_util::future::BoxFuture;
use parking_lot::Mutex;

use super::families::{self, OtherFamily};
use super::{
    Choice, LastResult, MANAGED_IDENTITY, SharedCache, SourceFinder, Verdict, arm, azd, azure_cli,
    client_certificate, client_secret, emulator, managed, oidc,
};
use crate::azcli::{self, AZ, Profile, SignIn};
use crate::config::{Setting, Settings, setting};
use crate::env::Env;
use crate::model::{
    Account, Code, Failure, Id, Kind, OtherClients, Principal, Reason, Secret, SourceName,
    Subscription,
};
use crate::upstream::http::Http;
use crate::vars::{self, CredentialKind};

/// The first source that is present wins. A name in `source` means the first step with that name.
const ORDER: &[Step] = &[
    client_certificate::STEP,
    client_secret::STEP,
    oidc::STEP,
    managed::IF_ASKED_FOR,
    azure_cli::STEP,
    azd::STEP,
    managed::AS_LAST_RESORT,
    azure_cli::BY_ASKING,
    emulator::STEP,
];

type Found<'a> = BoxFuture<'a, Result<Verdict, Failure>>;

/// One place in the order of choice.
#[derive(Clone, Copy)]
pub(crate) struct Step {
    pub name: &'static str,
    /// What `find` may have to wait for.
    pub waits_for: &'static str,
    /// A source whose tokens Azure does not accept is used only when it is named.
    pub is_real: bool,
    /// The flag says whether the source was asked for by name.
    pub find: fn(&Machine, bool) -> Found<'_>,
}

/// A step of the choice on this machine.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Probe {
    index: usize,
    is_named: bool,
}

impl Probe {
    fn named(name: &str) -> Option<Self> {
        let index = ORDER.iter().position(|step| step.name == name)?;
        Some(Self {
            index,
            is_named: true,
        })
    }

    pub(crate) fn step(self) -> Step {
        ORDER[self.index]
    }
}

/// The names that `source` may list.
pub(crate) fn names() -> Vec<&'static str> {
    let is_first = |(index, step): &(usize, &Step)| {
        Probe::named(step.name).is_some_and(|first| first.index == *index)
    };
    ORDER
        .iter()
        .enumerate()
        .filter(is_first)
        .map(|(_, step)| step.name)
        .collect()
}

/// The names that `auto` tries.
pub(crate) fn real_names() -> impl Iterator<Item = &'static str> {
    names()
        .into_iter()
        .filter(|name| Probe::named(name).is_some_and(|probe| probe.step().is_real))
}

/// A setting that describes a sign-in names its source too, so that no other is taken in its place.
fn implied_steps(settings: &Settings) -> Vec<Step> {
    let described = [
        (
            settings.client_certificate_file.is_some(),
            client_certificate::STEP,
        ),
        (settings.client_secret_file.is_some(), client_secret::STEP),
        (settings.assertion_settings().next().is_some(), oidc::STEP),
        (
            settings.account.is_some() || settings.az_config_dir.is_some(),
            azure_cli::STEP,
        ),
    ];
    match described
        .into_iter()
        .find(|(is_described, _)| *is_described)
    {
        Some((_, step)) => vec![step],
        None if settings.profile.is_some() && settings.client_id.is_some() => {
            vec![oidc::STEP, managed::IF_ASKED_FOR]
        }
        None => Vec::new(),
    }
}

/// The setting or variable with which the choice would sign in as an application. `env` is the user's own.
pub(crate) fn given_credential(settings: &Settings, env: &Env) -> Option<&'static str> {
    use CredentialKind::{Assertion, Certificate, ClientSecret, OidcRequest, OidcSwitch};
    let file = |setting: &Setting, path: &Option<PathBuf>| path.is_some().then_some(setting.name);
    let held = |kind| env.first(vars::holding(kind));
    let certificate = file(
        setting::client_certificate_file,
        &settings.client_certificate_file,
    );
    let secret = file(setting::client_secret_file, &settings.client_secret_file);
    let mut assertion = (settings.assertion_settings().next())
        .map(|setting| setting.name)
        .or(held(Assertion))
        .or(held(OidcRequest));
    // A team's env file often holds CI's switches, which mean nothing where no service issues assertions.
    let issuers = [
        vars::ACTIONS_ID_TOKEN_REQUEST_URL,
        vars::SYSTEM_OIDCREQUESTURI,
    ];
    if env.first(issuers).is_some() {
        assertion = assertion.or(vars::holding(OidcSwitch).find(|name| env.is_true(name)));
    }
    let implied = implied_steps(settings);
    let is_tried = |step: &Step| match &settings.source[..] {
        [] => implied.is_empty() || implied.iter().any(|it| it.name == step.name),
        named => named.iter().any(|name| name.as_str() == step.name),
    };
    [
        (client_certificate::STEP, certificate.or(held(Certificate))),
        (client_secret::STEP, secret.or(held(ClientSecret))),
        (oidc::STEP, assertion),
    ]
    .into_iter()
    .filter(|(step, _)| is_tried(step))
    .find_map(|(_, credential)| credential)
}

/// The settings, variables and network that sources are found with.
pub(crate) struct Machine {
    pub(super) settings: Arc<Settings>,
    /// The user's own variables, with none of a broker's exports and no other application's credential.
    pub(super) env: Env,
    whole_env: Env,
    pub http: Arc<Http>,
    pub cache: Option<Arc<dyn SharedCache>>,
    waiting_for: Mutex<&'static str>,
}

impl Machine {
    pub(crate) fn new(mut settings: Arc<Settings>, env: &Env) -> Self {
        let mut env = env.users_own();
        if let Some(folder) = &settings.az_config_dir {
            env.set(vars::AZURE_CONFIG_DIR, folder);
        }
        let implied = implied_steps(&settings);
        if settings.source.is_empty() && !implied.is_empty() {
            Arc::make_mut(&mut settings).source = implied
                .iter()
                .map(|step| SourceName::new(step.name))
                .collect();
        }
        Self {
            http: Arc::new(Http::new(&env)),
            env: families::without_others_credentials(&env, &settings),
            whole_env: env,
            cache: None,
            settings,
            waiting_for: Mutex::new(ORDER[0].waits_for),
        }
    }

    pub(crate) fn probes(&self) -> Vec<Probe> {
        if self.settings.source.is_empty() {
            let all = (0..ORDER.len()).map(|index| Probe {
                index,
                is_named: false,
            });
            return all.filter(|probe| probe.step().is_real).collect();
        }
        let named = self.settings.source.iter();
        named
            .filter_map(|name| Probe::named(name.as_str()))
            .collect()
    }

    pub(crate) fn probe(&self, probe: Probe) -> Found<'_> {
        *self.waiting_for.lock() = probe.step().waits_for;
        (probe.step().find)(self, probe.is_named)
    }

    /// Makes the choice from the verdicts that `verdict_of` gives, and says which probe decided it.
    pub(crate) async fn choose_by<'a>(
        &self,
        verdict_of: impl Fn(Probe) -> Found<'a>,
    ) -> Result<(Probe, Choice), Failure> {
        let mut absent: Vec<(&str, Failure)> = Vec::new();
        for probe in self.probes() {
            let name = probe.step().name;
            match verdict_of(probe)
                .await
                .map_err(|failure| failure.within(name))?
            {
                Verdict::Ready(choice) => return Ok((probe, choice)),
                Verdict::Absent(why) => {
                    tracing::debug!(source = name, "{name} is absent: {why}");
                    absent.retain(|(earlier, _)| *earlier != name);
                    absent.push((name, why));
                }
                Verdict::HandOver { to, why } => {
                    let next = Probe::named(to).expect("a name from the list");
                    return match verdict_of(next).await {
                        Ok(Verdict::Ready(choice)) => Ok((next, choice)),
                        Ok(Verdict::Absent(failure) | Verdict::HandOver { why: failure, .. })
                        | Err(failure) => Err(failure.within(why).within(name)),
                    };
                }
            }
        }
        Err(self.nothing_found(&absent).await)
    }

    /// The host's user-assigned identity `client`, whose tokens are assertions for an application.
    pub(super) fn for_host_identity(&self, client: &Id) -> Self {
        let settings = Settings {
            source: vec![SourceName::new(MANAGED_IDENTITY)],
            client_id: Some(client.clone()),
            client_id_aliases: Vec::new(),
            // The application's tenant need not be the host's.
            tenant_id: None,
            allow_resources: vec![self.settings.oidc_audience.clone()],
            ..Settings::clone(&self.settings)
        };
        Self::new(Arc::new(settings), &self.whole_env)
    }

    /// Who `az` is signed in as, for the sources that take hints from it. A broken `az` is reported
    /// at its own step, but a stalled one stops the choice here, because its hint could have mattered.
    pub(super) async fn az_sign_in(&self) -> Result<Option<SignIn>, Failure> {
        match Profile::of(&self.env)
            .await
            .and_then(|profile| profile.sign_in(&self.settings))
        {
            Err(failure) if failure.reason == Reason::Stalled => Err(failure),
            outcome => Ok(outcome.ok().flatten()),
        }
    }

    async fn nothing_found(&self, absent: &[(&str, Failure)]) -> Failure {
        let (settings, names) = (&self.settings, &self.settings.unchosen_profiles);
        let of_step = |step: Step| absent.iter().find(|(name, _)| *name == step.name);
        let lacks_az = async || matches!(azcli::real_program(AZ.name, &self.env).await, Ok(None));
        let mut fix = match (of_step(oidc::STEP), absent.last()) {
            (Some((_, why)), _) if oidc::is_in_ci(&self.env) => why.fix().into(),
            // A profile with only a client id is more often an application than a managed identity.
            (_, Some((_, why))) if settings.profile.is_some() && settings.client_id.is_some() && absent.len() > 1 => {
                format!("{}; or {}", settings.fix_for_missing(&[setting::client_secret_file], "set ARM_CLIENT_SECRET"), why.fix())
            }
            (_, Some((_, why))) if !settings.source.is_empty() => why.fix().into(),
            _ => "run `az login`, or set ARM_CLIENT_ID, ARM_TENANT_ID and a credential such as ARM_CLIENT_SECRET".to_owned(),
        };
        if (fix.contains("az login") || fix.contains("azbroker login")) && lacks_az().await {
            fix.insert_str(0, "install the Azure CLI and ");
        }
        if !names.is_empty() {
            let names = Vec::from_iter(names.iter().map(|name| format!("`-p {name}`")));
            fix.insert_str(
                0,
                &format!("choose a profile, with {}; or ", names.join(" or ")),
            );
        }
        Failure::new(Code::NoCredential, "no credential found", fix)
            .with_details(absent.iter().map(|(name, why)| (*name, why.cause())))
    }
}

#[async_trait]
impl SourceFinder for Machine {
    async fn choose(&self) -> Result<Choice, Failure> {
        let announcing = |probe: Probe| -> Found<'_> {
            Box::pin(async move {
                let verdict = self.probe(probe).await?;
                if let Verdict::HandOver { to, why } = &verdict {
                    let source = probe.step().name;
                    tracing::warn!(
                        source,
                        to,
                        "{source}: {why}; trying {to}, which has the same identity"
                    );
                }
                Ok(verdict)
            })
        };
        Ok(self.choose_by(announcing).await?.1)
    }

    fn waiting_for(&self) -> &'static str {
        *self.waiting_for.lock()
    }

    async fn note(&self, failure: Option<&Failure>) {
        LastResult::write(failure, &self.settings, &self.env).await;
    }

    fn other_clients(&self, own: &Account) -> OtherClients {
        let home = own.principal.tenant_id.clone();
        let is_asked_for =
            vars::holding(CredentialKind::OidcSwitch).any(|name| self.env.is_true(name));
        // Where a variable asks for OIDC, az may be the source only because it took over from the assertion.
        let has_assertion = own.source.as_str() == oidc::STEP.name
            || (is_asked_for && own.kind == Kind::ServicePrincipal && azcli::is_source_of(own));
        let second = OtherFamily::find(&self.whole_env, &self.settings).filter(|other| {
            has_assertion
                || self
                    .whole_env
                    .first(
                        other
                            .credentials()
                            .chain(vars::holding(CredentialKind::Assertion)),
                    )
                    .is_some()
        });
        let at_home = Principal {
            tenant_id: home.clone(),
            ..Principal::default()
        };
        OtherClients {
            second: second.map(|other| other.principal.or(&at_home)),
            by_assertion_in: if has_assertion { home } else { None },
        }
    }

    fn for_other_client(&self, settings: &Settings) -> Option<Arc<dyn SourceFinder>> {
        let second = OtherFamily::find(&self.whole_env, &self.settings);
        let second = second.filter(|second| second.principal.client_id == settings.client_id);
        let env = families::with_credentials_of(second.as_ref(), &self.whole_env);
        let steps = [client_certificate::STEP, client_secret::STEP, oidc::STEP];
        let source = steps.map(|step| SourceName::new(step.name)).into();
        Some(Arc::new(Self::new(
            Arc::new(Settings {
                source,
                ..settings.clone()
            }),
            &env,
        )))
    }

    async fn flush(&self, own: Option<&Account>) -> Result<(), Failure> {
        if let Some((cache, account)) = self.cache.as_ref().zip(own) {
            cache.flush(account).await;
        }
        Ok(())
    }

    async fn subscriptions(&self, arm_token: &Secret) -> Result<Vec<Subscription>, Failure> {
        arm::subscriptions(&self.http, &self.settings.arm_url, arm_token).await
    }
}
