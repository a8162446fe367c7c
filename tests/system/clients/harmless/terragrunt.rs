//! Terragrunt, with one unit in each of two tenants. Each keeps its state in its own tenant's storage account.

use kit::rig::*;
use kit::*;

/// Each unit's storage account, tenant and subscription.
const UNITS: [(&str, &str, &str); 2] = [
    (Blob::ACCOUNT, TENANT, SUBSCRIPTION),
    (
        Blob::OTHER_TENANT_ACCOUNT,
        OTHER_TENANT,
        OTHER_TENANT_SUBSCRIPTION,
    ),
];

fn unit(root: &Project, (account, tenant, subscription): (&str, &str, &str)) -> Project {
    let (container, key) = (Blob::CONTAINER, Blob::KEY);
    let config = format!(
        r#"remote_state {{
  backend  = "azurerm"
  generate = {{ path = "backend.tf", if_exists = "overwrite" }}
  config = {{
    tenant_id            = "{tenant}"
    subscription_id      = "{subscription}"
    storage_account_name = "{account}"
    container_name       = "{container}"
    key                  = "{key}"
    use_azuread_auth     = true
  }}
}}
"#
    );
    let unit = root.subfolder();
    unit.write("terragrunt.hcl", &config);
    unit
}

fn assert_applies_both_units(cloud: &Cloud, machine: &Machine, flags: &[&str]) {
    let root = Project::empty();
    let units = UNITS.map(|row| unit(&root, row));
    let assert_state_callers = || {
        let calls = cloud.blob.server.take_requests();
        for (account, tenant, _) in UNITS {
            let own: Vec<_> = calls
                .iter()
                .filter(|call| Blob::is_for(call, account))
                .collect();
            assert!(!own.is_empty(), "nobody used {account}");
            for call in own {
                let claims = call.claims().expect("a live token");
                claims.assert_is(&machine.identity.in_tenant(tenant));
            }
        }
        assert!(!cloud.blob.is_leased());
    };

    // The providers come later, because `init` would ask the registry for them.
    let init = root.terragrunt_all(&["init", "-reconfigure"]);
    machine.alone_and_under_exec(&[], flags, init, |_| assert_state_callers());

    for (unit, (_, tenant, subscription)) in units.iter().zip(UNITS) {
        let settings = format!("tenant_id = {tenant:?}\nsubscription_id = {subscription:?}");
        unit.read_a_group("main", &settings);
    }
    machine.alone_and_under_exec(&[], flags, root.terragrunt_all(&["apply"]), |_| {
        assert_state_callers();
        for (_, tenant, subscription) in UNITS {
            cloud.assert_subscription_used_only_by(
                subscription,
                &machine.identity.in_tenant(tenant),
            );
        }
        cloud.arm.take_requests();
    });
}

#[test]
fn as_a_person() {
    let cloud = Cloud::start();
    assert_applies_both_units(&cloud, &Machine::laptop(&cloud), &[]);
}

#[test]
fn as_a_service_principal_whose_tenants_are_listed() {
    let cloud = Cloud::start();
    let flags = ["--allow-tenants", &format!("{TENANT},{OTHER_TENANT}")];
    assert_applies_both_units(&cloud, &Machine::pipeline(&cloud), &flags);
}

#[test]
fn as_a_service_principal() {
    let cloud = Cloud::start();
    assert_applies_both_units(&cloud, &Machine::pipeline(&cloud), &[]);
}
