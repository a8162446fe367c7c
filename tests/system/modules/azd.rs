//! The real azd provisions under the broker as it does with a sign-in of its own.

use super::public_cloud::PublicCloud;
use crate::clients::routes::oidc_job;
use kit::rig::*;
use kit::*;

const BICEP: &str = "targetScope = 'subscription'
param principalId string
param principalType string
resource role 'Microsoft.Authorization/roleAssignments@2022-04-01' = {
  name: guid(principalId)
  properties: { principalId: principalId, principalType: principalType, roleDefinitionId: 'reader' }
}
";
const PARAMETERS: &str = r#"{"parameters": {
  "principalId": {"value": "${AZURE_PRINCIPAL_ID}"},
  "principalType": {"value": "${AZURE_PRINCIPAL_TYPE}"}
}}"#;

struct Desk {
    cloud: Cloud,
    public: PublicCloud,
    machine: Machine,
}

impl Desk {
    /// Its project keeps azd's environment in blob storage.
    fn new(machine: impl FnOnce(&Cloud) -> Machine) -> Self {
        let (cloud, public) = (Cloud::start(), PublicCloud::start());
        let mut machine = machine(&cloud);
        let (sandbox, dotnet) = (&mut machine.sandbox, tools::installed("bicep"));
        let bicep = format!(
            "#!/bin/sh\nexec {dotnet}/lib/dotnet/dotnet exec {dotnet}/libexec/bicep/bicep.dll \"$@\"\n"
        );
        let bicep = sandbox.write_program("bicep", &bicep);
        let path = format!("{}:{}", sandbox.var("PATH"), tools::installed("azd/bin"));
        sandbox
            .attach(&public)
            .set("PATH", path)
            .set("AZD_BICEP_TOOL_PATH", bicep)
            .set("AZD_SKIP_UPDATE_CHECK", "true")
            .set("AZURE_DEV_COLLECT_TELEMETRY", "no")
            .set("DOTNET_ROLL_FORWARD", "Major")
            .set("DOTNET_SYSTEM_GLOBALIZATION_INVARIANT", "1");
        let desk = Self {
            cloud,
            public,
            machine,
        };
        desk.write_project("bicep");
        desk.machine.sandbox.write("infra/main.bicep", BICEP);
        desk.machine
            .sandbox
            .write("infra/main.parameters.json", PARAMETERS);
        desk
    }

    fn write_project(&self, provider: &str) {
        let (account, container, suffix) =
            (Blob::ACCOUNT, Blob::CONTAINER, self.cloud.blob.suffix());
        let project = format!(
            "name: app\ninfra: {{provider: {provider}}}\nstate:\n  remote:\n    backend: AzureBlobStorage\n    \
             config: {{accountName: {account}, containerName: {container}, endpoint: '{suffix}'}}\n"
        );
        self.machine.sandbox.write("azure.yaml", project);
    }

    /// A script that signs in by `login`, and provisions a new environment.
    fn script(login: &str, environment: &str) -> Words {
        let script = format!(
            "{login} && azd env new {environment} --subscription {SUBSCRIPTION} --location westeurope --no-prompt && azd provision --no-prompt"
        );
        words(["/bin/sh", "-c", &script])
    }

    #[track_caller]
    fn assert_provisioned_as(&self, principal_type: &str) {
        let (parameters, identity) = (self.public.deployed_parameters(), &self.machine.identity);
        assert_eq!(parameters["principalId"]["value"], identity.object_id);
        assert_eq!(parameters["principalType"]["value"], principal_type);
        // azd also lists a person's subscriptions in each of their other tenants.
        for call in self.public.arm.take_requests() {
            if call.path.contains(SUBSCRIPTION) {
                call.claims().expect("a live token").assert_is(identity);
            }
        }
        assert_called_only_by(&self.cloud.blob.server, identity);
    }

    /// The broker goes first, so that azd has no sign-in of its own to fall back on.
    #[track_caller]
    fn assert_same_as_alone(&self, login: &str, alone: &str, principal_type: &str) {
        self.machine
            .exec(&[], Self::script(login, "brokered"))
            .success();
        self.assert_provisioned_as(principal_type);
        assert!(!self.machine.sandbox.home().join(".azd/auth.json").exists());
        self.machine
            .run_without_broker(Self::script(alone, "alone"))
            .success();
        self.assert_provisioned_as(principal_type);
    }

    #[track_caller]
    fn assert_provisions_with_terraform(&self) {
        self.write_project("terraform");
        let module = Project::reading_a_group("");
        let sandbox = &self.machine.sandbox;
        std::fs::remove_dir_all(sandbox.path("infra")).unwrap();
        sandbox.write(
            "infra/main.tf",
            std::fs::read(module.path().join("main.tf")).unwrap(),
        );
        sandbox.write("infra/main.tfvars.json", "{}");
        self.cloud.arm.take_requests();
        self.machine
            .exec(&[], Self::script("true", "terraform"))
            .success();
        self.cloud.assert_arm_called_only_by(&self.machine.identity);
    }

    #[track_caller]
    fn assert_provisions_with_terraform_as_alone(&self) {
        self.assert_provisions_with_terraform();
        let script = Self::script("true", "terraform-alone");
        self.machine.run_without_broker(script).success();
        self.cloud.assert_arm_called_only_by(&self.machine.identity);
    }
}

fn login_with_a_secret(app: &Identity) -> String {
    format!(
        r#"azd auth login --tenant-id {TENANT} --client-id {} --client-secret "$ARM_CLIENT_SECRET""#,
        app.client_id
    )
}

#[test]
fn as_a_person() {
    let desk = Desk::new(Machine::laptop);
    desk.assert_same_as_alone(
        "azd auth login",
        "azd config set auth.useAzCliAuth true",
        "User",
    );
    desk.assert_provisions_with_terraform_as_alone();
}

#[test]
fn as_an_application() {
    let desk = Desk::new(Machine::pipeline);
    let login = login_with_a_secret(&desk.machine.identity);
    desk.assert_same_as_alone(&login, &login, "ServicePrincipal");
    desk.assert_provisions_with_terraform_as_alone();
}

#[test]
fn as_a_managed_identity() {
    let desk = Desk::new(Machine::container_app);
    let login = "azd auth login --managed-identity";
    // Alone, azd provisions only if it is told the client id.
    let alone = "azd auth login --managed-identity --client-id";
    let alone = format!("{alone} {}", desk.machine.identity.client_id);
    desk.assert_same_as_alone(login, &alone, "ServicePrincipal");
    // Alone, azurerm cannot call this host's identity endpoint.
    desk.assert_provisions_with_terraform();
}

#[test]
fn as_a_job_with_oidc_that_runs_azds_own_pipeline() {
    let issuer = Issuer::github();
    let desk = Desk::new(|cloud| oidc_job(cloud, &issuer));
    let client = &desk.machine.identity.client_id;
    let login = format!(
        "azd auth login --tenant-id {TENANT} --client-id {client} --federated-credential-provider github"
    );
    desk.assert_same_as_alone(&login, &login, "ServicePrincipal");
    desk.assert_provisions_with_terraform_as_alone();
}

#[test]
fn the_users_own_sign_in_is_not_used_and_their_settings_are_shared() {
    let desk = Desk::new(Machine::pipeline);
    let (machine, sh) = (&desk.machine, |script| words(["/bin/sh", "-c", script]));
    let other = login_with_a_secret(&Identity::other_app());
    machine.run_without_broker(sh(&other)).success();
    machine
        .exec(&[], sh(&other))
        .exits(1)
        .says(&["another identity"]);

    let script = Desk::script(
        "azd auth logout && azd config set defaults.location northeurope",
        "dev",
    );
    machine.exec(&[], script).success();

    desk.assert_provisioned_as("ServicePrincipal");
    let alone = machine.run_without_broker(sh(
        "azd config get defaults.location && azd auth login --check-status",
    ));
    assert_mentions(
        &alone.success().stdout,
        &["northeurope", &Identity::other_app().client_id],
    );
}

#[test]
fn a_token_is_for_the_tenant_that_was_named_or_is_refused_in_a_hook_too() {
    let ask = format!("azd auth token --tenant-id {OTHER_TENANT} --output json");
    let desk = Desk::new(Machine::pipeline);
    let project =
        format!("name: app\nhooks:\n  preprovision: {{shell: sh, run: '{ask} > hook.json'}}\n");
    desk.machine.sandbox.write("azure.yaml", project);
    let script = format!(
        "azd env new dev --subscription {SUBSCRIPTION} --no-prompt && azd hooks run preprovision && {ask} > own.json"
    );
    desk.machine
        .exec(&[], words(["/bin/sh", "-c", &script]))
        .success();
    for file in ["hook.json", "own.json"] {
        let reply: Value =
            serde_json::from_slice(&std::fs::read(desk.machine.sandbox.path(file)).unwrap())
                .unwrap();
        Claims::of(reply["token"].as_str().unwrap())
            .assert_is(&desk.machine.identity.in_tenant(OTHER_TENANT));
    }

    let hosted = Desk::new(Machine::container_app);
    hosted.machine.exec(&[], words(ask.split(' '))).exits(1);
}

#[test]
fn its_own_sign_in_is_a_source() {
    let mut desk = Desk::new(Machine::pipeline);
    let machine = &mut desk.machine;
    let login = login_with_a_secret(&machine.identity);
    machine
        .run_without_broker(words(["/bin/sh", "-c", &login]))
        .success();
    machine
        .sandbox
        .unset("ARM_CLIENT_SECRET")
        .unset("ARM_CLIENT_ID");

    assert_eq!(whoami(&machine.sandbox)["source"], "azd");
    get_token(&machine.sandbox)
        .claims()
        .assert_is(&machine.identity);
}
