//! The program behind the fake `az`, the fake `azd` and CMD. It tells the test how it was
//! started, does as it is told, and ends when the test hangs up.
//!
//! `puppet.rs` compiles this one file with `rustc`, so it may use only the standard library.

#![allow(
    clippy::disallowed_methods,
    reason = "it has no event loop, and reports its real environment"
)]

use std::io::{self, IsTerminal, Read, Write};
use std::net::TcpStream;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

/// `--puppet ADDRESS` comes first, or else the variable `PUPPET_<NAME>` holds the address.
pub const FLAG: &str = "--puppet";

pub fn write_message(mut stream: impl Write, parts: &[&[u8]]) -> io::Result<()> {
    let mut message = (parts.len() as u32).to_be_bytes().to_vec();
    for part in parts {
        message.extend((part.len() as u32).to_be_bytes());
        message.extend(*part);
    }
    stream.write_all(&message)
}

pub fn read_message(mut stream: impl Read) -> io::Result<Vec<Vec<u8>>> {
    fn number(stream: &mut impl Read) -> io::Result<usize> {
        let mut bytes = [0; 4];
        stream.read_exact(&mut bytes)?;
        Ok(u32::from_be_bytes(bytes) as usize)
    }
    let mut parts = Vec::new();
    for _ in 0..number(&mut stream)? {
        let mut part = vec![0; number(&mut stream)?];
        stream.read_exact(&mut part)?;
        parts.push(part);
    }
    Ok(parts)
}

pub fn write_texts(stream: impl Write, texts: &[String]) -> io::Result<()> {
    let parts: Vec<_> = texts.iter().map(String::as_bytes).collect();
    write_message(stream, &parts)
}

pub fn text(bytes: impl AsRef<[u8]>) -> String {
    String::from_utf8_lossy(bytes.as_ref()).into()
}

static SIGNALS: [AtomicUsize; 32] = [const { AtomicUsize::new(0) }; 32];

/// SIGHUP, SIGINT, SIGQUIT and SIGTERM, whose numbers are the same everywhere.
fn count_signals() {
    extern "C" fn count(number: i32) {
        SIGNALS[number as usize].fetch_add(1, SeqCst);
    }
    unsafe extern "C" {
        fn signal(number: i32, handler: extern "C" fn(i32)) -> usize;
    }
    let numbers: &[i32] = if cfg!(unix) { &[1, 2, 3, 15] } else { &[2] };
    for number in numbers {
        // SAFETY: the handler only adds to an atomic.
        unsafe { signal(*number, count) };
    }
}

/// Writes over the variables that the process started with, as setting Perl's `$0` does.
#[cfg(target_os = "linux")]
fn set_title() {
    unsafe extern "C" {
        static environ: *const *mut std::ffi::c_char;
    }
    // SAFETY: the list ends with a null pointer, each text ends with a zero, and no other thread reads them.
    unsafe {
        for text in (0..)
            .map(|at| *environ.add(at))
            .take_while(|text| !text.is_null())
        {
            text.write_bytes(b' ', std::ffi::CStr::from_ptr(text).count_bytes());
        }
    }
}

/// On Windows `az` is a batch file, and the standard library looks only for an `.exe`.
pub fn as_installed(program: &Path) -> PathBuf {
    if cfg!(windows) && program.ends_with("az") {
        program.with_extension("cmd")
    } else {
        program.into()
    }
}

/// As `az` does with its token cache, it takes a lock file, empties the file and writes it again.
fn rewrite_for_ever(file: &str) -> io::Result<()> {
    let lock = format!("{file}.lockfile");
    loop {
        std::fs::write(&lock, "")?;
        std::fs::write(file, "")?;
        std::thread::sleep(Duration::from_millis(40));
        std::fs::write(file, "whole")?;
        std::fs::remove_file(&lock)?;
        std::thread::sleep(Duration::from_millis(20));
    }
}

fn obey(order: &[Vec<u8>], address: &str) -> io::Result<Vec<String>> {
    let number = || text(&order[1]).parse::<i32>().map_err(io::Error::other);
    let mut answer = Vec::new();
    match order[0].as_slice() {
        b"stdout" => io::stdout()
            .write_all(&order[1])
            .and(io::stdout().flush())?,
        b"stderr" => io::stderr().write_all(&order[1])?,
        b"exit" => std::process::exit(number()?),
        #[cfg(target_os = "linux")]
        b"set-title" => set_title(),
        b"count-signals" => count_signals(),
        b"signals" => answer.push(SIGNALS[number()? as usize].load(SeqCst).to_string()),
        b"on-terminal" => answer.push(io::stdin().is_terminal().to_string()),
        b"read-line" => {
            answer.push(String::new());
            io::stdin().read_line(&mut answer[0])?;
        }
        b"send" => {
            let mut stream = TcpStream::connect(text(&order[1]))?;
            stream.write_all(&order[2])?;
            answer.push(String::new());
            stream.read_to_string(&mut answer[0])?;
        }
        b"leave-child" => {
            let mut child = Command::new(std::env::current_exe()?);
            child.args([FLAG, address, "left-child"]).spawn()?;
        }
        b"rewrite" => {
            let file = text(&order[1]);
            std::thread::spawn(move || rewrite_for_ever(&file));
        }
        b"run" => {
            let mut command = Command::new(as_installed(text(&order[1]).as_ref()));
            let command = command.args(order[2..].iter().map(text));
            let output = command.stdin(Stdio::null()).output()?;
            let code = output.status.code().map(|code| code.to_string());
            answer = vec![
                code.unwrap_or_default(),
                text(output.stdout),
                text(output.stderr),
            ];
        }
        _ => return Err(io::Error::other("unknown order")),
    }
    Ok(answer)
}

pub fn main() -> io::Result<()> {
    let lossy = |text: std::ffi::OsString| text.to_string_lossy().into_owned();
    let mut args: Vec<_> = std::env::args_os().map(lossy).collect();
    let program = PathBuf::from(args.remove(0));
    let address = if args.first().is_some_and(|first| first == FLAG) {
        args.drain(..2).nth(1).unwrap()
    } else {
        let name = lossy(program.file_stem().unwrap().into()).to_uppercase();
        std::env::var(format!("PUPPET_{name}")).map_err(io::Error::other)?
    };
    let stream = TcpStream::connect(&address)?;
    stream.set_nodelay(true)?;
    let env = std::env::vars_os().flat_map(|(name, value)| [lossy(name), lossy(value)]);
    write_texts(&stream, &[std::process::id().to_string()])?;
    write_texts(&stream, &args)?;
    write_texts(&stream, &env.collect::<Vec<_>>())?;
    while let Ok(order) = read_message(&stream) {
        let answer = match obey(&order, &address) {
            Ok(answer) => [vec![String::new()], answer].concat(),
            Err(error) => vec![error.to_string()],
        };
        write_texts(&stream, &answer)?;
    }
    std::process::exit(99)
}
