//! What a caller of the token endpoint sees: dialects, the cache, deadlines and limits.

mod azd_dialect;
mod cache;
mod deadlines;
mod dialects;
mod graph;
mod limits;
