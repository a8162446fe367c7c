//! Gets a static Linux azbroker into a volume of the engine, or into a running container.

use std::io::{self, Read};
use std::path::Path;
use std::time::Duration;

use super::engine::Engine;
use super::inside::{FOLDER, PROGRAM, STAND_IN};
use crate::lend::lender::short_hash;
use crate::lend::random_name;
use crate::log::showing_wait;
use crate::model::Failure;
use crate::os::held_signals::HeldSignals;
use crate::os::{blocking, files, launcher};
use crate::protocol::VERSION;

/// This bounds each step that moves the binary, such as the pull of an image.
const TRANSFER_PATIENCE: Duration = Duration::from_secs(180);
const IN_IMAGE: &str = "/azbroker";

#[derive(Clone)]
enum Source {
    /// This program, with a text that changes whenever its file does.
    Own(String),
    Image(String),
}

/// A volume whose binary has been seen to run on this engine.
pub(super) struct Volume {
    pub name: String,
    /// The binary's path on the engine's machine, by which it can be mounted as one file.
    pub file: String,
    source: Source,
}

impl Volume {
    /// `image` is the setting `container_image`.
    pub(super) async fn provide(engine: Engine<'_>, image: Option<&str>) -> Result<Self, Failure> {
        let own = own_source().await;
        let image = image.map(|image| Source::Image(image.into()));
        let sources = Vec::from_iter(own.into_iter().chain(image));
        let _turn = take_turn(engine).await;
        let volumes = engine.text(&["volume", "ls", "--quiet"], b"").await?;
        let is_there = |source: &&Source| volumes.lines().any(|name| name == source.volume());
        let source = match sources.iter().find(is_there) {
            Some(source) => source,
            None => fill_first(engine.within(TRANSFER_PATIENCE), &sources).await?,
        };
        let name = source.volume();
        let ask = ["volume", "inspect", "--format", "{{.Mountpoint}}", &name];
        let file = engine.text(&ask, b"").await? + &PROGRAM[FOLDER.len()..];
        let source = source.clone();
        Ok(Self { name, file, source })
    }

    /// A running container can be given no mount, so it gets a copy.
    pub(super) async fn copy_into(&self, engine: Engine<'_>, id: &str) -> Result<(), Failure> {
        let engine = engine.within(TRANSFER_PATIENCE);
        let archive = self.source.archive(engine).await?;
        let copied = engine
            .attempt(&["cp", "-", &format!("{id}:/")], &archive)
            .await?;
        copied.map(drop).map_err(|failure| {
            failure
                .fixed_by("if its root is read-only, create it under `azbroker exec --containers`")
        })
    }
}

/// Two runs must not fill one volume at once.
async fn take_turn(engine: Engine<'_>) -> Option<std::fs::File> {
    let folder = engine.env.data_folder()?.join("containers");
    let lock = |folder: &Path| {
        files::create_private_dir(folder).ok()?;
        files::lock_folder(folder)
    };
    blocking::run_within(TRANSFER_PATIENCE, &folder, lock)
        .await
        .ok()?
}

#[allow(clippy::disallowed_methods, reason = "it runs in `blocking::run`")]
async fn own_source() -> Option<Source> {
    if !cfg!(target_os = "linux") {
        return None;
    }
    let facts = blocking::run(&launcher::running_file().ok()?, |file| file.metadata()).await;
    let facts = facts.ok()?.ok()?;
    Some(Source::Own(format!(
        "{} {:?}",
        facts.len(),
        facts.modified().ok()
    )))
}

async fn fill_first<'s>(engine: Engine<'_>, sources: &'s [Source]) -> Result<&'s Source, Failure> {
    let mut reasons = Vec::new();
    for source in sources {
        let waiting_for = || "the engine to take the relay's binary".into();
        match showing_wait(waiting_for, source.fill(engine)).await {
            Ok(()) => return Ok(source),
            Err(failure) => reasons.push(match source {
                Source::Own(_) => {
                    format!("this one is not static, or is for another processor ({failure})")
                }
                Source::Image(image) => format!("{image}: {failure}"),
            }),
        }
    }
    reasons.push("no other is named".into());
    reasons.truncate(sources.len().max(1));
    Err(Failure::usage(
        format!(
            "there is no azbroker that can run in a container: {}",
            reasons.join("; ")
        ),
        format!(
            "set container_image to the image of azbroker {VERSION}, or use its static Linux binary"
        ),
    ))
}

impl Source {
    /// A volume is filled only once, so its name says from what.
    fn volume(&self) -> String {
        let (Self::Own(text) | Self::Image(text)) = self;
        format!("azbroker-{VERSION}-{}", short_hash(text.as_bytes()))
    }

    /// An engine fills a new volume from the image of the first container that mounts it. That image holds
    /// only the binary, so one that runs there runs in any container.
    async fn fill(&self, engine: Engine<'_>) -> Result<(), Failure> {
        let (volume, archive) = (self.volume(), self.archive(engine).await?);
        // Ctrl-C still ends the engine's client, and we then tidy up before it ends us.
        let _signals = HeldSignals::hold();
        let image = format!("localhost/{volume}:{}", random_name()?);
        engine.text(&["import", "-", &image], &archive).await?;
        let run = ["run", "--rm", "--network=none"];
        let ask = [&image, PROGRAM, "--version"];
        let filling = async {
            let version = engine.text(&[&run[..], &ask].concat(), b"").await?;
            if version != format!("azbroker {VERSION}") {
                return Err(Failure::usage(
                    format!("it is {version}"),
                    "use this version",
                ));
            }
            let mount = format!("--volume={volume}:{FOLDER}");
            engine
                .text(&[&run[..], &[&mount], &ask].concat(), b"")
                .await
        };
        let filled = filling.await;
        drop(engine.text(&["rmi", &image], b"").await);
        if filled.is_err() {
            drop(engine.text(&["volume", "rm", &volume], b"").await);
        }
        filled.map(drop)
    }

    /// A tar archive with the binary, and the stand-in as a link to it.
    async fn archive(&self, engine: Engine<'_>) -> Result<Vec<u8>, Failure> {
        let binary = match self {
            Self::Own(_) => own_bytes().await,
            Self::Image(image) => first_file_in(&copy_from(engine, image).await?),
        };
        binary.and_then(|binary| pack(&binary)).map_err(|error| {
            Failure::system(format!("cannot read its binary: {error}"), "try again")
        })
    }
}

#[allow(clippy::disallowed_methods, reason = "it runs in `blocking::run`")]
async fn own_bytes() -> io::Result<Vec<u8>> {
    blocking::run(&launcher::running_file()?, |file| std::fs::read(file)).await?
}

/// The container is never started.
async fn copy_from(engine: Engine<'_>, image: &str) -> Result<Vec<u8>, Failure> {
    let id = engine.text(&["create", "--", image, IN_IMAGE], b"").await?;
    let archive = engine
        .attempt(&["cp", &format!("{id}:{IN_IMAGE}"), "-"], b"")
        .await;
    drop(engine.text(&["rm", &id], b"").await);
    archive?
}

fn first_file_in(archive: &[u8]) -> io::Result<Vec<u8>> {
    let (mut archive, mut content) = (tar::Archive::new(archive), Vec::new());
    let first = archive.entries()?.next().ok_or(io::ErrorKind::NotFound)?;
    first?.read_to_end(&mut content)?;
    Ok(content)
}

fn pack(binary: &[u8]) -> io::Result<Vec<u8>> {
    let header = |kind, size: usize| {
        let mut header = tar::Header::new_gnu();
        header.set_entry_type(kind);
        header.set_size(size as u64);
        header.set_mode(0o755);
        header.set_uid(0);
        header.set_gid(0);
        header
    };
    let mut archive = tar::Builder::new(Vec::new());
    archive.append_data(
        &mut header(tar::EntryType::Directory, 0),
        &FOLDER[1..],
        io::empty(),
    )?;
    archive.append_data(
        &mut header(tar::EntryType::Regular, binary.len()),
        &PROGRAM[1..],
        binary,
    )?;
    archive.append_link(
        &mut header(tar::EntryType::Symlink, 0),
        &STAND_IN[1..],
        PROGRAM,
    )?;
    archive.into_inner()
}
