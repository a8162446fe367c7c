//! `allow_resources` and `allow_tenants`. An empty list allows everything.

use crate::token::{Code, Failure, Id, Resource};

#[derive(Clone, Debug)]
pub struct Allowed {
    pub resources: Vec<Resource>,
    pub tenants: Vec<Id>,
}

impl Allowed {
    pub(super) fn new(
        mut resources: Vec<Resource>,
        tenants: Vec<Id>,
        arm_spellings: Vec<Resource>,
    ) -> Self {
        if resources
            .iter()
            .any(|resource| arm_spellings.contains(resource))
        {
            resources.extend(arm_spellings);
        }
        Self { resources, tenants }
    }

    pub fn resource(&self, resource: &Resource) -> Result<(), Failure> {
        if self.resources.is_empty() || self.resources.contains(resource) {
            return Ok(());
        }
        Err(Failure::new(
            Code::NotAllowed,
            format!("the resource {resource} is not in allow_resources"),
            "add it there, spelled exactly so",
        ))
    }

    /// `None` is a tenant that is not known, which no list allows.
    pub fn tenant(&self, tenant: Option<&Id>) -> Result<(), Failure> {
        if self.tenants.is_empty() || tenant.is_some_and(|tenant| self.tenants.contains(tenant)) {
            return Ok(());
        }
        let (cause, fix) = match tenant {
            Some(tenant) => (
                format!("the tenant {tenant} is not in allow_tenants"),
                "add it there",
            ),
            None => (
                "the token's tenant is not known, and allow_tenants is set".into(),
                "set tenant_id",
            ),
        };
        Err(Failure::new(Code::NotAllowed, cause, fix))
    }

    pub(super) fn first_resource(&self, arm: &Resource) -> Resource {
        match self.resources.first() {
            Some(first) if !self.resources.contains(arm) => first.clone(),
            _ => arm.clone(),
        }
    }
}
