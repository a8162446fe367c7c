//! The container engines that `tests/system/reach/with-docker` and `tests/system/image/with-images` set up.

use std::env;
use std::os::unix::fs::symlink;
use std::path::PathBuf;

use super::{Words, tools, words};
use crate::Sandbox;

/// It has no programs until [`machines_folders`] are mounted.
pub const BASE_IMAGE: &str = "localhost/base";

pub fn scratch(relative: &str) -> PathBuf {
    let folder = env::var_os("IMAGE_SCRATCH").expect("IMAGE_SCRATCH: use tests/system/run reach");
    PathBuf::from(folder).join(relative)
}

/// The static azbroker, as the image has it.
pub fn static_binary() -> PathBuf {
    scratch("builder/out/azbroker")
}

/// Gives the sandbox our own engines, and the static binary as `azbroker`.
pub fn install(sandbox: &mut Sandbox) {
    let docker = env::var("DOCKER_HOST").unwrap_or_default();
    assert!(docker.contains("azbroker-tests"), "this is not our engine");
    symlink("/run/docker-bin/docker", sandbox.bin().join("docker")).unwrap();
    symlink(static_binary(), sandbox.bin().join("azbroker")).unwrap();
    let config = sandbox.write("home/.docker/config.json", "{}");
    let plugins = config.with_file_name("cli-plugins");
    std::fs::create_dir(&plugins).unwrap();
    let compose = tools::installed("../image/compose/bin/docker-compose");
    symlink(compose, plugins.join("docker-compose")).unwrap();

    let path = sandbox.var("PATH") + ":/usr/bin:/usr/sbin";
    sandbox.set("PATH", path).set("DOCKER_HOST", docker);
    for name in ["CONTAINERS_CONF", "CONTAINERS_STORAGE_CONF"] {
        env::var_os(name).map(|value| sandbox.set(name, value));
    }
}

/// The folders that give a container this machine's shell and libraries.
pub fn machines_folders() -> Words {
    words(["/usr/bin", "/usr/lib", "/usr/lib64"])
}

/// The options of `run` that mount each folder at its own path, read-only.
pub fn mounting(folders: Words) -> Words {
    let option = |folder| format!("--volume={folder}:{folder}:ro");
    folders.into_iter().map(option).collect()
}
