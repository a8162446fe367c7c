//! A machine for each source. Terraform cannot see which one stands behind the broker, so it plans through one.

use rcgen::{CertificateParams, KeyPair, PKCS_RSA_SHA256};

use kit::rig::*;
use kit::*;

/// Sets up a machine with one source, and hands it over while the source's mocks live.
pub type Source = fn(&Cloud, &mut dyn FnMut(Machine));

pub const ALL: [Source; 9] = [
    |cloud, work| work(Machine::laptop(cloud)),
    |cloud, work| work(Machine::runner(cloud)),
    |cloud, work| work(Machine::pipeline(cloud)),
    container_app,
    cloud_shell,
    certificate,
    github_actions,
    workload_identity,
    azd,
];

fn container_app(cloud: &Cloud, work: &mut dyn FnMut(Machine)) {
    work(Machine::container_app(cloud));
}

fn cloud_shell(cloud: &Cloud, work: &mut dyn FnMut(Machine)) {
    let host = ManagedIdentity::cloud_shell();
    work(Machine::hosted(cloud, Identity::person(), host));
}

fn certificate(cloud: &Cloud, work: &mut dyn FnMut(Machine)) {
    let key = KeyPair::generate_for(&PKCS_RSA_SHA256).unwrap();
    let certificate = CertificateParams::default().self_signed(&key).unwrap();
    let der = certificate.der().to_vec();
    cloud.entra.change_app(|app| app.certificates.push(der));
    let mut machine = application(cloud);
    let pem = key.serialize_pem() + &certificate.pem();
    let path = machine.sandbox.write("app.pem", pem);
    machine.sandbox.set("ARM_CLIENT_CERTIFICATE_PATH", path);
    work(machine);
}

fn github_actions(cloud: &Cloud, work: &mut dyn FnMut(Machine)) {
    let (mut machine, issuer) = (application(cloud), Issuer::github());
    machine.sandbox.attach(&issuer).set("ARM_USE_OIDC", "true");
    work(machine);
}

fn workload_identity(cloud: &Cloud, work: &mut dyn FnMut(Machine)) {
    let mut machine = application(cloud);
    let path = machine.sandbox.write("assertion", assertion(3600));
    machine.sandbox.set("AZURE_FEDERATED_TOKEN_FILE", path);
    work(machine);
}

fn azd(cloud: &Cloud, work: &mut dyn FnMut(Machine)) {
    let mut machine = Machine::bare(cloud, Identity::person());
    let azd = machine.sandbox.azd();
    azd.log_in(Identity::person());
    work(machine);
}

fn application(cloud: &Cloud) -> Machine {
    let mut machine = Machine::bare(cloud, Identity::app());
    machine.sandbox.name_client(&machine.identity);
    machine
}

#[test]
fn azurerm_plans_through_a_container_apps_identity() {
    let (cloud, project) = (Cloud::start(), Project::reading_a_group(""));
    container_app(&cloud, &mut |machine| {
        let plan = machine.exec(&[], project.terraform(["plan"])).success();
        assert_mentions(&plan.stdout, &[SUBSCRIPTION, EXISTING_GROUP]);
        cloud.assert_arm_called_only_by(&machine.identity);
    });
}
