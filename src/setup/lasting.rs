//! The path of this program that another program's configuration may record. It must outlast an upgrade.

use std::path::{Path, PathBuf};

use super::{path_as_text, run_file};
use crate::env::Env;
use crate::model::Failure;
use crate::os::process::{is_own_program, own_program, program_in};
use crate::os::{blocking, text};
use crate::protocol::VERSION;

const NAME: &str = env!("CARGO_PKG_NAME");

pub(super) struct Lasting {
    pub path: String,
    /// It is this very file or a link to it. Any other, such as a version manager's shim, only runs this version.
    pub is_own: bool,
}

impl Lasting {
    /// A path on `PATH` comes first, because a package manager's link outlasts the versioned folder behind it.
    pub(super) async fn find(env: &Env) -> Result<Self, Failure> {
        let own = PathBuf::from(path_as_text(own_program())?);
        let folders = env.search_path().chain(users_programs(env));
        let mut found = Vec::new();
        for folder in folders.filter(|folder| folder.is_absolute()) {
            found.extend(blocking::run(&folder, |folder| program_in(folder, NAME)).await?);
        }
        let mut others = Vec::new();
        for program in found.into_iter().chain([own.clone()]) {
            let home = env.home();
            let look = move |it: &Path| (!may_vanish(it, home)).then(|| is_own_program(it));
            match blocking::run(&program, look).await? {
                Some(true) => return Self::at(&program, true),
                Some(false) => others.push(program),
                None => {}
            }
        }
        let ours = format!("{NAME} {VERSION}");
        for program in others {
            let asked = run_file(program.clone(), &["--version"], env).await;
            if asked.is_ok_and(|it| it.stdout.trim_ascii() == ours.as_bytes()) {
                return Self::at(&program, false);
            }
        }
        Err(Failure::usage(
            format!(
                "{} is in a cache or in one version's folder, so its path would not last",
                own.display()
            ),
            "use `uv tool install` in place of `uvx`, or copy that file into ~/.local/bin, and run this again",
        ))
    }

    fn at(program: &Path, is_own: bool) -> Result<Self, Failure> {
        let path = path_as_text(Ok(program))?;
        Ok(Self { path, is_own })
    }
}

/// Where installers put a user's own programs. It is not always on `PATH`.
pub(super) fn users_programs(env: &Env) -> Option<PathBuf> {
    Some(env.home()?.join(".local").join("bin"))
}

/// The nearest folder that says anything decides. This call blocks.
fn may_vanish(program: &Path, home: Option<PathBuf>) -> bool {
    let verdict = |folder: &Path| {
        // Cargo marks its build folder as a cache too, but only its user ever clears that.
        if let Ok(tag) = text::read(&folder.join("CACHEDIR.TAG"), 4096) {
            return Some(!tag.contains("cargo"));
        }
        let name = folder.file_name()?.to_string_lossy().to_lowercase();
        let is_version = |part: &[u8]| matches!(part, [b'0'..=b'9', b'.', b'0'..=b'9']);
        let is_cache = [".cache", "cache", "caches"].contains(&name.as_str());
        (is_cache || name.as_bytes().windows(3).any(is_version)).then_some(true)
    };
    let folders = program.ancestors().skip(1);
    let mut below_home = folders.take_while(|folder| Some(*folder) != home.as_deref());
    below_home.find_map(verdict).unwrap_or(false)
}
