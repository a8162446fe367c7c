//! Which identity is chosen, and that it never changes silently.

mod changes;
mod choice;
mod scenarios;
mod several;
