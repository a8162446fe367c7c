//! The code page in which cmd reads a program's output.

/// Returns `None` if the code page lacks one of the characters.
#[cfg(windows)]
pub(crate) fn encode(text: &str) -> Option<Vec<u8>> {
    use std::ptr::null;

    use windows_sys::Win32::Globalization::{
        CP_UTF8, GetOEMCP, WC_NO_BEST_FIT_CHARS, WideCharToMultiByte,
    };
    use windows_sys::Win32::System::Console::GetConsoleOutputCP;

    // SAFETY: neither call takes an argument.
    let page = unsafe {
        match GetConsoleOutputCP() {
            0 => GetOEMCP(),
            page => page,
        }
    };
    if page == CP_UTF8 || text.is_ascii() {
        return Some(text.into());
    }
    let units = Vec::from_iter(text.encode_utf16());
    let (mut bytes, mut is_lossy) = (vec![0; units.len() * 4], 0);
    // SAFETY: both buffers have the stated lengths.
    let length = unsafe {
        // A character that only looks alike could be a quote.
        WideCharToMultiByte(
            page,
            WC_NO_BEST_FIT_CHARS,
            units.as_ptr(),
            units.len() as i32,
            bytes.as_mut_ptr(),
            bytes.len() as i32,
            null(),
            &mut is_lossy,
        )
    };
    bytes.truncate(length as usize);
    (length > 0 && is_lossy == 0).then_some(bytes)
}

/// On Unix the code page of the cmd that will read the text is not known, so only ASCII is safe.
#[cfg(unix)]
pub(crate) fn encode(text: &str) -> Option<Vec<u8>> {
    text.is_ascii().then(|| text.into())
}
