//! Real clients against the real binary, on loopback mocks.
