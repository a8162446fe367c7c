//! What stands in the way of one route.

pub(super) struct Objection {
    pub what: String,
    /// How the user can take it away.
    pub way_out: String,
    /// Only the user can tell whether it is real, so the way out may be to choose that route.
    pub is_doubt: bool,
}

impl Objection {
    pub(super) fn new(what: String, way_out: &str) -> Self {
        Self {
            what,
            way_out: way_out.into(),
            is_doubt: false,
        }
    }

    pub(super) fn doubt(what: String, way_out: &str) -> Self {
        Self {
            is_doubt: true,
            ..Self::new(what, way_out)
        }
    }
}
