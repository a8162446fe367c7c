//! `exec --containers` and `attach`. A container gets this binary and some variables, and no network or key.

mod attach;
mod binary;
mod call;
mod compose;
mod engine;
mod follow;
pub(crate) mod inside;
mod network;
mod variables;

use std::ffi::{OsStr, OsString};
use std::path::Path;

pub(crate) use attach::attach;
use binary::Volume;
pub(crate) use call::Call;
use call::Kind;
use engine::Engine;
pub(super) use follow::Following;
use inside::{ADDRESS, FOLDER, STAND_IN, WORKSPACE};
use serde_json::Value;
use variables::FILE_LIMIT;

use super::lender::Lender;
use super::sidekick::{self, Task};
use super::{random_name, start_run};
use crate::config::{Callers, Cloud, Settings, base_url};
use crate::env::Env;
use crate::model::Failure;
use crate::os::{blocking, text};
use crate::plan::{Changes, Facts, RunningBroker, StandIn, Start, plan};
use crate::protocol::lent_prefix;
use crate::run::{Context, block_on};
use crate::vars::{self, Role};

/// It records who a container was created for, and never chooses who a run is.
const IDENTITY_LABEL: &str = "azbroker.identity";

/// All that a new container is given.
struct Loan<'a> {
    settings: &'a Settings,
    engine: Engine<'a>,
    lender: Lender,
    volume: Volume,
    is_podman: bool,
    /// The proxy variables that the engine's client adds to every container.
    proxies: Env,
}

/// Starts the run and its lender. Returns the command, with all that its containers need, and its environment.
pub(crate) fn prepare(
    context: &Context,
    services: &[String],
    words: &[OsString],
) -> Result<(Vec<OsString>, Env), Failure> {
    let call = Call::parse(words)?;
    if call.kind == Kind::Run && !services.is_empty() {
        return Err(Failure::usage(
            "only Compose has services to name",
            "use --containers with no value",
        ));
    }
    let of_run = start_run(context, words)?;
    let env = for_engines_client(context, &of_run);
    let (words, following) = block_on(async {
        let (settings, patience) = (&*context.settings, context.patience());
        let engine = Engine {
            words: &call.engine,
            env: &env,
            patience,
        };
        let image = settings.container_image.as_deref();
        let (volume, is_podman) = tokio::join!(Volume::provide(engine, image), engine.is_podman());
        let loan = Loan {
            volume: volume?,
            is_podman,
            lender: Lender::of_run(&of_run, patience).await?,
            proxies: clients_proxies(&env, is_podman).await,
            settings,
            engine,
        };
        match call.kind {
            Kind::Run => rewrite_run(&call, &loan).await,
            Kind::Compose => compose::rewrite(&call, services, &loan).await,
        }
    })?;
    if call.detaches() {
        tracing::warn!(
            "the containers outlive this run, and then have no identity; serve them with `azbroker attach`"
        );
    }
    sidekick::start::<()>(Task::LendToContainers(following), Some(context), &of_run)?;
    Ok((words.into_iter().map(OsString::from).collect(), env))
}

/// The client passes variables on to any container, and they outrank a project's `.env`. So it gets no key
/// and no id of the run's, but only what a credential helper needs in order to find the run.
fn for_engines_client(context: &Context, of_run: &Env) -> Env {
    let mut env = context.own.without(vars::bypasses());
    let ours = of_run
        .names()
        .filter(|name| name.starts_with(vars::OWN_PREFIX));
    for name in ours.chain([vars::PATH, vars::AZURE_CONFIG_DIR]) {
        if let Some(value) = of_run.os(name) {
            env.set(name, value);
        }
    }
    env
}

/// Our options come first, so that the user's own outrank them.
async fn rewrite_run(call: &Call, loan: &Loan<'_>) -> Result<(Vec<String>, Following), Failure> {
    let engine = loan.engine;
    for mode in call.values(&["net", "network"]) {
        network::check_all(engine, &loan.lender, mode).await?;
    }
    for pod in call.values(&["pod"]).filter(|pod| !pod.starts_with("new:")) {
        let ask = [
            "pod",
            "inspect",
            "--format={{.InfraContainerID}}",
            "--",
            pod,
        ];
        let infra = engine.text(&ask, b"").await?;
        if !infra.is_empty() {
            network::check_all(engine, &loan.lender, &format!("container:{infra}")).await?;
        }
    }
    let own = variables::in_options(call, engine.env).await?;
    variables::check_follows_run(&own)?;
    let changes = loan.variables(
        own.as_map()
            .iter()
            .map(|(name, value)| (name.to_string_lossy(), value)),
    )?;
    let label = format!("label=azbroker.run={}", random_name()?);
    let mut words = call.head.clone();
    words.extend([
        format!("--{label}"),
        format!("--label={IDENTITY_LABEL}={}", loan.lender.identity()),
        format!("--volume={}:{FOLDER}:ro", loan.volume.name),
        format!("--volume={}:{STAND_IN}:ro", loan.volume.file),
    ]);
    // Docker removes a variable that has no value here or in its own environment.
    let remove = if loan.is_podman { "unsetenv" } else { "env" };
    words.extend(unwanted_of_image(&changes).map(|name| format!("--{remove}={name}")));
    let set = changes.set.iter();
    words.extend(set.map(|(name, value)| format!("--env={name}={}", value.display())));
    words.extend(call.option_words.iter().chain(&call.tail).cloned());
    let following = Following {
        engine: call.engine.clone(),
        filters: vec![label],
        services: None,
    };
    Ok((words, following))
}

/// An image may not be pulled or built yet, so we remove every credential that its `ENV` could hold.
fn unwanted_of_image(changes: &Changes) -> impl Iterator<Item = &'static str> {
    vars::bypasses().filter(|name| !changes.set.contains_key(*name))
}

impl Loan<'_> {
    /// Plans the run for a container that has the variables `own`.
    fn variables(
        &self,
        own: impl Iterator<Item = (impl AsRef<str>, impl AsRef<OsStr>)>,
    ) -> Result<Changes, Failure> {
        let mut env = self.proxies.clone();
        own.for_each(|(name, value)| env.set(name.as_ref(), value.as_ref()));
        let (status, standard) = (&self.lender.status, base_url(ADDRESS));
        let plan = plan(&Facts {
            start: Start::Container,
            settings: self.settings,
            env: &env,
            replaced: &[],
            name: None,
            broker: RunningBroker {
                url: &format!("{standard}{}", lent_prefix(&self.lender.identity())),
                key: None,
                providers_url: &standard,
                cloud: Cloud::parse(&status.cloud).unwrap_or(self.settings.cloud),
                callers: Callers::Loopback,
                kind: Some(status.account.kind),
                has_limits: status.is_limited,
                gives_assertions: false,
            },
            account: Some(&status.account),
            stand_in: Some(Ok(StandIn {
                folder: WORKSPACE.into(),
                backstop: None,
            })),
            is_real_az_the_run: false,
        })?;
        plan.notices
            .iter()
            .for_each(|notice| tracing::warn!("{notice}"));
        Ok(plan.changes)
    }
}

/// podman passes on its own variables, and Docker those in its `config.json`.
async fn clients_proxies(env: &Env, is_podman: bool) -> Env {
    if is_podman {
        let names = vars::with_role(Role::Proxy).chain([vars::NO_PROXY, vars::NO_PROXY_LOWER]);
        return names
            .filter_map(|name| Some((name, env.os(name)?)))
            .collect();
    }
    let config = async {
        let folder = env
            .path(vars::DOCKER_CONFIG)
            .or_else(|| Some(env.home()?.join(".docker")))?;
        let read = |file: &Path| text::read(file, FILE_LIMIT).ok();
        let content = blocking::run(&folder.join("config.json"), read)
            .await
            .ok()??;
        serde_json::from_str::<Value>(&content).ok()
    };
    let all = config.await.unwrap_or_default()["proxies"].take();
    let of_host = env.text(vars::DOCKER_HOST).and_then(|host| all.get(host));
    let proxies = of_host.unwrap_or(&all["default"]);
    let keys = [
        (vars::HTTP_PROXY, "httpProxy"),
        (vars::HTTPS_PROXY, "httpsProxy"),
        (vars::ALL_PROXY, "allProxy"),
        (vars::NO_PROXY, "noProxy"),
    ];
    let set = keys
        .into_iter()
        .filter_map(|(name, key)| Some((name, proxies[key].as_str()?)));
    set.collect()
}
