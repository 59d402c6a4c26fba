#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| sessiondb_fuzz::binary(input));
