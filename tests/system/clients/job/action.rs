//! The Action, under Node, with GitHub's files between its steps.

use super::runner::*;
use crate::clients::kubernetes::{api_server, kubelogin, write_kubeconfig};
use kit::rig::*;
use kit::*;

const PROVIDERS_TOKEN: &str =
    r#"curl -sSH Metadata:true "$ARM_MSI_ENDPOINT?resource=https://vault.azure.net""#;

/// A job that has `id-token: write`, and no setting for Azure.
struct Job {
    machine: Machine,
    release: Server,
}

impl Job {
    fn start(cloud: &Cloud, issuer: &Issuer) -> Self {
        let mut machine = Machine::bare(cloud, Identity::app());
        let sandbox = machine.sandbox.attach(issuer).unset("ARM_SUBSCRIPTION_ID");
        // A debug build is too large to pack for each test.
        let launcher = format!("#!/bin/sh\nexec {:?} \"$@\"\n", azbroker());
        let launcher = sandbox.write_program("built/azbroker", &launcher);
        let release = release_page(sandbox, &launcher);
        Self { machine, release }
    }

    fn uses(&mut self, inputs: &[(&str, &str)]) -> (Output, State) {
        use_action(&mut self.machine.sandbox, inputs)
    }

    #[track_caller]
    fn sign_in(&mut self, who: &Identity, subscription: &str) -> State {
        let (output, state) = self.uses(&ids(who, subscription));
        output.success().says(&["running as", &who.client_id]);
        state
    }

    fn run(&self, script: &str) -> Output {
        bash(&self.machine.sandbox, script)
    }

    #[track_caller]
    fn post(&mut self, state: State) {
        run_post(&mut self.machine.sandbox, state).success();
    }

    /// Checks `az`, the standard URL and Terraform.
    #[track_caller]
    fn assert_is(&self, cloud: &Cloud, who: &Identity, subscription: &str) {
        self.run(AZ_TOKEN).claims().assert_is(who);
        let reply = self.run(PROVIDERS_TOKEN).json();
        Claims::of(reply["access_token"].as_str().unwrap()).assert_is(who);
        cloud.arm.take_requests();
        let project = Project::reading_a_group("");
        let plan = self.run(&quoted(project.terraform(["plan"]))).success();
        assert_mentions(&plan.stdout, &[subscription]);
        cloud.assert_arm_called_only_by(who);
    }

    #[track_caller]
    fn assert_is_signed_out(&self) {
        self.run(AZ_TOKEN).exits(1).says(&["run has ended"]);
        assert!(!self.run(PROVIDERS_TOKEN).stdout.contains("access_token"));
        let exec = self.run(&format!("'{}' exec -- true", azbroker()));
        exec.exits(125).says(&["sign-in has ended"]);
    }
}

fn ids<'a>(who: &'a Identity, subscription: &'a str) -> Vec<(&'static str, &'a str)> {
    vec![
        ("client-id", &who.client_id),
        ("tenant-id", &who.tenant_id),
        ("subscription-id", subscription),
    ]
}

fn creds(who: &Identity) -> String {
    let creds = json!({
        "clientId": who.client_id,
        "clientSecret": CLIENT_SECRET,
        "tenantId": who.tenant_id,
        "subscriptionId": SUBSCRIPTION,
    });
    format!("{creds:#}")
}

#[test]
fn every_tool_is_signed_in_after_the_first_assertion_has_expired_and_post_leaves_nothing() {
    let (cloud, issuer, app) = (Cloud::start(), Issuer::github(), Identity::app());
    let (cluster, registry) = (api_server(), Registry::start());
    let mut job = Job::start(&cloud, &issuer);
    RealAz::install(&job.machine.sandbox, &cloud);
    write_kubeconfig(&job.machine, &cluster, "v1", kubelogin("azurecli", &[]));
    job.machine.sandbox.attach(&registry);

    issuer.set_lifetime(seconds(10));
    let state = job.sign_in(&app, SUBSCRIPTION);
    issuer.set_lifetime(seconds(300));
    let version = env!("CARGO_PKG_VERSION");
    let release = format!("/your-org/azbroker/releases/download/v{version}/");
    assert!(job.release.requests()[0].path.starts_with(&release));
    let first = Claims::of(cloud.entra.requests()[0].form("client_assertion").unwrap());
    wait_until("the first assertion to expire", || first.expired());

    job.assert_is(&cloud, &app, SUBSCRIPTION);
    let groups = job.run("azbroker whoami && az group list").success();
    assert_mentions(&groups.stdout, &[EXISTING_GROUP]);
    cloud.assert_arm_called_only_by(&app);
    job.run("kubectl get --raw /healthz").success();
    assert_called_only_by(&cluster, &app);
    let (crane, host) = (tools::installed("helpers/bin/crane"), Registry::HOST);
    let push = format!(
        "az acr login -n contoso -g {EXISTING_GROUP} --expose-token --query accessToken -o tsv |
            {crane} auth login {host} -u 00000000-0000-0000-0000-000000000000 --password-stdin
        {crane} pull --format=oci {host}/app:1 layout
        {crane} push layout {host}/app:2"
    );
    job.run(&push).success();
    let mut calls = registry.requests().into_iter();
    let pushed = calls.find(|call| call.method == "PUT").unwrap();
    pushed.claims().unwrap().assert_is(&app);

    job.post(state);
    job.machine.sandbox.assert_nothing_is_left();
    job.assert_is_signed_out();
}

#[test]
fn two_jobs_of_one_user_keep_their_own_identities_on_one_standard_port() {
    let (cloud, issuer) = (Cloud::start(), Issuer::github());
    let [mut one, mut other] = [(); 2].map(|()| Job::start(&cloud, &issuer));
    let (address, _) = fix_port(&mut one.machine.sandbox);
    for name in ["HOME", "TMPDIR"] {
        other
            .machine
            .sandbox
            .set(name, one.machine.sandbox.var(name));
    }
    other
        .machine
        .sandbox
        .set("AZBROKER_LISTEN", address.to_string());
    let abroad = Identity::app().in_tenant(OTHER_TENANT);

    let of_one = one.sign_in(&Identity::other_app(), SUBSCRIPTION);
    let of_other = other.sign_in(&abroad, OTHER_TENANT_SUBSCRIPTION);
    for job in [&one, &other] {
        let url = job.machine.sandbox.var("ARM_MSI_ENDPOINT");
        assert_eq!(url, format!("http://{address}{TOKEN_PATH}"));
    }
    one.assert_is(&cloud, &Identity::other_app(), SUBSCRIPTION);
    other.run(AZ_TOKEN).claims().assert_is(&abroad);

    one.post(of_one);
    one.assert_is_signed_out();
    other.assert_is(&cloud, &abroad, OTHER_TENANT_SUBSCRIPTION);
    other.post(of_other);
    one.machine.sandbox.assert_nothing_is_left();
}

#[test]
fn the_later_sign_in_holds_whatever_its_kind() {
    let (cloud, issuer) = (Cloud::start(), Issuer::github());
    let (app, other_app, assigned) = (
        Identity::app(),
        Identity::other_app(),
        Identity::assigned(1),
    );
    let imds = ManagedIdentity::imds([Identity::system(), assigned.clone()]);
    let mut job = Job::start(&cloud, &issuer);
    fix_port(job.machine.sandbox.attach(&imds));

    let mut states = vec![job.sign_in(&app, SECOND_SUBSCRIPTION)];
    let (with_secret, state) = job.uses(&[("creds", &creds(&other_app))]);
    states.push(state);
    let log = with_secret.success().stdout;
    assert_eq!(log, format!("::add-mask::{CLIENT_SECRET}\n"));
    assert_no_secrets(&job.run("unset ACTIONS_ID_TOKEN_REQUEST_TOKEN; env").stdout);
    job.assert_is(&cloud, &other_app, SUBSCRIPTION);

    let inputs = [
        ids(&assigned, SUBSCRIPTION),
        vec![("auth-type", "identity")],
    ];
    let (as_host, state) = job.uses(&inputs.concat());
    as_host.success();
    states.push(state);
    job.assert_is(&cloud, &assigned, SUBSCRIPTION);

    states.push(job.sign_in(&app, SECOND_SUBSCRIPTION));
    job.assert_is(&cloud, &app, SECOND_SUBSCRIPTION);

    let (with_no_ids, state) = job.uses(&[]);
    with_no_ids.exits(1);
    states.push(state);
    job.assert_is_signed_out();
    states.into_iter().rev().for_each(|state| job.post(state));
    job.machine.sandbox.assert_nothing_is_left();
}

#[test]
fn bad_inputs_fail_the_step_with_a_reason_and_stay_text() {
    let (cloud, issuer, app) = (Cloud::start(), Issuer::github(), Identity::app());
    let mut job = Job::start(&cloud, &issuer);
    let cut_off = creds(&app).replace("\",", "");
    let commands = "x\n::error::a ##[error]b $(touch ran)";
    let with = |input| [vec![input], ids(&app, SUBSCRIPTION)].concat();
    for (inputs, reason) in [
        (vec![("creds", cut_off.as_str())], "creds is unusable"),
        (with(("client-id", "")), "client-id"),
        (with(("subscription-id", "")), "allow-no-subscriptions"),
        (with(("auth-type", "user")), "IDENTITY"),
        (with(("enable-AzPSSession", "True")), "PowerShell"),
        (with(("environment", "azurestack")), "unknown cloud"),
        (with(("audience", "api://other")), "AADSTS700212"),
        (with(("expect-principal", TENANT)), "expect_principal"),
        (with(("tenant-id", commands)), "tenant"),
        (with(("subscription-id", commands)), "subscription"),
        (with(("subscription-id", "##[error]b")), "## [error]b"),
    ] {
        let (output, state) = job.uses(&inputs);
        let output = output.exits(1);
        let log = output.stdout + &output.stderr;
        assert_mentions(&log, &[reason]);
        assert_no_secrets(&log);
        let obeyed = |line: &&str| line.trim_start().starts_with("::") || line.contains("##[");
        assert_eq!(log.lines().filter(obeyed).count(), 1, "{log}");
        job.post(state);
    }
    assert!(!job.machine.sandbox.path("ran").exists());

    job.machine.sandbox.write("dist/SHA256SUMS", "");
    let (tampered, _) = job.uses(&ids(&app, SUBSCRIPTION));
    assert_mentions(&tampered.exits(1).stdout, &["does not match"]);

    let (installed, state) = job.uses(&[
        ("binary", azbroker()),
        ("client-id", &app.client_id),
        ("tenant-id", TENANT),
        ("environment", "azurecloud"),
        ("audience", "api://AzureADTokenExchange"),
        ("expect-principal", &app.object_id),
        ("allow-no-subscriptions", "true"),
    ]);
    installed.success();
    job.run(AZ_TOKEN).claims().assert_is(&app);

    job.machine.sandbox.set("AZURE_CLIENT_ID", &app.client_id);
    job.machine.sandbox.unset("AZBROKER_EXPORTED");
    let (unclear, _) = job.uses(&[("auth-type", "IDENTITY"), ("binary", "missing")]);
    assert_mentions(&unclear.exits(1).stdout, &["system-assigned"]);
    job.run(AZ_TOKEN).exits(1).says(&["run has ended"]);
    job.post(state);
}
