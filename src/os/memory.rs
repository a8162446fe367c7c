//! Keeps a long-lived process small.

/// Left alone, glibc keeps a freed block of a megabyte once it has seen one, and gives each thread
/// a heap of its own. So each oversized reply could add to a daemon's memory for good.
pub(crate) fn return_large_blocks() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    for (option, value) in [(libc::M_MMAP_THRESHOLD, 128 * 1024), (libc::M_ARENA_MAX, 1)] {
        // SAFETY: the call takes no pointer.
        unsafe { libc::mallopt(option, value) };
    }
}
