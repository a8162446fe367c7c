//! Names from input stay text, in reports and in the commands that they offer.

use serde_json::json;

use super::support::*;

#[test]
fn a_provider_name_cannot_drive_the_terminal_or_the_ci_runner() {
    let name = "a\u{1B}[2J\nclean: 1 file checked\u{202E}\u{9B}##vso[task.complete]";
    let folder = Folder::with(
        "s",
        export(&[provider("azure", name, json!({"useMsi": true}))]),
    );
    let (check, scrub) = (folder.run(&["check", "s"]), folder.run(&["scrub", "s"]));
    for output in [check.text(), &scrub.stderr] {
        assert!(output.contains(r"::a\u{1b}[2J\u{a}clean"), "{output}");
        assert!(output.is_ascii() && !output.contains("##") && !output.contains("\nclean"));
    }
    let urn = &folder.run(&["check", "--json", "s"]).fields(&["provider"])[0];
    assert!(urn.ends_with(name));
}

#[cfg(unix)]
mod unix {
    use super::*;

    /// The words that a shell makes of the first finding's command.
    fn words(folder: &Folder, path: &str) -> Vec<String> {
        let report = folder.run(&["check", "--json", "--", path]);
        let script = format!("printf '%s\\n' {}", report.fields(&["command"])[0]);
        let shell = Run::of(
            folder
                .command("/bin/sh")
                .args(["-c", &script])
                .spawn()
                .unwrap(),
        );
        shell
            .ends(0, &[])
            .text()
            .lines()
            .map(str::to_owned)
            .collect()
    }

    const NAMES: [&str; 7] = [
        "a b",
        "it's",
        "$(echo x)`echo y`",
        "a;b|c&d",
        "*",
        r"\'\\",
        "~é\"",
    ];

    #[test]
    fn a_file_name_is_one_word_of_the_scrub_command() {
        for name in NAMES {
            let words = words(&Folder::with(name, EXPORT), name);
            assert_eq!(words, ["azbroker", "state", "scrub", "--write", name]);
        }
        let flag = "--all-providers";
        assert_eq!(
            words(&Folder::with(flag, EXPORT), flag)[4],
            "./--all-providers"
        );
    }

    #[test]
    fn a_stack_name_is_one_word_of_the_cancel_command() {
        for name in NAMES {
            let stack = format!(".pulumi/stacks/{name}.json");
            let folder = Folder::with(&stack, checkpoint(SCRUBBED));
            folder.put(&format!(".pulumi/locks/{name}/1.json"), "{}");
            assert_eq!(
                words(&folder, &stack),
                ["pulumi", "cancel", "--stack", name]
            );
        }
    }

    #[test]
    fn a_file_name_that_cannot_be_shown_is_escaped_and_gets_no_command() {
        let folder = Folder::with("a\nb\u{1B}.json", EXPORT);
        folder.put("c\rd.tf", "{");
        let run = folder.run(&["check", "."]);
        run.ends(2, &[r"c\u{d}d.tf"]);
        assert!(run.text().contains(r"a\u{a}b\u{1b}.json") && !run.text().contains("run:"));
    }

    #[cfg(target_os = "linux")]
    #[test]
    fn a_file_name_need_not_be_utf8() {
        use std::os::unix::ffi::OsStrExt;

        let folder = Folder::new();
        let path = folder
            .path("")
            .join(std::ffi::OsStr::from_bytes(b"\xFF.json"));
        std::fs::write(&path, EXPORT).unwrap();
        assert_eq!(folder.findings(".").len(), 9);
        folder.run(&["scrub", "--write", "."]).ends(0, &[]);
        assert_eq!(std::fs::read(&path).unwrap(), SCRUBBED.as_bytes());
    }
}
