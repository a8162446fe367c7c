use kit::rig::*;
use kit::*;

use super::{Recipe, assert_secret_only_in, shell};

const HEADING: &str = "Clean a Pulumi stack";
const PROGRAM: &str =
    "import pulumi_azure_native as azure\n\nazure.resources.ResourceGroup(\"managed\")\n";

/// Gives a new stack a provider with the secret, by an import as a migration would.
fn import_script(stack: &str) -> String {
    let provider = json!({
        "urn": format!("urn:pulumi:{stack}::app::pulumi:providers:azure-native::p"),
        "custom": true,
        "id": "00000000-0000-0000-0000-000000000001",
        "type": "pulumi:providers:azure-native",
        "inputs": {"clientSecret": CLIENT_SECRET},
    });
    let export = json!({"version": 3, "deployment": {"resources": [provider]}});
    format!("pulumi stack init -- {stack}; echo '{export}' | pulumi stack import --stack={stack}")
}

#[test]
fn the_recipe_cures_a_stack_whose_secret_was_rotated() {
    let cloud = Cloud::start();
    let runner = Machine::runner(&cloud);
    let stack = Stack::project("azure-native", PROGRAM).init(&runner);
    let (folder, backend) = (stack.path(), stack.backend());
    let (client, tenant) = (Identity::app().client_id, TENANT);
    let deploy = format!(
        "pulumi config set-all --plaintext azure-native:clientSecret={CLIENT_SECRET} \
           --plaintext azure-native:clientId={client} --plaintext azure-native:tenantId={tenant}
         pulumi up -yf
         pulumi config rm azure-native:clientId
         pulumi stack export --file \"$HOME/before\"
         pulumi stack init other"
    );
    shell(&runner, &folder, &deploy).success();
    cloud.assert_arm_called_only_by(&Identity::app());
    cloud.entra.change_app(|app| app.secret = "rotated".into());

    let mut recipe = Recipe::new(HEADING, &runner, &folder);
    let report = recipe
        .next("check --stacks")
        .exits(1)
        .says(&["stack 2 of 2"])
        .stdout;
    assert_mentions(
        &report,
        &[
            "Pulumi.prod.yaml:",
            "organization/app/prod:",
            "clear-credential: clientSecret",
        ],
    );
    recipe.next("config rm").success();
    recipe
        .next("scrub --stacks --write .")
        .success()
        .says(&["1 stack scrubbed, 1 with nothing to remove"]);
    recipe.next("refresh").success();
    cloud.assert_arm_called_only_by(&runner.identity);
    assert!(cloud.has_group(Stack::GROUP));

    // An import writes the checkpoint's keys with capitals.
    let restore = "pulumi stack import --stack prod --file \"$HOME/before\"; rm \"$HOME/before\"";
    shell(&runner, &folder, restore).success();
    let check_file = || {
        runner
            .sandbox
            .run(["state", "check", stack.checkpoint().to_str().unwrap()])
    };
    // After an import, an old Pulumi spells this key with a capital.
    let checkpoint = std::fs::read_to_string(stack.checkpoint()).unwrap();
    assert_eq!(checkpoint.contains("\"Latest\""), !tools::is_pulumi_new());
    assert_mentions(&check_file().exits(1).stdout, &["clientSecret"]);
    recipe.next("scrub - |").success();
    check_file().success();
    recipe.end();

    shell(&runner, &folder, "azbroker state check --stacks .").success();
    let named = [
        "/.local/share/azbroker/backups/",
        "/.pulumi/history/",
        "/.pulumi/backups/",
        ".bak",
    ];
    assert_secret_only_in(&runner, &[&folder, &backend, runner.sandbox.root()], &named);
}

#[test]
fn a_locked_stack_and_one_with_pending_operations_are_refused_and_the_rest_is_scrubbed() {
    let cloud = Cloud::start();
    let runner = Machine::runner(&cloud);
    let project = Stack::project("azure-native", PROGRAM);
    let (folder, backend) = (project.path(), project.backend());
    let setup = ["-dash", "locked", "pending"].map(import_script).join("\n");
    shell(&runner, &folder, &setup).success();
    let lock = backend.join(".pulumi/locks/organization/app/locked/1.json");
    std::fs::create_dir_all(lock.parent().unwrap()).unwrap();
    std::fs::write(
        &lock,
        r#"{"pid":1,"username":"u","hostname":"h","timestamp":"2026-01-02T03:04:05Z"}"#,
    )
    .unwrap();
    let checkpoint = |stack: &str| backend.join(format!(".pulumi/stacks/app/{stack}.json"));
    let read = |stack| std::fs::read_to_string(checkpoint(stack)).unwrap();
    let mut state: Value = serde_json::from_str(&read("pending")).unwrap();
    let group =
        json!({"urn": "urn:pulumi:pending::app::a:b:C::c", "custom": true, "type": "a:b:C"});
    state["checkpoint"]["Latest"]["pending_operations"] =
        json!([{"resource": group, "type": "creating"}]);
    std::fs::write(checkpoint("pending"), state.to_string()).unwrap();
    let before = ["locked", "pending"].map(read);

    let scrub = shell(&runner, &folder, "azbroker state scrub --stacks --write").exits(1);
    let scrub = scrub.says(&[
        "app/locked was not scrubbed: it is locked",
        "app/pending was not scrubbed: it has pending",
        "1 stack scrubbed",
    ]);

    assert_no_secrets(&(scrub.stderr + &read("-dash")));
    let pipe =
        "pulumi stack export -s pending | azbroker state scrub - | pulumi stack import -s pending";
    shell(&runner, &folder, pipe)
        .exits(tools::pulumis_failure())
        .says(&["stdin was not scrubbed: it has pending"]);
    assert_eq!(["locked", "pending"].map(read), before);
    assert!(lock.exists());
}

#[test]
fn the_stacks_of_an_azblob_backend_are_checked_and_scrubbed_under_exec() {
    let cloud = Cloud::start();
    let runner = Machine::runner(&cloud);
    let azurite = Azurite::start(&runner);
    runner.exec(&[], azurite.round_trip("state", "")).success();
    let project = Stack::project("azure-native", PROGRAM);
    let (account, address) = (Azurite::ACCOUNT, &azurite.address);
    project.use_backend(&format!(
        "azblob://state?storage_account={account}&domain={address}&protocol=https"
    ));
    let under_exec = |script: &str| {
        let (folder, binary) = (project.path(), azbroker());
        let script = format!("cd {folder:?}; azbroker() {{ {binary:?} \"$@\"; }}; {script}");
        runner.exec(&[], never_asking_imds(words(["/bin/sh", "-ec", &script])))
    };
    under_exec(&import_script("prod")).success();

    assert_mentions(
        &under_exec("azbroker state check --stacks").exits(1).stdout,
        &["clientSecret"],
    );
    under_exec("azbroker state scrub --stacks --write")
        .success()
        .says(&["1 stack scrubbed"]);

    let export = under_exec("pulumi stack export --stack prod")
        .success()
        .stdout;
    assert_mentions(&export, &["pulumi:providers:azure-native::p"]);
    assert_no_secrets(&export);
}

#[test]
fn an_update_that_the_import_overwrites_fails_the_scrub_and_the_fix_brings_it_back() {
    let cloud = Cloud::start();
    let runner = Machine::runner(&cloud);
    let project = Stack::project(
        "azure-native",
        "import pulumi\n\npulumi.export('by', 'colleague')\n",
    );
    let folder = project.path();
    shell(&runner, &folder, &import_script("prod")).success();
    let real = tools::pulumi();
    project.write(
        "late",
        &format!("#!/bin/sh\n[ \"$2\" != import ] || {real} up -yf >&2\nexec {real} \"$@\"\n"),
    );

    let scrub = "mkdir bin; install late bin/pulumi; PATH=$PWD/bin:$PATH azbroker state scrub --stacks --write";
    let said = shell(&runner, &folder, scrub)
        .exits(1)
        .says(&["may have overwritten"])
        .stderr;

    let output = || {
        shell(&runner, &folder, "pulumi stack output --json")
            .success()
            .json()
    };
    assert_eq!(output(), json!({}));
    let words = Vec::from_iter(said.split_whitespace()).join(" ");
    let newest = format!(
        "$(ls {}/.pulumi/history/app/prod/*.checkpoint.json | tail -1)",
        project.backend().display()
    );
    shell(
        &runner,
        &folder,
        &words.split('`').nth(1).unwrap().replace("FILE", &newest),
    )
    .success();
    assert_eq!(output(), json!({"by": "colleague"}));
}

#[test]
fn a_path_picks_its_projects_stacks_out_of_a_shared_backend() {
    let cloud = Cloud::start();
    let runner = Machine::runner(&cloud);
    let project = Stack::project("azure-native", PROGRAM);
    let other = "mkdir ../other; sed 's/name: app/name: other/' Pulumi.yaml >../other/Pulumi.yaml; cd ../other; pulumi stack init dev";
    shell(
        &runner,
        &project.path(),
        &format!("{}; {other}", import_script("prod")),
    )
    .success();
    let run = |arguments: &str| {
        shell(
            &runner,
            &project.path().join(".."),
            &format!("azbroker state {arguments}"),
        )
    };

    run("check --stacks other")
        .success()
        .says(&["stack 1 of 1: organization/other/dev"]);
    run("check --stacks app")
        .exits(1)
        .says(&["stack 1 of 1: organization/app/prod"]);
    run("scrub --stacks --write app")
        .success()
        .says(&["1 stack scrubbed, 0 with"]);
    run("check --stacks app other")
        .success()
        .says(&["stack 2 of 2"]);
}

#[test]
fn a_stack_that_needs_the_broker_fails_the_gate_until_it_is_scrubbed() {
    let cloud = Cloud::start();
    let runner = Machine::runner(&cloud);
    let project = Stack::project("azure-native", PROGRAM);
    let needs_broker =
        r#""useMsi":"true","msiEndpoint":"http://127.0.0.1:16925/metadata/identity/oauth2/token""#;
    let import = import_script("prod")
        .replace("azure-native", "azuread")
        .replace(&format!("\"clientSecret\":{CLIENT_SECRET:?}"), needs_broker);
    let run = |script: &str| shell(&runner, &project.path(), script);
    run(&import).success();
    let gate = format!(
        "azbroker state check --fail-on pinned-endpoint {:?}",
        project.checkpoint()
    );

    assert_mentions(
        &run(&gate).exits(1).stdout,
        &["pinned-endpoint: msiEndpoint"],
    );
    run("azbroker state scrub --stacks --write").success();
    run(&gate).success();
    assert!(!run("pulumi stack export").success().stdout.contains("Msi"));
}
