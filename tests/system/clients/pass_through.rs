//! Calls that the stand-in `az` hands to the real one.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use kit::rig::*;
use kit::*;

const LIST_GROUPS: [&str; 7] = ["az", "group", "list", "--query", "[].id", "-o", "tsv"];

fn existing_group_in(subscription: &str) -> String {
    format!("/subscriptions/{subscription}/resourceGroups/{EXISTING_GROUP}\n")
}

fn files_in(folder: &Path) -> BTreeMap<PathBuf, String> {
    let entries = walkdir::WalkDir::new(folder).into_iter().flatten();
    let files = entries.filter(|entry| entry.file_type().is_file());
    let read = |path: &Path| String::from_utf8_lossy(&std::fs::read(path).unwrap()).into();
    files
        .map(|file| (file.path().to_owned(), read(file.path())))
        .collect()
}

#[test]
fn a_call_runs_as_the_brokers_identity_and_leaves_the_users_profile_alone() {
    let cloud = Cloud::start();
    let mut laptop = Machine::laptop(&cloud);
    let sandbox = laptop.sandbox.use_secret(&Identity::app());
    // A plain `az login` would pick the first subscription, so use the second.
    sandbox.set("ARM_SUBSCRIPTION_ID", SECOND_SUBSCRIPTION);
    let profile = sandbox.path("home/.azure");
    let before = files_in(&profile);
    let exec = sandbox.exec([]);

    let groups = exec.cmd.run(LIST_GROUPS).success();

    assert_eq!(groups.stdout, existing_group_in(SECOND_SUBSCRIPTION));
    cloud.assert_arm_called_only_by(&Identity::app());
    let shown = exec
        .cmd
        .run(["az", "account", "show", "--query", "id", "-o", "tsv"]);
    assert_eq!(shown.success().stdout.trim(), SECOND_SUBSCRIPTION);
    let private = files_in(&sandbox.path("tmp"));
    assert!(
        private
            .keys()
            .any(|path| path.ends_with("azureProfile.json"))
    );
    private.values().for_each(|text| assert_no_secrets(text));
    exec.finish(0).success();
    assert!(files_in(&profile) == before, "the user's profile changed");
    wait_until("the private profile to go", || {
        std::fs::read_dir(sandbox.path("tmp")).unwrap().count() == 0
    });
}

#[test]
fn a_call_keeps_the_users_other_tenants_when_az_is_the_source() {
    let cloud = Cloud::start();
    let laptop = Machine::laptop(&cloud);
    let elsewhere = [
        &LIST_GROUPS[..],
        &["--subscription", OTHER_TENANT_SUBSCRIPTION],
    ]
    .concat();

    let groups = laptop.exec(&[], words(elsewhere)).success();

    assert_eq!(groups.stdout, existing_group_in(OTHER_TENANT_SUBSCRIPTION));
    cloud.assert_arm_called_only_by(&laptop.identity.in_tenant(OTHER_TENANT));
}

#[test]
fn a_persons_calls_run_in_the_runs_subscription_and_leave_their_default_alone() {
    let cloud = Cloud::start();
    let laptop = Machine::laptop(&cloud);
    let profile = || std::fs::read(laptop.sandbox.path("home/.azure/azureProfile.json")).unwrap();
    let (before, exec) = (
        profile(),
        laptop
            .sandbox
            .exec(["--subscription-id", SECOND_SUBSCRIPTION]),
    );
    assert_eq!(
        exec.cmd.run(LIST_GROUPS).success().stdout,
        existing_group_in(SECOND_SUBSCRIPTION)
    );
    cloud.assert_arm_called_only_by(&laptop.identity);

    az(
        &exec,
        &format!("account set -s {OTHER_TENANT_SUBSCRIPTION}"),
    )
    .success();
    assert_eq!(
        exec.cmd.run(LIST_GROUPS).success().stdout,
        existing_group_in(OTHER_TENANT_SUBSCRIPTION)
    );
    cloud.assert_arm_called_only_by(&laptop.identity.in_tenant(OTHER_TENANT));
    files_in(&laptop.sandbox.path("tmp"))
        .values()
        .for_each(|text| assert_no_secrets(text));
    exec.finish(0).success();

    assert_eq!(profile(), before);
    assert_eq!(
        laptop
            .run_without_broker(words(LIST_GROUPS))
            .success()
            .stdout,
        existing_group_in(SUBSCRIPTION)
    );
}

#[test]
fn az_2_45_signs_its_private_profile_in_to_the_broker() {
    let cloud = Cloud::start();
    let pipeline = Machine::pipeline(&cloud);
    let _az = RealAz::install_old(&pipeline.sandbox, &cloud);
    let groups = pipeline.exec(&[], words(LIST_GROUPS)).success();
    assert_eq!(groups.stdout, existing_group_in(SUBSCRIPTION));
    cloud.assert_arm_called_only_by(&pipeline.identity);
}

#[test]
fn a_script_can_change_the_subscription_but_not_the_identity() {
    let cloud = Cloud::start();
    let runner = Machine::runner(&cloud);
    RealAz::install(&runner.sandbox, &cloud);
    let exec = runner.sandbox.exec([]);
    let az = |line: &str| exec.cmd.run(line.split(' '));

    az("az login --use-device-code")
        .exits(1)
        .says(&["azbroker", "cannot be changed"]);
    az("az logout").success().says(&["stays signed in"]);
    az("az login --identity").success();
    az(&format!("az account set -s {SECOND_SUBSCRIPTION}")).success();

    assert_eq!(az("az account show").json()["id"], SECOND_SUBSCRIPTION);
    let groups = exec.cmd.run(LIST_GROUPS).success();
    assert_eq!(groups.stdout, existing_group_in(SECOND_SUBSCRIPTION));
    cloud.assert_arm_called_only_by(&runner.identity);
    exec.finish(0).success();
}

#[test]
fn first_calls_made_at_once_all_succeed() {
    let cloud = Cloud::start();
    let runner = Machine::runner(&cloud);
    RealAz::install(&runner.sandbox, &cloud);
    let script = r#""$@" & "$@" & "$@" & wait"#;

    let shell = [&["/bin/sh", "-c", script, "sh"][..], &LIST_GROUPS].concat();
    let groups = runner.exec(&[], words(shell)).success();

    let expected = existing_group_in(SUBSCRIPTION).repeat(3);
    assert_eq!(groups.stdout, expected, "{}", groups.stderr);
    cloud.assert_arm_called_only_by(&runner.identity);
}

#[test]
fn under_limits_a_persons_call_gets_its_tokens_from_the_broker() {
    let cloud = Cloud::start();
    let laptop = Machine::laptop(&cloud);
    let log = laptop.sandbox.path("audit.log");
    let audited = ["--audit-log", log.to_str().unwrap()];

    let only_vault = [&audited[..], &["--allow-resources", VAULT]].concat();
    let delete = words(["az", "group", "delete", "--yes", "--name", EXISTING_GROUP]);
    laptop
        .exec(&only_vault, delete)
        .exits(1)
        .says(&["allow_resources"]);
    assert!(cloud.calls_in(SUBSCRIPTION).is_empty());
    wait_until("the refusal's line", || {
        std::fs::read_to_string(&log)
            .unwrap()
            .contains("not_allowed")
    });

    let groups = laptop.exec(&audited, words(LIST_GROUPS)).success();
    assert_eq!(groups.stdout, existing_group_in(SUBSCRIPTION));
    cloud.assert_arm_called_only_by(&laptop.identity);
}

/// `terraform plan` of `project` after `first`, in one script.
fn plan_after(first: &str, project: &Project) -> Words {
    let script = format!("set -e; {first}; exec \"$@\"");
    [
        words(["/bin/sh", "-c", &script, "sh"]),
        project.terraform(["plan"]),
    ]
    .concat()
}

#[test]
fn after_account_set_terraform_is_refused_with_a_fix_that_works() {
    let cloud = Cloud::start();
    let (mut job, issuer) = (Machine::bare(&cloud, Identity::app()), Issuer::github());
    job.sandbox
        .name_client(&Identity::app())
        .attach(&issuer)
        .set("ARM_USE_OIDC", "true")
        .unset("ARM_SUBSCRIPTION_ID");
    let project = Project::reading_a_group("");
    let (set, fix) = (
        format!("az account set -s {SECOND_SUBSCRIPTION}"),
        format!("ARM_SUBSCRIPTION_ID={SECOND_SUBSCRIPTION}"),
    );
    for (machine, flags) in [
        (Machine::laptop(&cloud), &[][..]),
        (job, &["--subscription-id", SUBSCRIPTION]),
    ] {
        machine
            .exec(flags, plan_after(&set, &project))
            .exits(1)
            .says(&[&fix]);
        assert!(cloud.calls_in(SUBSCRIPTION).is_empty());
        machine
            .exec(flags, plan_after(&format!("{set}; export {fix}"), &project))
            .success();
        cloud.assert_subscription_used_only_by(SECOND_SUBSCRIPTION, &machine.identity);
        cloud.arm.take_requests();
    }
}

/// A script's lines that sign in to a new folder, which has the settings of the mock cloud.
fn login_in_own_folder(flags: &str) -> String {
    format!(
        r#"export AZURE_CONFIG_DIR="$HOME/own"; /bin/mkdir -p "$HOME/own"
        (cd "$HOME/.azure"; /bin/cp config clouds.config versionCheck.json ../own)
        az login {flags} -o none"#
    )
}

#[test]
fn a_script_that_signs_in_to_a_folder_of_its_own_is_that_account() {
    let cloud = Cloud::start();
    let client = Identity::app().client_id;
    let login = login_in_own_folder(&format!(
        "--service-principal -u {client} -p {CLIENT_SECRET} --tenant {TENANT}"
    ));
    Machine::laptop(&cloud)
        .exec(&[], plan_after(&login, &Project::reading_a_group("")))
        .success();
    cloud.assert_subscription_used_only_by(SUBSCRIPTION, &Identity::app());
}

#[test]
fn on_the_oidc_route_such_a_script_is_refused_with_a_fix_that_works() {
    let cloud = Cloud::start();
    let (mut job, issuer) = (Machine::az_pipeline(&cloud), Issuer::github());
    job.sandbox.attach(&issuer);
    let project = Project::reading_a_group("");
    let script = || plan_after(&login_in_own_folder("--use-device-code"), &project);

    job.exec(&[], script())
        .exits(1)
        .says(&["AZURE_CONFIG_DIR", "--via cli"]);
    assert!(cloud.calls_in(SUBSCRIPTION).is_empty());
    job.exec(&["--via", "cli"], script()).success();
    cloud.assert_subscription_used_only_by(SUBSCRIPTION, &Identity::person());
}

#[test]
fn azurerm_takes_no_subscription_that_an_application_was_not_given() {
    let cloud = Cloud::start();
    let mut pipeline = Machine::pipeline(&cloud);
    pipeline
        .sandbox
        .unset("ARM_SUBSCRIPTION_ID")
        .set("ARM_TENANT_ID", OTHER_TENANT);
    let project = Project::reading_a_group("");
    let plan = || project.terraform(["plan"]);
    for output in [
        pipeline.run_without_broker(plan()),
        pipeline.exec(&[], plan()),
    ] {
        output
            .exits(1)
            .says(&["subscription ID could not be determined"]);
    }
    assert!(cloud.calls_in(OTHER_TENANT_SUBSCRIPTION).is_empty());
}
