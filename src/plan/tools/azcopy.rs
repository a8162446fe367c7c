//! azcopy signs in only when it is told how. Its managed-identity mode ignores a tenant.

use super::{Draft, Tool};
use crate::model::Failure;
use crate::vars;

pub(super) struct Azcopy;

impl Tool for Azcopy {
    fn prepare(&self, draft: &mut Draft) -> Result<(), Failure> {
        let users_mode = draft.own.text(vars::AZCOPY_AUTO_LOGIN_TYPE);
        let wants_az = draft.own.text(vars::AZCOPY_TENANT_ID).is_some()
            || users_mode.is_some_and(|mode| mode.eq_ignore_ascii_case("AZCLI"));
        let uses_az = wants_az && draft.facts.stand_in().is_some();
        draft.set(
            vars::AZCOPY_AUTO_LOGIN_TYPE,
            if uses_az { "AZCLI" } else { "MSI" },
        );
        Ok(())
    }
}
