//! The commands in the docs, run as they are written. `state.md` has tests of its own.
//!
//! `az` is the real one. Each deploy tool is a script that gets a token as a provider does.

use kit::rig::*;
use kit::*;

const TOOL: &str = r#"#!/bin/sh
[ -z "$ARM_MSI_ENDPOINT" ] || curl -fsSH Metadata:true "$ARM_MSI_ENDPOINT?resource=https://vault.azure.net" >/dev/null
"#;
/// As under systemd, the daemon is up when this returns.
const SYSTEMCTL: &str = r#"#!/bin/sh
case $2 in
enable) python3 -c 'import os; os.fork() or (os.setsid(), os.execlp("azbroker", "azbroker", "serve"))' >/dev/null 2>&1; azbroker wait ;;
stop) azbroker stop ;;
esac
"#;

/// The lines of the page's `sh` blocks, and the commands and output of its `console` blocks.
fn commands_and_output(page: &str) -> (Vec<&str>, Vec<&str>) {
    let blocks = |language| {
        page.split(language)
            .skip(1)
            .flat_map(|rest| rest.split("```").next().unwrap().lines())
    };
    let (typed, shown): (Vec<&str>, Vec<&str>) =
        blocks("```console\n").partition(|line| line.starts_with("$ "));
    let commands = typed
        .iter()
        .map(|line| &line[2..])
        .chain(blocks("```sh\n"))
        .collect();
    (
        commands,
        shown
            .iter()
            .map(|line| line.trim_end_matches('…'))
            .collect(),
    )
}

#[test]
fn every_pages_commands_work() {
    own_network();
    let cloud = Cloud::start();
    let mut laptop = Machine::laptop(&cloud).on_the_standard_port();
    let path = format!("{}:/usr/bin:/bin", laptop.sandbox.bin().display());
    let sandbox = laptop
        .sandbox
        .set("PATH", path)
        .set("HOME_TENANT", TENANT)
        .set("OTHER_TENANT", OTHER_TENANT);
    std::os::unix::fs::symlink(azbroker(), sandbox.bin().join("azbroker")).unwrap();
    for tool in ["terraform", "pulumi", "python"] {
        sandbox.write_program(&format!("bin/{tool}"), TOOL);
    }
    sandbox.write_program("bin/systemctl", SYSTEMCTL);
    // The mock has no browser to sign in with.
    std::fs::remove_file(sandbox.bin().join("az")).unwrap();
    let az = format!(
        "#!/bin/sh\n[ \"$1\" != login ] || set -- \"$@\" --use-device-code\nexec {:?} \"$@\"\n",
        tools::installed("az/path/az")
    );
    sandbox.write_program("bin/az", &az);

    let mut pages = Vec::from_iter(
        in_repository("docs")
            .read_dir()
            .unwrap()
            .map(|entry| entry.unwrap().path()),
    );
    pages.retain(|page| {
        page.extension().is_some_and(|it| it == "md") && !page.ends_with("state.md")
    });
    pages.sort();
    let mut count = 0;
    for page in [in_repository("README.md")].iter().chain(&pages) {
        let text = std::fs::read_to_string(page).unwrap();
        let (commands, shown) = commands_and_output(&text);
        // Each command must succeed, those in a list or in the background too.
        let checked = commands
            .iter()
            .map(|line| format!("{line}\n[ $? = 0 ] || exit 1\n"));
        let script =
            String::from_iter(checked) + "for job in $(jobs -p); do wait $job || exit; done";
        println!("{}", page.display());
        let output = Process::spawn(sandbox.program("/bin/bash").args(["-c", &script]))
            .wait_within(CLIENT_PATIENCE)
            .success();
        assert_mentions(&(output.stderr + &output.stdout), &shown);
        count += commands.len();
    }
    assert!(count > 20, "only {count} commands were found");
}
