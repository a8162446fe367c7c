#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| azbroker::fuzzing::far_end(data));
