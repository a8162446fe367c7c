//! A stack gets the identity and the tenant that its run announced.

use kit::rig::*;
use kit::*;

#[test]
fn destroy_as_dev_never_gets_the_token_of_a_prod_run_that_holds_the_port() {
    own_network();
    let cloud = Cloud::start();
    let mut machine = Machine::pipeline(&cloud).on_the_standard_port();
    let (dev, prod) = (Identity::app(), Identity::other_app());
    let stack = Stack::with_an_entra_group(&machine, "");
    let up = stack.pulumi(["up", "-yf"]);
    machine.exec(&["--via", "endpoint"], up).success();
    assert_eq!(stack.stored_inputs("azuread")["msiEndpoint"], STANDARD_URL);
    assert_called_only_by(&cloud.graph, &dev);

    let prod_run = machine.sandbox.use_secret(&prod).exec([]);
    machine.sandbox.use_secret(&dev);
    let flags = ["--expect-principal", &dev.client_id];
    let destroy = machine.exec(&flags, stack.pulumi(["destroy", "-yf"]));

    destroy.success().says(&[&dev.client_id]);
    assert_called_only_by(&cloud.graph, &dev);
    prod_run.finish(0).success();
}

#[test]
fn two_stacks_update_at_once_as_two_identities() {
    own_network();
    let cloud = Cloud::start();
    let mut machine = Machine::pipeline(&cloud).on_the_standard_port();
    let runs = [
        (Identity::app(), SUBSCRIPTION),
        (Identity::other_app(), SECOND_SUBSCRIPTION),
    ];
    let stacks = [(); 2].map(|()| Stack::with_a_resource_group(&machine, ""));

    // ARM holds back its replies, so that both updates are under way together.
    cloud.arm.fail(Fault::Held);
    let mut updates = Vec::new();
    for ((identity, subscription), stack) in runs.iter().zip(&stacks) {
        machine.sandbox.use_secret(identity);
        let flags = ["--subscription-id", subscription];
        let mut command = machine.exec_command(&flags, stack.pulumi(["up", "-yf"]));
        let mut update = Process::spawn(&mut command);
        wait_for_client(&mut update, "a call to ARM", |_| {
            !cloud.calls_in(subscription).is_empty()
        });
        updates.push(update);
    }
    cloud.arm.heal();

    for ((identity, subscription), update) in runs.iter().zip(updates) {
        update.wait_within(CLIENT_PATIENCE).success();
        cloud.assert_subscription_used_only_by(subscription, identity);
    }
}

/// Runs `up` alone and `destroy` under the broker. Both must act in az's second tenant.
fn assert_uses_the_second_tenant(laptop: &Machine, stack: &Stack, service: &Server) {
    let guest = laptop.identity.in_tenant(OTHER_TENANT);
    let up = stack.pulumi(["up", "-yf"]);
    laptop.run_without_broker(up).success();
    assert_called_only_by(service, &guest);

    laptop.exec(&[], stack.pulumi(["destroy", "-yf"])).success();
    assert_called_only_by(service, &guest);
    laptop.exec(&[], stack.pulumi(["up", "-yf"])).success();
    assert_called_only_by(service, &guest);
}

#[test]
fn an_azuread_stack_whose_config_names_azs_second_tenant_acts_there() {
    let cloud = Cloud::start();
    let laptop = Machine::laptop(&cloud);
    let program = "import pulumi_azuread as azuread\n\n\
                   azuread.Group('admins', display_name='Admins', security_enabled=True)\n";
    let stack = Stack::project("azuread", program).init(&laptop);
    stack.configure(&laptop, "azuread:tenantId", OTHER_TENANT);

    assert_uses_the_second_tenant(&laptop, &stack, &cloud.graph);
}

#[test]
fn an_azure_native_stack_whose_config_names_azs_second_tenant_acts_there() {
    let cloud = Cloud::start();
    let laptop = Machine::laptop(&cloud);
    let stack = Stack::project("azure-native", DEFAULT_PROVIDER).init(&laptop);
    stack.configure(&laptop, "azure-native:tenantId", OTHER_TENANT);
    let key = "azure-native:subscriptionId";
    stack.configure(&laptop, key, OTHER_TENANT_SUBSCRIPTION);

    assert_uses_the_second_tenant(&laptop, &stack, &cloud.arm);
}

const DEFAULT_PROVIDER: &str =
    "import pulumi_azure_native as azure\n\nazure.resources.ResourceGroup('managed')\n";

#[test]
fn a_secret_in_the_stacks_config_gets_a_warning_before_the_command_starts() {
    let cloud = Cloud::start();
    let (laptop, app) = (Machine::laptop(&cloud), Identity::app());
    let stack = Stack::project("azure-native", DEFAULT_PROVIDER).init(&laptop);
    stack.configure(&laptop, "azure-native:tenantId", TENANT);
    stack.configure(&laptop, "azure-native:clientId", &app.client_id);
    let key = "azure-native:clientSecret";
    let set = stack.pulumi(["config", "set", "--secret", key, CLIENT_SECRET]);
    laptop.run_without_broker(set).success();

    let mut command = laptop.exec_command(&[], stack.pulumi(["up", "-yf"]));
    let mut update = Process::spawn(&mut command);
    wait_for_client(&mut update, "Pulumi's first line", |it| {
        !it.stdout().is_empty()
    });

    assert_mentions(&update.stderr(), &["Pulumi.prod.yaml", "clientSecret"]);
    update.wait_within(CLIENT_PATIENCE).success();
    // The warning is true: the provider signed in for itself.
    cloud.assert_subscription_used_only_by(SUBSCRIPTION, &app);
}
