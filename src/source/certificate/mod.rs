//! Client certificates: reading them, and signing assertions with them.
