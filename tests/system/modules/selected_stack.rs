//! `exec` reads the stack that a current Pulumi CLI has selected.

use kit::rig::*;

#[test]
fn the_stack_that_pulumi_uses_is_the_one_whose_secret_is_named() {
    let cloud = Cloud::start();
    let mut laptop = Machine::laptop(&cloud);
    let stack = Stack::with_a_resource_group(&laptop, "");
    stack.configure(&laptop, "azure-native:clientSecret", "stored");
    let link = laptop.sandbox.path("link");
    std::os::unix::fs::symlink(stack.path(), &link).unwrap();
    let (program, folder) = (tools::pulumi(), link.display().to_string());
    let pulumi = |args: &[&str]| words([&[&*program, "-C", &folder], args].concat());
    let assert_uses = |machine: &Machine, name: &str| {
        let used = machine.run_without_broker(pulumi(&["stack", "--show-name"]));
        assert_eq!(used.success().stdout.trim(), name);
        let shown = machine.exec(&[], pulumi(&["refresh", "--help"])).success();
        assert_eq!(
            shown.stderr.contains("clientSecret"),
            name == Stack::NAME,
            "{}",
            shown.stderr
        );
    };

    laptop
        .run_without_broker(pulumi(&["stack", "init", "dev"]))
        .success();
    assert_uses(&laptop, "dev");
    laptop
        .run_without_broker(pulumi(&["stack", "select", Stack::NAME]))
        .success();
    assert_uses(&laptop, Stack::NAME);
    laptop.sandbox.set("PULUMI_STACK", "dev");
    assert_uses(&laptop, "dev");
}
