//! Ansible's Azure collection, in its default mode and with `auth_source=msi`.

use crate::clients::ansible::{assert_read_in_the_second_subscription, read_a_group, set_up};
use kit::rig::*;
use kit::*;

const MSI: &str = "auth_source=msi";

/// With no broker, `msi` cannot work on a machine that has no managed identity.
/// Under `exec` it must act as the default mode does.
fn assert_both_modes_agree(cloud: &Cloud, machine: &Machine, arguments: &str) {
    let check = |output| assert_read_in_the_second_subscription(cloud, machine, output);
    machine.alone_and_under_exec(&[], &[], read_a_group(cloud, arguments), check);
    check(machine.exec(&[], never_asking_imds(read_a_group(cloud, MSI))));
}

fn assert_follows_az(cloud: &Cloud, mut machine: Machine) {
    let choose = words(["az", "account", "set", "-s", SECOND_SUBSCRIPTION]);
    machine.run_without_broker(choose).success();
    set_up(cloud, &mut machine);
    assert_both_modes_agree(cloud, &machine, "");
}

#[test]
fn as_a_person() {
    let cloud = Cloud::start();
    assert_follows_az(&cloud, Machine::laptop(&cloud));
}

#[test]
fn as_a_service_principal_that_az_is_signed_in_as() {
    let cloud = Cloud::start();
    assert_follows_az(&cloud, Machine::az_pipeline(&cloud));
}

#[test]
fn as_a_service_principal_with_a_secret() {
    let cloud = Cloud::start();
    let mut pipeline = Machine::pipeline(&cloud);
    set_up(&cloud, &mut pipeline);
    // Ansible has its own names for what the job gives Terraform.
    pipeline
        .sandbox
        .set("ARM_SUBSCRIPTION_ID", SECOND_SUBSCRIPTION)
        .set("AZURE_SUBSCRIPTION_ID", SECOND_SUBSCRIPTION)
        .set("AZURE_TENANT", TENANT)
        .set("AZURE_CLIENT_ID", &pipeline.identity.client_id)
        .set("AZURE_SECRET", CLIENT_SECRET)
        .set("AZURE_CLOUD_ENVIRONMENT", cloud.arm.url());
    assert_both_modes_agree(&cloud, &pipeline, "disable_instance_discovery=true");
}

/// The host names its own token endpoint in a variable, so the SDK never asks the metadata address.
fn assert_msi_gets_the_hosts_identity(cloud: &Cloud, mut host: Machine) {
    set_up(cloud, &mut host);
    host.sandbox
        .unset("ARM_SUBSCRIPTION_ID")
        .set("AZURE_SUBSCRIPTION_ID", SECOND_SUBSCRIPTION);
    host.alone_and_under_exec(&[], &[], read_a_group(cloud, MSI), |output| {
        assert_read_in_the_second_subscription(cloud, &host, output);
    });
}

#[test]
fn msi_as_a_person_in_cloud_shell() {
    let cloud = Cloud::start();
    let shell = Machine::hosted(&cloud, Identity::person(), ManagedIdentity::cloud_shell());
    assert_msi_gets_the_hosts_identity(&cloud, shell);
}

#[test]
fn msi_as_a_container_apps_service_principal() {
    let cloud = Cloud::start();
    assert_msi_gets_the_hosts_identity(&cloud, Machine::container_app(&cloud));
}
