//! Living with profiles: signing them in and out, changing them, and describing them.

pub(crate) mod login;
