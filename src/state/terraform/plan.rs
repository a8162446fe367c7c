//! What `terraform show -json` prints for a saved plan or a state.

use std::collections::HashMap;

use super::wanted::Wanted;
use super::{provider_of, remote_state};
use crate::state::error::Unreadable;
use crate::state::finding::Findings;
use crate::state::keys::Provider;
use crate::state::rules::Violation;
use crate::state::rules::walk::{self, Spot};
use crate::state::terms::{Location, Meaning, Omission};
use crate::state::tree::{Entry, Node, json};

pub(crate) fn read(text: &str, findings: &mut Findings) -> Result<(), Unreadable> {
    let tree = json::parse(text, 1)?;
    let plan = tree.root();
    for path in [
        "values/root_module",
        "planned_values/root_module",
        "prior_state/values/root_module",
    ] {
        plan.all(path)
            .for_each(|module| read_resources(module, findings));
    }
    for change in ["resource_changes", "resource_drift"]
        .into_iter()
        .flat_map(|list| remote_states(plan, list))
    {
        for values in change
            .all("change/before")
            .chain(change.all("change/after"))
        {
            remote_state::judge(address_of(change), values, findings);
        }
    }
    if let Some(configuration) = plan.get("configuration") {
        findings.omissions.push(Omission::PlanBackend);
        let mut wanted = read_providers(configuration, findings);
        let is_azure =
            |entry: Entry| Provider::of_source(source_of(entry.value)) == Provider::Service;
        let are_for_azure = configuration.entries_at("provider_config").any(is_azure);
        let root = configuration
            .get("root_module")
            .map(|module| read_module("", module, &mut wanted, findings));
        for variable in plan.entries_at("variables") {
            if let Some((wanted, value)) = root.as_ref().zip(variable.value.get("value")) {
                // A plan leaves out the locals through which a variable can reach a provider, so its name counts too.
                read_variable(
                    "variables",
                    variable.key,
                    value,
                    wanted,
                    are_for_azure,
                    findings,
                );
            }
        }
    }
    findings.keep_worst_of_each();
    Ok(())
}

fn read_resources(module: Node, findings: &mut Findings) {
    for resource in remote_states(module, "resources") {
        resource
            .all("values")
            .for_each(|values| remote_state::judge(address_of(resource), values, findings));
    }
    module
        .all("child_modules")
        .flat_map(Node::children)
        .for_each(|child| read_resources(child, findings));
}

fn remote_states<'a>(parent: Node<'a>, list: &'a str) -> impl Iterator<Item = Node<'a>> {
    parent
        .all(list)
        .flat_map(Node::children)
        .filter(|resource| resource.literal("type") == Some(remote_state::TYPE))
}

fn address_of(resource: Node<'_>) -> &str {
    resource.literal("address").unwrap_or(remote_state::TYPE)
}

fn source_of(provider: Node<'_>) -> &str {
    provider
        .literal("full_name")
        .or_else(|| provider.literal("name"))
        .unwrap_or_default()
}

/// Returns the variables that the providers use as credentials, by the address of their module.
fn read_providers<'a>(
    configuration: Node<'a>,
    findings: &mut Findings,
) -> HashMap<&'a str, Wanted> {
    let mut wanted: HashMap<_, Wanted> = HashMap::new();
    for entry in configuration.entries_at("provider_config") {
        let (provider, name) = (
            provider_of(source_of(entry.value)),
            format!("provider {}", entry.key),
        );
        let wanted = wanted
            .entry(entry.value.literal("module_address").unwrap_or_default())
            .or_default();
        for expressions in entry.value.all("expressions") {
            walk::settings(provider, expressions, &mut |spot| {
                if spot.fault.is_credential()
                    && let Some(reference) = reference_of(spot.node)
                {
                    wanted.add(&reference, spot.fault);
                }
                spot.violation().into_iter().for_each(|violation| {
                    findings.push(&name, Location::Plan, spot.meaning, violation)
                });
            });
        }
    }
    wanted
}

/// Returns the module's own variables that end up as credentials, in it or in a module that it calls.
fn read_module(
    address: &str,
    module: Node,
    by_module: &mut HashMap<&str, Wanted>,
    findings: &mut Findings,
) -> Wanted {
    let mut wanted = by_module.remove(address).unwrap_or_default();
    // A data source with a count of 0 is nowhere else in the plan.
    for resource in remote_states(module, "resources").filter(|resource| {
        resource.literal("expressions/backend/constant_value") == Some("azurerm")
    }) {
        let address = format!(
            "{address}{}{}",
            if address.is_empty() { "" } else { "." },
            address_of(resource)
        );
        for config in resource.all("expressions/config/constant_value") {
            walk::settings(Provider::TerraformBackend, config, &mut |spot| {
                if let Some(violation) = spot.violation() {
                    findings.push(&address, Location::Plan, spot.meaning, violation);
                }
            });
        }
    }
    for call in module.entries_at("module_calls") {
        let inner = format!(
            "{address}{}module.{}",
            if address.is_empty() { "" } else { "." },
            call.key
        );
        let Some(called) = call.value.get("module") else {
            continue;
        };
        let passed = read_module(&inner, called, by_module, findings);
        for argument in call.value.entries_at("expressions") {
            if let Some(value) = argument.value.get("constant_value") {
                read_variable(&inner, argument.key, value, &passed, false, findings);
            } else if let Some(reference) = reference_of(argument.value) {
                passed
                    .from(&format!("var.{}", argument.key))
                    .for_each(|(rest, fault)| wanted.add(&format!("{reference}{rest}"), fault));
            }
        }
    }
    for variable in module.entries_at("variables") {
        if let Some(default) = variable.value.get("default") {
            read_variable(
                if address.is_empty() {
                    "variables"
                } else {
                    address
                },
                variable.key,
                default,
                &wanted,
                false,
                findings,
            );
        }
    }
    wanted
}

/// The first of an expression's references is the whole one, and the rest are its prefixes.
fn reference_of(expression: Node) -> Option<String> {
    let whole = expression.get("references")?.children().next()?.text();
    Some(whole.replace('[', ".").replace([']', '"'], ""))
}

pub(super) fn read_variable(
    place: &str,
    name: &str,
    value: Node,
    wanted: &Wanted,
    are_for_azure: bool,
    findings: &mut Findings,
) {
    let mut add = |spot: Spot| {
        if let Some(secret) = spot.violation().filter(Violation::is_clear_credential) {
            findings.push(place, Location::Plan, Meaning::Guessed, secret);
        }
    };
    let variable = Entry {
        key: name,
        line: value.line(),
        value,
    };
    walk::setting(Provider::Variables { are_for_azure }, variable, &mut add);
    wanted.credentials_in("var", variable, &mut add);
}
