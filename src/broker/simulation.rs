//! A seeded simulation of the broker on a paused clock.
