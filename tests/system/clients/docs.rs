//! The commands in the docs, run as they are written. `state.md`, `containers.md` and `tutorial.md` have tests of their own.
//!
//! `az` is the real one. Each deploy tool is a script that has the real tool check its arguments, and
//! then gets a token as a provider does.

use super::kubernetes::api_server;
use kit::rig::*;
use kit::*;

const GET_TOKEN: &str = r#"[ -z "$ARM_MSI_ENDPOINT" ] || curl -fsSH Metadata:true "$ARM_MSI_ENDPOINT?resource=https://vault.azure.net" >/dev/null
"#;
/// As under systemd, the daemon is up when this returns.
const SYSTEMCTL: &str = r#"#!/bin/sh
case $2 in
enable) python3 -c 'import os; os.fork() or (os.setsid(), os.execlp("azbroker", "azbroker", "serve"))' >/dev/null 2>&1; azbroker wait ;;
stop) azbroker stop ;;
esac
"#;

/// `eval` would hide a failure of the command whose output it gets.
const NOTING_FAILURES: &str = "azbroker() { command azbroker \"$@\" || touch ~/failed; }\n";

/// The first block of that language on a page.
pub fn block(page: &str, language: &str) -> String {
    let text = std::fs::read_to_string(in_repository("docs").join(page)).unwrap();
    fenced_blocks(&text, language)[0].into()
}

/// The lines of the page's `sh` blocks, and the commands and output of its `console` blocks.
pub fn commands_and_output(page: &str) -> (Vec<&str>, Vec<&str>) {
    let blocks = |language| {
        fenced_blocks(page, language)
            .into_iter()
            .flat_map(str::lines)
    };
    let (typed, shown): (Vec<&str>, Vec<&str>) =
        blocks("console").partition(|line| line.starts_with("$ "));
    let commands = typed
        .iter()
        .map(|line| &line[2..])
        .chain(blocks("sh"))
        .collect();
    (
        commands,
        shown
            .iter()
            .map(|line| line.trim_end_matches('…'))
            .collect(),
    )
}

/// Each command must succeed, those in a list or in the background too.
pub fn script_of(commands: &[&str]) -> String {
    let checked = commands
        .iter()
        .map(|line| format!("{line}\n[ $? = 0 ] && [ ! -e ~/failed ] || exit 1\n"));
    String::from_iter(checked) + "for job in $(jobs -p); do wait $job || exit; done"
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
    for tool in ["terraform", "pulumi"] {
        let real = tools::installed(&format!("conda/bin/{tool}"));
        let script = format!("#!/bin/sh\n{real:?} \"$@\" --help >/dev/null || exit\n{GET_TOKEN}");
        sandbox.write_program(&format!("bin/{tool}"), &script);
    }
    sandbox.write_program("bin/python", &format!("#!/bin/sh\n{GET_TOKEN}"));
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
        let has_own_test = page.ends_with("state.md") || page.ends_with("tutorial.md");
        page.extension().is_some_and(|it| it == "md") && !has_own_test
    });
    pages.sort();
    let mut count = 0;
    for page in [in_repository("README.md")].iter().chain(&pages) {
        let text = std::fs::read_to_string(page).unwrap();
        let (commands, shown) = commands_and_output(&text);
        let script = NOTING_FAILURES.to_owned() + &script_of(&commands);
        println!("{}", page.display());
        let output = Process::spawn(sandbox.program("/bin/bash").args(["-c", &script]))
            .wait_within(CLIENT_PATIENCE)
            .success();
        assert_mentions(&(output.stderr + &output.stdout), &shown);
        count += commands.len();
    }
    assert!(count > 20, "only {count} commands were found");
}

#[test]
fn the_kubeconfig_of_the_laptop_guide_works() {
    let (cloud, cluster) = (Cloud::start(), api_server());
    let laptop = Machine::laptop(&cloud);
    let sandbox = &laptop.sandbox;
    std::os::unix::fs::symlink(azbroker(), sandbox.bin().join("azbroker")).unwrap();
    sandbox
        .run(["login", "prod", "--", "--use-device-code"])
        .success();
    sandbox.write("home/.kube/config", block("laptop.md", "yaml"));
    let (kubectl, url, authority) = (
        tools::installed("conda/bin/kubectl"),
        cluster.url(),
        sandbox.var("SSL_CERT_FILE"),
    );
    let call = [
        &kubectl,
        "--user=prod",
        "--server",
        &url,
        "--certificate-authority",
        &authority,
        "get",
        "--raw",
        "/healthz",
    ];
    laptop.run_without_broker(words(call)).success();
    assert_called_only_by(&cluster, &laptop.identity);
}

#[test]
fn the_profiles_of_the_settings_page_load() {
    let sandbox = Sandbox::new();
    sandbox.write(SETTINGS_FILE, block("settings.md", "toml"));
    let listed = sandbox.run(["profiles"]).success().stdout;
    assert_mentions(
        &listed,
        &["admin@contoso.example", "Contoso Prod", "00000000…"],
    );
}

#[test]
fn the_prompts_of_the_laptop_guide_show_the_profile() {
    let (sandbox, _az, _entra) = with_profiles();
    sandbox.write("home/.config/starship.toml", block("laptop.md", "toml"));
    let of_bash = block("laptop.md", "bash") + r#"echo "${PS1@P}""#;
    let starship = tools::installed("daily/bin/starship");
    for prompt in [&["/bin/bash", "-c", &of_bash][..], &[&starship, "prompt"]] {
        let shown = |flags: &[&str]| {
            let mut exec = sandbox.command([&["exec"], flags, &["--"], prompt].concat());
            finish(exec.env("TERM", "xterm")).success().stdout
        };
        assert_mentions(&shown(&["-p", "admin"]), &["az:admin"]);
        assert!(!shown(&[]).contains("az:"));
    }
}
