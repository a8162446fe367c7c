//! Docker or podman, through the command line that the user's own command would use.

use std::collections::BTreeMap;
use std::process::Stdio;
use std::time::Duration;

use futures_util::future::join_all;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::io::AsyncWriteExt;
use tokio::process::Command;
use tokio::time::timeout;

use crate::env::Env;
use crate::model::{Code, Failure, one_line};

/// Each call of the engine's client takes some 25 MiB.
const AT_ONCE: usize = 8;

/// A program and the options that choose its engine or its project, such as `docker --context remote`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Words(pub Vec<String>);

#[derive(Clone, Copy)]
pub(super) struct Engine<'a> {
    pub words: &'a Words,
    pub env: &'a Env,
    /// Each call ends within this time.
    pub patience: Duration,
}

/// A part of what `inspect` prints, which the two engines agree on.
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub(super) struct Container {
    pub id: String,
    name: String,
    pub state: State,
    pub config: Config,
    pub host_config: HostConfig,
    pub mounts: Option<Vec<Mount>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub(super) struct State {
    pub running: bool,
    pub started_at: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub(super) struct Config {
    pub labels: Option<BTreeMap<String, String>>,
    pub env: Option<Vec<String>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub(super) struct HostConfig {
    pub network_mode: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub(super) struct Mount {
    pub destination: String,
}

impl Container {
    pub(super) fn name(&self) -> &str {
        self.name.trim_start_matches('/')
    }

    /// Those of its image are among them.
    pub(super) fn variables(&self) -> Env {
        let pairs = self.config.env.iter().flatten();
        pairs.filter_map(|pair| pair.split_once('=')).collect()
    }

    pub(super) fn label(&self, name: &str) -> Option<&str> {
        Some(self.config.labels.as_ref()?.get(name)?)
    }
}

impl Engine<'_> {
    /// Some systems install podman as `docker`.
    pub(super) async fn is_podman(&self) -> bool {
        self.words.0[0].contains("podman")
            || (self.text(&["--version"], b"").await).is_ok_and(|it| it.starts_with("podman"))
    }

    pub(super) fn within(self, patience: Duration) -> Self {
        Self { patience, ..self }
    }

    /// The child ends when it is dropped.
    pub(super) fn command(&self, args: &[&str]) -> Command {
        let mut command = Command::new(&self.words.0[0]);
        command.args(&self.words.0[1..]).args(args);
        command.env_clear().envs(self.env.as_map());
        (command.stdin(Stdio::piped()).stdout(Stdio::piped())).stderr(Stdio::piped());
        command.kill_on_drop(true);
        command
    }

    pub(super) fn cannot_start(&self, error: &std::io::Error) -> Failure {
        Failure::system(
            format!("cannot run {}: {error}", self.words.0[0]),
            "install it, or put it on PATH",
        )
    }

    /// Returns what the command printed. Its exit status is the inner result.
    pub(super) async fn attempt(
        &self,
        args: &[&str],
        input: &[u8],
    ) -> Result<Result<Vec<u8>, Failure>, Failure> {
        let program = &self.words.0[0];
        let action = args.iter().find(|word| !word.starts_with('-'));
        let plugin = self.words.0.iter().find(|word| *word == "compose");
        let name = [
            Some(program.as_str()),
            plugin.map(String::as_str),
            action.copied(),
        ];
        let name = format!("`{}`", Vec::from_iter(name.into_iter().flatten()).join(" "));
        let fix = format!("see that the engine is running, and that `{program} info` works");
        let running = async {
            let mut child = self.command(args).spawn()?;
            let stdin = child.stdin.take();
            let writing = async move { stdin?.write_all(input).await.ok() };
            tokio::join!(writing, child.wait_with_output()).1
        };
        let Ok(output) = timeout(self.patience, running).await else {
            let cause = format!("{name} did not answer within {:?}", self.patience);
            return Err(Failure::new(Code::Timeout, cause, fix));
        };
        let output = output.map_err(|error| self.cannot_start(&error))?;
        if output.status.success() {
            return Ok(Ok(output.stdout));
        }
        let said = one_line(&String::from_utf8_lossy(&output.stderr), 400);
        Ok(Err(Failure::system(format!("{name} failed: {said}"), fix)))
    }

    pub(super) async fn text(&self, args: &[&str], input: &[u8]) -> Result<String, Failure> {
        let printed = self.attempt(args, input).await??;
        Ok(String::from_utf8_lossy(&printed).trim().into())
    }

    pub(super) async fn json<T: DeserializeOwned>(&self, args: &[&str]) -> Result<T, Failure> {
        // The parser's message could quote a secret from the container's variables.
        serde_json::from_str(&self.text(args, b"").await?).map_err(|_| {
            Failure::system(
                format!("cannot read what `{} {}` printed", self.words.0[0], args[0]),
                "use Docker 20.10, podman 4 and Compose 2, or later ones",
            )
        })
    }

    pub(super) async fn inspect(&self, name: &str) -> Result<Container, Failure> {
        let [container] = self.json(&["container", "inspect", "--", name]).await?;
        Ok(container)
    }

    /// The running containers that pass these filters of `ps`.
    pub(super) async fn running(&self, filters: &[String]) -> Result<Vec<Container>, Failure> {
        let mut args = vec!["ps", "--quiet", "--no-trunc"];
        args.extend(filters.iter().flat_map(|filter| ["--filter", filter]));
        let (ids, mut running) = (self.text(&args, b"").await?, Vec::new());
        for some in Vec::from_iter(ids.lines()).chunks(AT_ONCE) {
            let inspected = join_all(some.iter().map(|id| self.inspect(id))).await;
            for (id, container) in some.iter().zip(inspected) {
                match container {
                    Ok(container) if container.state.running => running.push(container),
                    // One that has been removed since cannot be inspected.
                    Err(failure) if self.text(&args, b"").await?.contains(id) => {
                        return Err(failure);
                    }
                    _ => {}
                }
            }
        }
        Ok(running)
    }
}
