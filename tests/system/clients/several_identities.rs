//! Real clients in environments that name several applications, or hold what is meant for CI.

use super::routes::oidc_job;
use kit::rig::*;
use kit::*;

fn python(code: &str) -> Words {
    words([&*tools::installed("python/bin/python"), "-c", code])
}

const TOKEN_WITHOUT_HOST: &str = "from azure.identity import DefaultAzureCredential as D
print(D(exclude_managed_identity_credential=True, disable_instance_discovery=True).get_token('https://vault.azure.net/.default').token)";

#[test]
fn a_provider_block_signs_in_as_a_second_application_by_the_jobs_assertion() {
    let (cloud, issuer, other) = (Cloud::start(), Issuer::github(), Identity::other_app());
    let job = oidc_job(&cloud, &issuer);
    let project = Project::reading_a_group("");
    project.read_a_group(
        "second",
        &format!(
            "client_id = {:?}\nsubscription_id = {SECOND_SUBSCRIPTION:?}",
            other.client_id
        ),
    );
    job.alone_and_under_exec(&[], &[], project.terraform(["plan"]), |_| {
        cloud.assert_subscription_used_only_by(SUBSCRIPTION, &job.identity);
        cloud.assert_subscription_used_only_by(SECOND_SUBSCRIPTION, &other);
        cloud.arm.take_requests();
    });
}

#[test]
fn terraform_and_an_sdk_are_each_their_own_familys_application() {
    let (cloud, issuer, other) = (Cloud::start(), Issuer::github(), Identity::other_app());
    let mut job = oidc_job(&cloud, &issuer);
    job.sandbox
        .set("AZURE_CLIENT_ID", &other.client_id)
        .set("AZURE_TENANT_ID", TENANT)
        .set("AZURE_CLIENT_SECRET", CLIENT_SECRET);
    let project = Project::reading_a_group("");
    job.alone_and_under_exec(&[], &[], project.terraform(["plan"]), |_| {
        drop(cloud.assert_arm_called_only_by(&job.identity))
    });
    // With no broker the SDK would ask Microsoft about the mock's authority.
    let script = words([
        &*tools::installed("python/bin/python"),
        &tools::program("get_token.py"),
        "default",
        "sync",
        "https://vault.azure.net/.default",
    ]);
    job.exec(&[], script).claims().assert_is(&other);
}

#[test]
fn a_laptop_plans_with_the_switch_and_ids_of_ci_or_a_tenants_domain() {
    let cloud = Cloud::start();
    let (mut laptop, project) = (Machine::laptop(&cloud), Project::reading_a_group(""));
    laptop
        .sandbox
        .name_client(&Identity::app())
        .set("ARM_USE_OIDC", "true")
        .set("ARM_TENANT_ID", "mock.example");
    laptop.alone_and_under_exec(&[], &[], project.terraform(["plan"]), |_| {
        drop(cloud.assert_arm_called_only_by(&laptop.identity))
    });
}

#[test]
fn pythons_default_credential_works_with_managed_identity_excluded() {
    let cloud = Cloud::start();
    let (laptop, pipeline) = (Machine::laptop(&cloud), Machine::pipeline(&cloud));
    laptop.alone_and_under_exec(&[], &[], python(TOKEN_WITHOUT_HOST), |output| {
        _ = output.claims().assert_is(&laptop.identity)
    });
    pipeline
        .exec(&[], python(TOKEN_WITHOUT_HOST))
        .claims()
        .assert_is(&pipeline.identity);
}
