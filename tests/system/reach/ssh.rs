//! `ssh`, to a real sshd in a network of its own, where alice and bob have accounts.

use std::os::unix::fs::{chown, symlink};
use std::path::PathBuf;
use std::process::Command;

use super::desk::*;
use kit::rig::*;
use kit::*;

pub struct Remote {
    pub files: Sandbox,
    network: Process,
}

impl Remote {
    /// Only alice has azbroker, in a folder that sshd does not put on `PATH`.
    pub fn start(desk: &Desk) -> Self {
        let files = Sandbox::new();
        set_mode(files.root(), 0o755);
        let root = files.root().display();
        let mut users = "root:x:0:0::/:/bin/sh\nsshd:x:99:99::/:/bin/false\n".to_owned();
        for (name, id) in [("alice", 4001), ("bob", 4002)] {
            users += &format!("{name}:*:{id}:{id}::{root}/{name}:/bin/bash\n");
            std::fs::create_dir(files.path(name)).unwrap();
            chown(files.path(name), Some(id), Some(id)).unwrap();
        }
        files.write("passwd", users);
        let installed = format!("{root}/alice/.local/bin/azbroker");
        desk.ok([
            "install",
            "-D",
            static_binary().to_str().unwrap(),
            &installed,
        ]);
        desk.ok(["chown", "-R", "4001", &format!("{root}/alice")]);
        for key in ["host", "user"] {
            desk.ok([
                "ssh-keygen",
                "-qN",
                "",
                "-t",
                "ed25519",
                "-f",
                &format!("{root}/{key}"),
            ]);
        }
        let hold = "ip link set lo up && echo ready >&2 && exec sleep 600";
        let network = Process::spawn(&mut desk.command(["unshare", "--net", "sh", "-c", hold]));
        network.wait_for_line("ready");

        let (pid, sshd) = (
            network.pid(),
            tools::installed("../host/sshd/usr/sbin/sshd"),
        );
        let server = format!(
            "#!/bin/sh\nmount --bind {root}/passwd /etc/passwd && exec nsenter --net=/proc/{pid}/ns/net {sshd} -i -f /dev/null \
            -h {root}/host -o AuthorizedKeysFile={root}/user.pub -o StrictModes=no -o AcceptEnv=ARM_*\n"
        );
        let server = files.write_program("server", &server);
        let config = format!(
            "ProxyCommand unshare --mount {}\nIdentityFile {root}/user\nIdentitiesOnly yes\nBatchMode yes\n\
            StrictHostKeyChecking no\nUserKnownHostsFile /dev/null\nLogLevel error\n",
            server.display()
        );
        files.write("config", config);
        Self { files, network }
    }

    /// `program` is `ssh`, or `azbroker ssh` and its flags.
    fn ssh(&self, desk: &Desk, program: &[&str], user: &str, command: &[&str]) -> Command {
        let config = self.files.path("config");
        let options = [
            "-F",
            config.to_str().unwrap(),
            "-l",
            user,
            "remote.mock.test",
        ];
        desk.command([program, &options, command].concat())
    }

    /// Copies a file of the desk to where both users can read it.
    fn share(&self, name: &str, file: &str) -> PathBuf {
        self.files.write(name, std::fs::read(file).unwrap())
    }

    fn listeners(&self, desk: &Desk) -> String {
        let network = format!("--net=/proc/{}/ns/net", self.network.pid());
        desk.ok(["nsenter", &network, "ss", "-Hltn"])
    }
}

#[test]
fn terraform_and_az_are_the_run_within_its_limits() {
    let cloud = Cloud::start();
    let Machine {
        sandbox, identity, ..
    } = Machine::laptop(&cloud);
    let desk = Desk::new(sandbox);
    let remote = Remote::start(&desk);
    lead_to(&cloud, &remote.network.pid().to_string());
    let reachable = |path: &str| {
        format!(
            "/run/tools/clients/{}",
            path.split_once("/clients/").unwrap().1
        )
    };
    let providers = tools::installed("conda/providers");
    for link in std::fs::read_dir(&providers).unwrap().flatten() {
        let target = reachable(link.path().read_link().unwrap().to_str().unwrap());
        symlink(target, remote.files.bin().join(link.file_name())).unwrap();
    }
    let settings = std::fs::read_to_string(desk.0.var("TF_CLI_CONFIG_FILE")).unwrap();
    let settings = remote.files.write(
        "terraformrc",
        settings.replace(&providers, remote.files.bin().to_str().unwrap()),
    );
    let authority = remote.share("ca.pem", &desk.0.var("SSL_CERT_FILE"));
    let project = Project::reading_a_group("");
    remote.share(
        "alice/main.tf",
        project.path().join("main.tf").to_str().unwrap(),
    );
    let script = format!(
        "{} TF_CLI_CONFIG_FILE={settings:?} SSL_CERT_FILE={authority:?} {} plan && echo $ARM_MSI_ENDPOINT && {AZ_TOKEN}",
        desk.terraforms_variables().join(" "),
        reachable(&tools::installed("conda/bin/terraform")),
    );

    let allowed = format!("{},{}", cloud.arm.url(), cloud.graph.url());
    let flags = [
        "azbroker",
        "ssh",
        "--subscription-id",
        SECOND_SUBSCRIPTION,
        "--allow-resources",
        &allowed,
    ];
    let output = complete(&mut remote.ssh(&desk, &flags, "alice", &[&script]));
    let output = output.exits(1).says(&["allow_resources"]);
    assert_mentions(
        &output.stdout,
        &[SECOND_SUBSCRIPTION, EXISTING_GROUP, STANDARD_URL],
    );
    cloud.assert_arm_called_only_by(&identity);
}

#[test]
fn a_start_up_file_does_not_give_a_command_the_machines_credential_back() {
    let (desk, _mocks) = desk();
    let remote = Remote::start(&desk);
    (remote.files).write(
        "alice/.bashrc",
        format!("export ARM_CLIENT_SECRET={CLIENT_SECRET}"),
    );
    let run =
        |program: &[&str]| complete(&mut remote.ssh(&desk, program, "alice", &["env"])).success();
    assert_mentions(&run(&["ssh"]).stdout, &[CLIENT_SECRET]);
    let lent = run(&["azbroker", "ssh"]).stdout;
    assert!(lent.contains("AZBROKER_RUN") && !lent.contains(CLIENT_SECRET));
}

#[test]
fn the_other_user_gets_nothing_and_a_killed_run_leaves_nothing() {
    let (desk, _mocks) = desk();
    let remote = Remote::start(&desk);
    let script = format!("{AZ_TOKEN}; echo is up; exec sleep 60");
    let own = format!("-oSetEnv=ARM_CLIENT_SECRET={CLIENT_SECRET} ARM_CLIENT_ID=theirs");
    let mut run = Process::spawn(&mut remote.ssh(
        &desk,
        &["azbroker", "ssh", "-p", "admin", &own],
        "alice",
        &[&script],
    ));
    wait_for_client(&mut run, "the command", |run| {
        run.stdout().contains("is up")
    });
    Claims::of(run.stdout().lines().next().unwrap()).assert_is(&Identity::other_person());
    assert_mentions(&run.stderr(), &["in place of", "ARM_CLIENT_SECRET"]);

    let listeners = remote.listeners(&desk);
    let addresses = Vec::from_iter(
        listeners
            .lines()
            .map(|line| line.split_whitespace().nth(3).unwrap()),
    );
    assert_eq!(
        addresses.len(),
        3,
        "the relay, the run and the standard port: {listeners}"
    );
    for address in &addresses {
        let ask =
            format!("curl -sS -H Metadata:true http://{address}{TOKEN_PATH}?resource={VAULT}");
        let answer = complete(&mut remote.ssh(&desk, &["ssh"], "bob", &[&ask])).success();
        assert_mentions(&answer.stdout, &["not_admitted"]);
    }

    // With no terminal the command outlives its connection, and its own broker with it.
    run.kill();
    wait_until("the relay to end", || {
        remote.listeners(&desk).lines().count() == 2
    });
    let left = remote.listeners(&desk);
    let own_port = addresses
        .iter()
        .find(|it| left.contains(**it) && !it.ends_with(":16925"));
    let ask = format!(
        "curl -sS -H Metadata:true http://{}{TOKEN_PATH}?resource={STORAGE}",
        own_port.unwrap()
    );
    let answer = complete(&mut remote.ssh(&desk, &["ssh"], "alice", &[&ask])).success();
    assert_mentions(&answer.stdout, &["no run is lent"]);
}

#[test]
fn a_shell_and_a_command_are_as_with_ssh_and_no_socket_is_left() {
    let (desk, _mocks) = desk();
    let remote = Remote::start(&desk);
    let lend = ["azbroker", "ssh"];
    let words = [
        "printf",
        "'%s|'",
        r#""a  b""#,
        "$USER",
        r"'\!';",
        "exit",
        "3",
    ];
    for program in [&["ssh"][..], &lend] {
        let output = complete(&mut remote.ssh(&desk, program, "alice", &words)).exits(3);
        assert_eq!(output.stdout, r"a  b|alice|\!|");
    }
    // Debian's profile replaces `PATH` in a login shell.
    let shell =
        Process::spawn_with_input(&mut remote.ssh(&desk, &lend, "alice", &[]), AZ_TOKEN).wait();
    Claims::of(shell.success().stdout.lines().last().unwrap()).assert_is(&Identity::person());
    complete(&mut remote.ssh(&desk, &lend, "bob", &["true"]))
        .exits(127)
        .says(&["no azbroker", "install"]);
    wait_until("the sockets to go", || {
        desk.ok([
            "find",
            "/tmp",
            "-maxdepth",
            "1",
            "-newer",
            remote.files.path("config").to_str().unwrap(),
            "-name",
            "azbroker-*.sock",
        ])
        .is_empty()
    });
}
