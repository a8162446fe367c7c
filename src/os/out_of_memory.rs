//! Lets a command end with its own words and exit code when memory runs out. Rust would abort.

use std::alloc::{GlobalAlloc, Layout, System};
use std::io::{self, Write};
use std::sync::OnceLock;

/// More than the small allocations of a few file calls need.
const HEADROOM: usize = 1024 * 1024;

static LAST_WORDS: OnceLock<(String, u8)> = OnceLock::new();

#[global_allocator]
static ALLOCATOR: Explaining = Explaining;

/// From now on, a failed allocation prints `message` and exits with `code`. No destructor runs.
pub(crate) fn exit_with(message: String, code: u8) {
    let _ = LAST_WORDS.set((message, code));
}

/// Runs out of memory now, if the process would do so soon.
pub(crate) fn ensure_headroom() {
    std::hint::black_box(Vec::<u8>::with_capacity(HEADROOM));
}

/// This allocator's methods are not inlined, because a copy at each allocation would make the binary much larger.
struct Explaining;

// SAFETY: every call goes to the system's allocator as it is, and none unwinds.
unsafe impl GlobalAlloc for Explaining {
    #[inline(never)]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller keeps the same contract.
        checked(unsafe { System.alloc(layout) })
    }

    #[inline(never)]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller keeps the same contract.
        checked(unsafe { System.alloc_zeroed(layout) })
    }

    #[inline(never)]
    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: the caller keeps the same contract.
        checked(unsafe { System.realloc(block, layout, size) })
    }

    #[inline(never)]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the caller keeps the same contract.
        unsafe { System.dealloc(block, layout) }
    }
}

fn checked(block: *mut u8) -> *mut u8 {
    if block.is_null()
        && let Some((message, code)) = LAST_WORDS.get()
    {
        // stderr has no buffer, so this needs no memory.
        let _ = io::stderr().write_all(message.as_bytes());
        std::process::exit((*code).into());
    }
    block
}
