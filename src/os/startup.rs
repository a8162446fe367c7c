//! What a system needs before any of our own code runs.

use std::process::ExitCode;

/// Sets the process up, and runs `main`. There must be no other thread yet.
pub(crate) fn enter(main: fn() -> ExitCode) -> ExitCode {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    if cfg!(target_feature = "crt-static") {
        use_built_in_resolvers();
    }
    if cfg!(windows) {
        with_unix_stack(main)
    } else {
        main()
    }
}

/// The limits on nesting, as in a query, count on the 8 MiB that Unix gives. Windows gives 1 MiB.
fn with_unix_stack(main: fn() -> ExitCode) -> ExitCode {
    match std::thread::Builder::new().stack_size(8 << 20).spawn(main) {
        Ok(thread) => thread
            .join()
            .unwrap_or_else(|panic| std::panic::resume_unwind(panic)),
        Err(_) => main(),
    }
}

/// A static glibc would load the modules that the host's nsswitch.conf names. They are built for
/// the host's glibc, and can crash ours.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
fn use_built_in_resolvers() {
    use std::ffi::{c_char, c_int};

    unsafe extern "C" {
        fn __nss_configure_lookup(database: *const c_char, services: *const c_char) -> c_int;
    }
    // `passwd` is read for the home folder when HOME is not set.
    for (database, services) in [(c"hosts", c"files dns"), (c"passwd", c"files")] {
        // SAFETY: both strings end in a zero and are static, and there is no other thread yet.
        unsafe { __nss_configure_lookup(database.as_ptr(), services.as_ptr()) };
    }
}
