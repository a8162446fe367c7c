//! Changing a file of the user's keeps their links, and leaves no copy behind.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;

use kit::*;

const CONFIG: &str = "home/.docker/config.json";
const SETUP: [&str; 3] = ["setup", "docker", "mock.azurecr.io"];

fn make_link(sandbox: &Sandbox, link: &str, target: impl AsRef<Path>) {
    let link = sandbox.path(link);
    fs::create_dir_all(link.parent().unwrap()).unwrap();
    symlink(target, link).unwrap();
}

#[test]
fn links_to_a_file_that_is_not_there_yet_stay_links() {
    let (sandbox, az) = laptop();
    let signed_in = fs::read(az.profile()).unwrap();
    az.on_other_call(move |call| {
        let folder = Path::new(call.var("AZURE_CONFIG_DIR").unwrap());
        fs::write(folder.join("azureProfile.json"), &signed_in).unwrap();
        Answer::default()
    });
    make_link(&sandbox, CONFIG, "../dotfiles/docker");
    make_link(&sandbox, "home/dotfiles/docker", "docker.json");
    make_link(
        &sandbox,
        SETTINGS_FILE,
        sandbox.path("home/dotfiles/azbroker.toml"),
    );
    sandbox.run(SETUP).success();
    sandbox.run(["login", "work"]).success();
    for (link, file, words) in [
        (CONFIG, "docker.json", "mock.azurecr.io"),
        (SETTINGS_FILE, "azbroker.toml", "[profiles.work]"),
    ] {
        assert!(sandbox.path(link).is_symlink(), "{link}");
        let file = sandbox.path("home/dotfiles").join(file);
        assert_mentions(&fs::read_to_string(file).unwrap(), &[words]);
    }
}

#[test]
fn a_link_to_itself_is_an_error_and_stays() {
    let sandbox = Sandbox::new();
    make_link(&sandbox, CONFIG, "config.json");
    sandbox.run(SETUP).exits(1).says(&["config.json", "circle"]);
    assert!(sandbox.path(CONFIG).is_symlink());
}

/// The signal is sent as soon as the copy shows. The promise holds if it comes too late as well.
#[test]
fn a_signal_leaves_a_whole_file_and_no_copy_of_it() {
    let old = json!({"auths": {"other.mock.test": {"auth": "x".repeat(900_000)}}});
    for signal in [libc::SIGINT, libc::SIGTERM, libc::SIGHUP] {
        let sandbox = Sandbox::new();
        let config = sandbox.write(CONFIG, old.to_string());
        let count_files = || config.parent().unwrap().read_dir().unwrap().count();
        let mut setup = Process::spawn(&mut sandbox.command(SETUP));
        let start = std::time::Instant::now();
        while setup.is_running() && start.elapsed() < PATIENCE {
            if count_files() > 1 {
                setup.signal(signal);
                break;
            }
        }
        setup.wait();
        assert_eq!(count_files(), 1, "signal {signal}");
        let new: Value = serde_json::from_slice(&fs::read(&config).unwrap()).unwrap();
        assert!(new["auths"] == old["auths"]);
    }
}

const GITS_FILE: &str = "home/.gitconfig";

fn with_git() -> Sandbox {
    let sandbox = Sandbox::new();
    symlink(on_path("git"), sandbox.bin().join("git")).unwrap();
    sandbox
}

#[test]
fn setup_git_is_one_step_however_many_run_or_are_interrupted_and_remove_restores_the_file() {
    let sandbox = with_git();
    let own = b"# caf\xE9\r\n[user]\r\n\tname = mock\r\n";
    let file = sandbox.write("home/dotfiles/git", own);
    make_link(&sandbox, GITS_FILE, &file);
    let start = || Process::spawn(&mut sandbox.command(["setup", "git"]));
    let took = start().wait().success().elapsed;
    let whole = fs::read(&file).unwrap();
    for process in [(); 4].map(|()| start()) {
        process.wait().success();
    }
    assert_eq!(fs::read(&file).unwrap(), whole);

    for tenths in 0..10 {
        sandbox.run(["setup", "git", "--remove"]).success();
        assert_eq!(fs::read(&file).unwrap(), own);
        let setup = start();
        std::thread::sleep(took * tenths / 10);
        setup.signal(libc::SIGINT);
        setup.wait();
        assert!([&own[..], &whole].contains(&&*fs::read(&file).unwrap()));
        assert_eq!(file.parent().unwrap().read_dir().unwrap().count(), 1);
    }
    assert!(sandbox.path(GITS_FILE).is_symlink());
}

#[test]
fn remove_takes_out_what_an_earlier_release_wrote_and_leaves_the_users_lines() {
    let sandbox = with_git();
    let theirs = "[credential \"https://dev.azure.com:443\"]\n\tusername = me\n";
    let ours = "\thelper = \n\thelper = !'/old/azbroker' credential git\n";
    let cut_short = "[credential \"https://*.visualstudio.com:443\"]\n\thelper = \n";
    let file = sandbox.write(
        "home/.config/git/config",
        [theirs, ours, cut_short].concat(),
    );
    sandbox
        .run(["setup", "git", "--remove"])
        .success()
        .says(&["no longer"]);
    assert_eq!(fs::read_to_string(file).unwrap(), theirs);
}
