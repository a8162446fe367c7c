//! Adds one file to a Compose project. It is the same for every run of an identity, so a second `up`
//! recreates nothing.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_json::{Value, json};

use super::call::Call;
use super::engine::{Engine, Words};
use super::follow::Following;
use super::inside::{FOLDER, STAND_IN};
use super::{IDENTITY_LABEL, Loan, network, unwanted_of_image, variables};
use crate::env::Env;
use crate::lend::lender::short_hash;
use crate::model::Failure;
use crate::os::{blocking, files};
use crate::vars;

/// Compose takes the first of each list that it finds.
const FILES: [&str; 4] = [
    "compose.yaml",
    "compose.yml",
    "docker-compose.yml",
    "docker-compose.yaml",
];
const OVERRIDES: [&str; 4] = [
    "compose.override.yml",
    "compose.override.yaml",
    "docker-compose.override.yml",
    "docker-compose.override.yaml",
];
const VOLUME: &str = "azbroker-relay";

#[derive(Deserialize)]
struct Project {
    name: String,
    services: BTreeMap<String, Service>,
}

#[derive(Deserialize)]
struct Service {
    build: Option<Value>,
    network_mode: Option<String>,
    #[serde(default)]
    environment: BTreeMap<String, Option<String>>,
}

/// Returns the new command, and the containers to serve. With no `named` services, those with `build:` are chosen.
pub(super) async fn rewrite(
    call: &Call,
    named: &[String],
    loan: &Loan<'_>,
) -> Result<(Vec<String>, Following), Failure> {
    if let Some(one_off) = call.one_off() {
        variables::check_follows_run(&variables::in_options(&one_off, loan.engine.env).await?)?;
    }
    let (mut words, project) = read_project(call, loan.engine).await?;
    let chosen = project.choose(named)?;
    let mut services = BTreeMap::new();
    for name in &chosen {
        let addition = project.addition_to(name, loan).await;
        let within = |failure: Failure| failure.within(format_args!("the service {name}"));
        services.insert(name, addition.map_err(within)?);
    }
    let mut addition = json!({
        "services": services,
        "volumes": { VOLUME: { "external": true, "name": loan.volume.name } },
    });
    words.push("--file".into());
    blank_what_dotenv_fills(&mut addition, &words, loan.engine).await?;
    words.push(save(&addition, loan.engine.env).await?);
    words.extend(call.tail.iter().cloned());

    let mut filters = vec![
        format!("label=com.docker.compose.project={}", project.name),
        format!("label={IDENTITY_LABEL}={}", loan.lender.identity()),
    ];
    // A `compose run` beside this one is another run's, which may have other limits.
    if call.is("up") {
        filters.push("label=com.docker.compose.oneoff=False".into());
    }
    let following = Following {
        engine: call.engine.clone(),
        filters,
        services: Some(chosen),
    };
    Ok((words, following))
}

/// Compose removes a variable that has no value, unless `.env` has one for it. A blank counts as unset.
async fn blank_what_dotenv_fills(
    addition: &mut Value,
    words: &[String],
    engine: Engine<'_>,
) -> Result<(), Failure> {
    let with_file = [words, &[save(addition, engine.env).await?]].concat();
    let filled = read_config(&with_file, engine).await?;
    for (service, ours) in addition["services"].as_object_mut().into_iter().flatten() {
        for (name, value) in ours["environment"].as_object_mut().into_iter().flatten() {
            if value.is_null() && !filled["services"][service]["environment"][name].is_null() {
                *value = "".into();
            }
        }
    }
    Ok(())
}

async fn read_config(words: &[String], engine: Engine<'_>) -> Result<Value, Failure> {
    let words = &Words(words.into());
    let config = ["--profile=*", "config", "--format=json"];
    let project = Engine { words, ..engine }.json(&config).await;
    project.map_err(|failure| failure.fixed_by("see that `docker compose config` works"))
}

/// Once one file is named, Compose looks for no other. So the words that this returns name them all.
async fn read_project(call: &Call, engine: Engine<'_>) -> Result<(Vec<String>, Project), Failure> {
    let unreadable = |cause: &str| Failure::usage(cause, "name each Compose file with --file");
    if call.values(&["f", "file"]).any(|file| file == "-") {
        return Err(unreadable(
            "--containers cannot read a project from the standard input",
        ));
    }
    let mut words = [&call.head[..], &call.option_words].concat();
    let project = read_config(&words, engine).await?;
    if call.values(&["f", "file"]).next().is_none() {
        for file in default_files(call, engine.env).await? {
            words.extend(["--file".into(), file.display().to_string()]);
        }
        if read_config(&words, engine).await.ok().as_ref() != Some(&project) {
            return Err(unreadable(
                "cannot tell which files this Compose project has",
            ));
        }
    }
    let project = serde_json::from_value(project).map_err(|_| {
        Failure::usage("cannot read this Compose project", "use Compose 2 or later")
    })?;
    Ok((words, project))
}

async fn default_files(call: &Call, env: &Env) -> Result<Vec<PathBuf>, Failure> {
    if let Some(list) = env.os(vars::COMPOSE_FILE) {
        return Ok(std::env::split_paths(list).collect());
    }
    let search = |start: &Path| {
        let start = std::path::absolute(start).ok()?;
        start.ancestors().find_map(|folder| {
            let first = |names: [&str; 4]| {
                names
                    .iter()
                    .map(|name| folder.join(name))
                    .find(|file| files::exists(file))
            };
            Some(Vec::from_iter(
                [first(FILES)?].into_iter().chain(first(OVERRIDES)),
            ))
        })
    };
    let start = call.values(&["project-directory"]).last().unwrap_or(".");
    Ok(blocking::run(start.as_ref(), search)
        .await?
        .unwrap_or_default())
}

impl Project {
    fn choose(&self, named: &[String]) -> Result<Vec<String>, Failure> {
        let all = Vec::from_iter(self.services.keys().map(String::as_str)).join(", ");
        let wrong = |cause| {
            Failure::usage(
                cause,
                format!("use --containers=SERVICE, with some of: {all}"),
            )
        };
        if let Some(unknown) = named.iter().find(|name| !self.services.contains_key(*name)) {
            return Err(wrong(format!(
                "the project {} has no service {unknown}",
                self.name
            )));
        }
        let is_chosen = |name: &&String| match named {
            [] => self.services[*name].build.is_some(),
            named => named.contains(name),
        };
        let chosen = Vec::from_iter(self.services.keys().filter(is_chosen).cloned());
        if chosen.is_empty() {
            return Err(wrong(format!(
                "no service of the project {} has `build:`",
                self.name
            )));
        }
        Ok(chosen)
    }

    async fn addition_to(&self, name: &str, loan: &Loan<'_>) -> Result<Value, Failure> {
        let service = &self.services[name];
        let shared = |mode: &&String| {
            let owner = self.services.get(mode.strip_prefix("service:")?)?;
            owner.network_mode.as_ref()
        };
        let modes = std::iter::successors(service.network_mode.as_ref(), shared);
        if let Some(mode) = modes.take(self.services.len()).last() {
            network::check_all(loan.engine, &loan.lender, mode).await?;
        }

        let own = service.environment.iter();
        let changes =
            loan.variables(own.filter_map(|(name, value)| Some((name, value.as_ref()?))))?;
        if !changes.unset.is_empty() {
            let names = Vec::from_iter(changes.unset.iter().map(String::as_str)).join(", ");
            tracing::warn!("the service {name} signs in through the run, and does not get {names}");
        }
        let of_image = unwanted_of_image(&changes).map(|name| (name, None));
        let unset = (changes.unset.iter()).map(|name| (name.as_str(), Some("".into())));
        let set =
            (changes.set.iter()).map(|(name, it)| (name.as_str(), Some(it.to_string_lossy())));
        Ok(json!({
            "environment": BTreeMap::from_iter(of_image.chain(unset).chain(set)),
            "labels": { IDENTITY_LABEL: loan.lender.identity() },
            "volumes": [
                { "type": "volume", "source": VOLUME, "target": FOLDER, "read_only": true },
                { "type": "bind", "source": loan.volume.file, "target": STAND_IN, "read_only": true },
            ],
        }))
    }
}

/// Compose records the file's path in each container, and reads it again for commands such as `ls`.
async fn save(addition: &Value, env: &Env) -> Result<String, Failure> {
    // Compose would take a dollar sign for a variable.
    let content = addition.to_string().replace('$', "$$");
    let unwritable = |cause| {
        Failure::system(
            cause,
            format!("set {} to a folder that you can write", vars::XDG_DATA_HOME),
        )
    };
    let folder = env
        .data_folder()
        .ok_or_else(|| unwritable("there is no home folder".into()))?;
    let folder = folder.join("containers");
    let file = folder.join(format!("{}.yaml", short_hash(content.as_bytes())));
    let write = move |file: &Path| {
        files::create_private_dir(&folder)?;
        files::write_if_changed(file, content.as_bytes(), 0o600)
    };
    let file_name = file.display().to_string();
    let written = blocking::run(&file, write).await?;
    written.map_err(|error| unwritable(format!("cannot write {file_name}: {error}")))?;
    Ok(file_name)
}
