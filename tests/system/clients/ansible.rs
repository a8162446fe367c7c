//! Ansible's Azure collection works in the run's subscription.

use kit::rig::*;
use kit::*;

/// Gives the machine what Ansible needs, and points the collection at the mock cloud.
pub fn set_up(cloud: &Cloud, machine: &mut Machine) {
    let path = format!("{}:/usr/bin:/bin", machine.sandbox.bin().display());
    machine
        .sandbox
        .set("PYTHONPATH", tools::program("ansible"))
        .set("PYTHONDONTWRITEBYTECODE", "1")
        .set("MOCK_ARM_URL", cloud.arm.url())
        .set("MOCK_ENTRA_URL", cloud.entra.url())
        .set("LC_ALL", "C.UTF-8")
        .set("PATH", path);
}

/// A task that reads a resource group, with these further arguments.
pub fn read_a_group(cloud: &Cloud, arguments: &str) -> Words {
    let [ansible, python] =
        ["ansible", "python"].map(|name| tools::installed(&format!("ansible/bin/{name}")));
    let interpreter = format!("ansible_python_interpreter={python}");
    let arm = cloud.arm.url();
    let task = format!("name={EXISTING_GROUP} cloud_environment={arm} {arguments}");
    let module = "azure.azcollection.azure_rm_resourcegroup_info";
    words([
        &ansible,
        "localhost",
        "-e",
        &interpreter,
        "-m",
        module,
        "-a",
        &task,
    ])
}

/// Checks and clears ARM's calls. The second subscription is not the one that a task would take by chance.
#[track_caller]
pub fn assert_read_in_the_second_subscription(cloud: &Cloud, machine: &Machine, output: Output) {
    assert_mentions(&output.success().stdout, &[SECOND_SUBSCRIPTION]);
    cloud.assert_subscription_used_only_by(SECOND_SUBSCRIPTION, &machine.identity);
    assert!(cloud.calls_in(SUBSCRIPTION).is_empty());
    cloud.arm.take_requests();
}

#[test]
fn a_task_gets_the_runs_subscription_and_not_the_first_that_arm_lists() {
    let cloud = Cloud::start();
    let mut pipeline = Machine::pipeline(&cloud);
    set_up(&cloud, &mut pipeline);
    for mode in ["auth_source=msi", ""] {
        let task = never_asking_imds(read_a_group(&cloud, mode));
        let output = pipeline.exec(&["--subscription-id", SECOND_SUBSCRIPTION], task);
        assert_read_in_the_second_subscription(&cloud, &pipeline, output);
    }
}
