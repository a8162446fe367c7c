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
        .next("scrub --stacks --write")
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
    assert!(
        std::fs::read_to_string(stack.checkpoint())
            .unwrap()
            .contains("\"Latest\"")
    );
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
