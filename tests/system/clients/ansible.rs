//! Ansible's Azure collection works in the run's subscription.

use kit::rig::*;
use kit::*;

#[test]
fn a_task_gets_the_runs_subscription_and_not_the_first_that_arm_lists() {
    let cloud = Cloud::start();
    let mut pipeline = Machine::pipeline(&cloud);
    let trusted = pipeline.sandbox.var("SSL_CERT_FILE");
    pipeline
        .sandbox
        .set("REQUESTS_CA_BUNDLE", trusted)
        .set("PYTHONPATH", tools::program("ansible"))
        .set("LC_ALL", "C.UTF-8")
        .set("PATH", "/usr/bin:/bin");
    let [ansible, python] =
        ["ansible", "python"].map(|name| tools::installed(&format!("ansible/bin/{name}")));
    let interpreter = format!("ansible_python_interpreter={python}");
    for mode in ["auth_source=msi", ""] {
        let task = format!(
            "name={EXISTING_GROUP} cloud_environment={} {mode}",
            cloud.arm.url()
        );
        let module = "azure.azcollection.azure_rm_resourcegroup_info";
        let command = words([
            &ansible,
            "localhost",
            "-e",
            &interpreter,
            "-m",
            module,
            "-a",
            &task,
        ]);
        let output = pipeline.exec(
            &["--subscription-id", SECOND_SUBSCRIPTION],
            never_asking_imds(command),
        );
        assert_mentions(&output.success().stdout, &[SECOND_SUBSCRIPTION]);
        cloud.assert_subscription_used_only_by(SECOND_SUBSCRIPTION, &pipeline.identity);
        assert!(cloud.calls_in(SUBSCRIPTION).is_empty());
    }
}
