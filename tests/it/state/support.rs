use std::fs;
use std::io::{Read, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde_json::{Value, json};

/// Part of every value that must never be printed. Every run is searched for it.
pub const CANARY: &str = "CANARY";
pub const STANDARD_URL: &str = "http://127.0.0.1:16925/metadata/identity/oauth2/token";
pub const BINARY: &str = env!("CARGO_BIN_EXE_azbroker");

pub const EXPORT: &str = include_str!("../../fixtures/state/export.json");
pub const SCRUBBED: &str = include_str!("../../fixtures/state/export-scrubbed.json");
pub const CACHE: &str = include_str!("../../fixtures/state/backend-cache.json");
pub const STACK_CONFIG: &str = include_str!("../../fixtures/state/Pulumi.prod.yaml");
pub const TERRAGRUNT: &str = include_str!("../../fixtures/state/terragrunt.hcl");
pub const MAIN_TF: &str = include_str!("../../fixtures/state/main.tf");

/// A temporary working directory, which is also the home directory, and a data folder apart from it.
pub struct Folder(tempfile::TempDir, tempfile::TempDir);

pub struct Run {
    pub code: i32,
    pub stdout: Vec<u8>,
    pub stderr: String,
}

impl Folder {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap())
    }

    pub fn with(name: &str, content: impl AsRef<[u8]>) -> Self {
        let folder = Self::new();
        folder.put(name, content);
        folder
    }

    pub fn of(files: &[(&str, &str)]) -> Self {
        let folder = Self::new();
        files.iter().for_each(|(name, text)| folder.put(name, text));
        folder
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn put(&self, name: &str, content: impl AsRef<[u8]>) {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }

    pub fn get(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    /// The names in a subfolder that end in `ending`, sorted.
    pub fn list(&self, subfolder: &str, ending: &str) -> Vec<String> {
        let mut names: Vec<_> = (fs::read_dir(self.path(subfolder)).unwrap())
            .map(|entry| entry.unwrap().file_name().into_string().unwrap())
            .filter(|name| name.ends_with(ending))
            .collect();
        names.sort();
        names
    }

    /// Every file in the folder of backups but its `.gitignore`, sorted.
    pub fn backups(&self) -> Vec<PathBuf> {
        let entries = fs::read_dir(self.1.path().join("azbroker/backups"))
            .into_iter()
            .flatten();
        let mut files = Vec::from_iter(entries.map(|entry| entry.unwrap().path()));
        files.retain(|file| !file.ends_with(".gitignore"));
        files.sort();
        files
    }

    /// The content of the one backup that there must be.
    #[track_caller]
    pub fn only_backup(&self) -> Vec<u8> {
        let backups = self.backups();
        assert_eq!(backups.len(), 1, "{backups:?}");
        fs::read(&backups[0]).unwrap()
    }

    pub fn command(&self, program: impl AsRef<Path>) -> Command {
        let mut command = Command::new(program.as_ref());
        (command.current_dir(self.0.path()).env_clear())
            .envs(["HOME", "USERPROFILE"].map(|name| (name, self.0.path())))
            .envs(["XDG_DATA_HOME", "LOCALAPPDATA"].map(|name| (name, self.1.path())))
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        command
    }

    pub fn state(&self, args: &[&str]) -> Command {
        let mut command = self.command(BINARY);
        command.arg("state").args(args);
        command
    }

    pub fn run(&self, args: &[&str]) -> Run {
        self.pipe(args, b"")
    }

    pub fn pipe(&self, args: &[&str], stdin: &[u8]) -> Run {
        let mut child = self.state(args).stdin(Stdio::piped()).spawn().unwrap();
        // The command reads all of stdin before it writes, or else exits without reading.
        let _ = child.stdin.take().unwrap().write_all(stdin);
        let run = Run::of(child);
        if args[0] == "check" {
            assert!(!run.text().contains(CANARY), "{}", run.text());
        }
        run
    }

    /// `key rank` for each finding under `path`.
    pub fn findings(&self, path: &str) -> Vec<String> {
        let run = self.run(&["check", "--json", path]);
        let found = run.fields(&["key", "rank"]);
        let fails = found.iter().any(|finding| !finding.ends_with(" info"));
        assert_eq!(run.code, i32::from(fails), "{}", run.stderr);
        found
    }
}

impl Run {
    pub fn of(child: std::process::Child) -> Self {
        let output = child.wait_with_output().unwrap();
        let stderr = String::from_utf8(output.stderr).unwrap();
        assert!(!stderr.contains(CANARY), "{stderr}");
        assert!(!stderr.contains("panicked"), "{stderr}");
        Self {
            code: output.status.code().unwrap_or(-1),
            stdout: output.stdout,
            stderr,
        }
    }

    pub fn text(&self) -> &str {
        str::from_utf8(&self.stdout).unwrap()
    }

    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.stdout).unwrap()
    }

    /// The named fields of each finding, joined by spaces.
    pub fn fields(&self, names: &[&str]) -> Vec<String> {
        let plain = |value: &Value| value.as_str().map_or(value.to_string(), str::to_owned);
        let row = |finding: &Value| {
            let fields: Vec<_> = names.iter().map(|name| plain(&finding[name])).collect();
            fields.join(" ")
        };
        let report = self.json();
        report["findings"]
            .as_array()
            .unwrap()
            .iter()
            .map(row)
            .collect()
    }

    #[track_caller]
    pub fn ends(&self, code: i32, in_stderr: &[&str]) -> &Self {
        assert_eq!(self.code, code, "{}", self.stderr);
        for text in in_stderr {
            assert!(self.stderr.contains(text), "{text:?} in {}", self.stderr);
        }
        self
    }
}

pub fn provider(package: &str, name: &str, settings: Value) -> Value {
    json!({
        "urn": format!("urn:pulumi:prod::shop::pulumi:providers:{package}::{name}"),
        "type": format!("pulumi:providers:{package}"),
        "inputs": settings,
        "outputs": settings,
    })
}

pub fn export(resources: &[Value]) -> String {
    json!({"version": 3, "deployment": {"manifest": {}, "resources": resources}}).to_string()
}

/// The same deployment as a self-managed backend stores it.
pub fn checkpoint(export: &str) -> String {
    let opened = export.replacen(r#""deployment":"#, r#""checkpoint":{"latest":"#, 1);
    let (body, rest) = opened.rsplit_once('}').unwrap();
    // `json!` sorts its keys, which puts the version last.
    match body.strip_suffix(r#","version":3"#) {
        Some(body) => format!(r#"{body}}},"version":3}}"#),
        None => format!("{body}}}}}{rest}"),
    }
}

/// The same export with no pending operation, which a scrub to stdout would refuse.
pub fn settled(export: &str) -> String {
    let start = export.find(r#""pending_operations""#).unwrap();
    let end = export.rfind(']').unwrap();
    format!(
        r#"{}"pending_operations": [{}"#,
        &export[..start],
        &export[end..]
    )
}

pub fn encrypted() -> Value {
    secret("ciphertext", "v1:CANARY")
}

/// What `pulumi stack export --show-secrets` makes of a secret.
pub fn shown(text: &str) -> Value {
    secret("plaintext", &json!(text).to_string())
}

fn secret(field: &str, text: &str) -> Value {
    json!({"4dabf18193072939515e22adb298388d": "1b47061264138c4ac30d75fd1eb44270", field: text})
}

/// The findings in an export that holds this one provider.
pub fn findings_in(package: &str, settings: Value) -> Vec<String> {
    Folder::with("s.json", export(&[provider(package, "p", settings)])).findings("s.json")
}

pub fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

pub fn zstd(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = zstd::Encoder::new(Vec::new(), 1).unwrap();
    encoder.include_checksum(true).unwrap();
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

pub fn gunzip(bytes: &[u8]) -> Vec<u8> {
    read_all(flate2::read::GzDecoder::new(bytes))
}

pub fn unzstd(bytes: &[u8]) -> Vec<u8> {
    zstd::decode_all(bytes).unwrap()
}

fn read_all(mut reader: impl Read) -> Vec<u8> {
    let mut bytes = Vec::new();
    reader.read_to_end(&mut bytes).unwrap();
    bytes
}

pub const ENCRYPTED_STATE: &str = r#"{"serial":1,"lineage":"l","meta":{"key_provider.pbkdf2.k":"e30="},"encrypted_data":"CANARY","encryption_version":"v0"}"#;

/// The start of the zip archive that `terraform plan -out` writes.
pub fn damaged_plan() -> Vec<u8> {
    [&b"PK\x03\x04"[..], &[0; 22], b"\x06\0\0\0tfplan\xFFCANARY"].concat()
}
