#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| azbroker::fuzzing::saved_plan(data));
