//! Profiles, with the real `az` and Terraform.

use kit::rig::*;
use kit::*;

#[test]
fn two_commands_give_terraform_a_named_identity_and_leave_the_users_az_alone() {
    let cloud = Cloud::start();
    let mut laptop = Machine::bare(&cloud, Identity::person());
    let sandbox = laptop.sandbox.unset("ARM_SUBSCRIPTION_ID");
    // The user's own az is an application, so a token of the person can only be the profile's.
    RealAz::install(sandbox, &cloud).log_in(sandbox, &Identity::app());
    let users = || {
        ["azureProfile.json", "config", "msal_token_cache.json"]
            .map(|name| std::fs::read(sandbox.home().join(".azure").join(name)).ok())
    };
    let before = users();
    sandbox
        .run([
            "login",
            "prod",
            "--subscription-id",
            "Mock Two",
            "--",
            "--use-device-code",
        ])
        .success();
    let token = || sandbox.run(["token", "-p", "prod"]).success().stdout;
    let first = token();
    sandbox
        .run(["login", "prod", "--mfa", "--", "--use-device-code"])
        .success();
    assert_ne!(token(), first);
    assert!(cloud.entra.requests().iter().any(|request| {
        request
            .form("claims")
            .is_some_and(|claims| claims.contains("p1"))
    }));
    assert!(users() == before, "the user's az changed");

    cloud.arm.take_requests();
    let projects = [(); 2].map(|()| Project::reading_a_group(""));
    let plans =
        [(&["-p", "prod"][..], &projects[0]), (&[], &projects[1])].map(|(flags, project)| {
            Process::spawn(&mut laptop.exec_command(flags, project.terraform(["plan"])))
        });
    for plan in plans {
        plan.wait_within(CLIENT_PATIENCE).success();
    }
    laptop
        .exec(&["-p", "prod"], words(["az", "group", "list"]))
        .success();
    cloud.assert_subscription_used_only_by(SECOND_SUBSCRIPTION, &Identity::person());
    cloud.assert_subscription_used_only_by(SUBSCRIPTION, &Identity::app());

    laptop.sandbox.run(["logout", "prod"]).success();
    failed_exec(&laptop.sandbox, ["-p", "prod"]).says(&["azbroker login prod"]);
    get_token(&laptop.sandbox)
        .claims()
        .assert_is(&Identity::app());
}
