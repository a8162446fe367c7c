//! Where tokens come from.

mod certificate;
