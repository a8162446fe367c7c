//! Bad input exits 2 with its name and cause, is never called clean and is never written.

use serde_json::json;

use super::support::*;

#[track_caller]
fn assert_refused(name: &str, bytes: impl AsRef<[u8]>, cause: &str) {
    let folder = Folder::with(name, &bytes);
    let check = folder.run(&["check", "--fail-on", "clear-credential", name]);
    assert!(
        !check
            .ends(
                2,
                &[
                    name,
                    cause,
                    "azbroker: error: cannot read ",
                    "\nazbroker: fix: "
                ]
            )
            .text()
            .contains("clean")
    );
    for args in [&["scrub", name][..], &["scrub", "--write", name]] {
        assert_eq!(folder.run(args).ends(2, &[name, cause]).text(), "");
    }
    assert!(folder.get(name) == bytes.as_ref());
    assert_eq!(folder.list("", ""), [name]);
}

fn nested(open: &str, close: &str, levels: usize) -> String {
    format!("{}1{}", open.repeat(levels), close.repeat(levels))
}

#[test]
fn empty_input() {
    for name in ["s.json", "a.yaml", "a.tf.json"] {
        for bytes in [&b""[..], b" \r\n", b"\xEF\xBB\xBF", b"\xFF\xFE", &gzip(b"")] {
            assert_refused(name, bytes, "empty");
        }
    }
    for command in ["check", "scrub"] {
        Folder::new()
            .run(&[command, "-"])
            .ends(2, &["stdin: it is empty"]);
        Folder::new()
            .run(&[command, "gone.json"])
            .ends(2, &["gone.json"]);
    }
}

#[test]
fn an_empty_source_is_valid_whether_it_is_named_or_found() {
    for name in [
        "a.tf",
        "a.tfvars",
        "a.tfbackend",
        "terragrunt.hcl",
        "Pulumi.a.yaml",
    ] {
        for (path, text) in [(name, ""), (name, "\u{FEFF}\r\n"), (".", "")] {
            let run = Folder::with(name, text).run(&["check", path]);
            assert!(run.ends(0, &[]).text().ends_with("clean: 1 file checked\n"));
        }
    }
}

#[test]
fn a_state_cut_off_anywhere() {
    for text in [EXPORT, CACHE] {
        let cuts = (1..text.len() - 1)
            .step_by(text.len() / 20)
            .chain([text.len() - 2]);
        for cut in cuts.filter(|&cut| text.is_char_boundary(cut)) {
            assert_refused("s.json", &text[..cut], "truncated");
        }
    }
}

#[test]
fn damaged_compression() {
    for packed in [gzip(EXPORT.as_bytes()), zstd(EXPORT.as_bytes())] {
        let last = packed.len() - 1;
        for cut in [4, last / 2, last] {
            assert_refused("s", &packed[..cut], "truncated or damaged");
        }
        for at in [last / 2, last] {
            let mut flipped = packed.clone();
            flipped[at] ^= 1;
            assert_refused("s", flipped, "truncated or damaged");
        }
        assert_refused(
            "s",
            [&packed[..], b"CANARY"].concat(),
            "truncated or damaged",
        );
    }
}

#[test]
fn unknown_files() {
    for text in [
        "CANARY",
        "{}",
        r#"["CANARY"]"#,
        r#"{"version":3}"#,
        r#"{"version":3,"deployment":{},"checkpoint":{}}"#,
    ] {
        assert_refused("s.json", text, "not a Pulumi state");
    }
    for text in ["CANARY", "- CANARY", "services: CANARY"] {
        assert_refused("a.yaml", text, "not a Pulumi state");
    }
    assert_refused(
        "s.json",
        format!("warning: CANARY\n{EXPORT}"),
        "text before",
    );
    assert_refused("s.json", CACHE.replace("azurerm", "AzureRM "), "line 5");
    assert_refused("s.json", b"{\"CANARY\xE9\"}", "not UTF-8");
    assert_refused("plan", damaged_plan(), "zip data is truncated");
    assert_refused("terraform.tfstate", ENCRYPTED_STATE, "tofu state pull");
    assert_refused("a.tfvars", "client_secret = \"CANARY", "not valid HCL");
    assert_refused("a.tf.json", "{\"CANARY\":", "not valid JSON");
}

#[test]
fn a_backends_url_gets_the_way_to_check_it_and_is_not_repeated() {
    for url in [
        "azblob://state?sas=CANARY",
        "s3://bucket",
        "postgres://me:CANARY@db/x",
    ] {
        for command in ["check", "scrub"] {
            Folder::new()
                .run(&[command, url])
                .ends(2, &["URL of a backend", "check --stacks"]);
        }
    }
}

#[test]
fn other_format_versions() {
    for (text, cause) in [
        (r#"{"version":5,"deployment":{}}"#, "version 5 is newer"),
        (
            r#"{"checkpoint":{"latest":"new shape"},"version":5}"#,
            "version 5 is newer",
        ),
        (
            r#"{"version":4,"backend":{"type":"azurerm"}}"#,
            "version 4 is newer",
        ),
        (r#"{"version":2,"deployment":{}}"#, "version 2 is older"),
        (r#"{"deployment":{}}"#, "version is missing"),
        (r#"{"version":"CANARY","deployment":{}}"#, "whole number"),
    ] {
        assert_refused("s.json", text, cause);
    }
}

#[test]
fn a_parser_error_gives_the_place_and_none_of_the_text() {
    let twice = r#"{"type":"pulumi:providers:azure","inputs":{},"inputs":{"oidcToken":"CANARY"}}"#;
    for body in [
        r#""CANARY""#,
        r#"{"resources":"CANARY"}"#,
        r#"{"resources":["CANARY"]}"#,
        r#"{"resources":[{"inputs":"CANARY"}]}"#,
        r#"{"resources":[{"type":"pulumi:providers:azure","inputs":"CANARY"}]}"#,
        &format!(r#"{{"resources":[{twice}]}}"#),
        r#"{"a":CANARY}"#,
        r#"{"a":"\CANARY"}"#,
        r#"{}} {"CANARY":1"#,
    ] {
        assert_refused(
            "s.json",
            format!("{{\"version\":3,\n\"deployment\":{body}}}"),
            "line 2",
        );
    }
    for line in [
        "config: CANARY",
        "config: *CANARY",
        "config: &CANARY [*CANARY]",
        "a: CANARY: b",
    ] {
        assert_refused("Pulumi.a.yaml", format!("---\n{line}\n"), "line 2");
    }
    for line in [
        "client_secret = \"CANARY\" x",
        "CANARY CANARY = 1",
        "a = \"\\CANARY\"",
    ] {
        assert_refused(
            "a.tf",
            format!("provider \"azurerm\" {{\n{line}\n}}"),
            "HCL at line 2",
        );
    }
    assert_refused(
        "a.tf",
        &MAIN_TF[..MAIN_TF.find("-key").unwrap()],
        "not valid HCL",
    );
}

#[test]
fn json_nesting_up_to_the_limit_and_past_it() {
    let state = |levels| {
        let deep = nested("[", "]", levels);
        format!(r#"{{"version":3,"deployment":{{}},"a":"[\"[\\","b":{deep}}}"#)
    };
    assert!(Folder::with("s", state(511)).findings("s").is_empty());
    for levels in [512, 1_000_000] {
        assert_refused("s.json", state(levels), "limit of 512 levels");
    }
}

#[test]
fn hcl_nesting_of_every_kind() {
    for (open, close) in [
        ("[", "]"),
        ("(", ")"),
        ("{a=", "}"),
        ("f(", ")"),
        ("\"${", "}\""),
        ("\"%{if ", "}%{endif}\""),
        ("[for a in ", ":a]"),
        ("a[", "]"),
        ("a?a:", ""),
    ] {
        let text = |levels| format!("a = {}\n", nested(open, close, levels));
        assert!(
            Folder::with("a.tf", text(60)).findings("a.tf").is_empty(),
            "{open}"
        );
        assert_refused("a.tf", text(20_000), "nesting is past the limit");
    }
    assert_refused("a.tf", "a {\n".repeat(20_000), "limit of 64 levels");
}

#[test]
fn hcl_is_parsed_in_one_pass_however_it_is_written() {
    for chain in ["!", "1+"] {
        let text = format!("a = {}1\n", chain.repeat(200_000));
        assert!(Folder::with("a.tf", text).findings("a.tf").is_empty());
    }
    // A parser that backtracks would need years for this one.
    let folder = Folder::with("a.tf", format!("a = {}\"", "1+1+\"${".repeat(50)));
    folder
        .run(&["check", "a.tf"])
        .ends(2, &["a.tf", "not valid HCL"]);
}

#[test]
fn yaml_nesting_of_every_kind() {
    let through_aliases: String = (1..200)
        .map(|n| format!("a{n}: &a{n} [*a{}]\n", n - 1))
        .collect();
    for text in [
        format!("config: {}", nested("[", "]", 100_000)),
        format!("config: {}", nested("{a: ", "}", 64)),
        format!("config:\n{}", nested("- ", "", 100_000)),
        format!("config: &a0 {{}}\n{through_aliases}"),
    ] {
        assert_refused("Pulumi.a.yaml", text, "limit of 64 levels");
    }
}

#[test]
fn a_yaml_alias_bomb_in_a_file_or_in_a_kubeconfig() {
    let levels: String = (1..30)
        .map(|n| format!("a{n}: &a{n} [{}]\n", format!("*a{},", n - 1).repeat(9)))
        .collect();
    let bomb = format!("config: &a0 {{a: CANARY}}\n{levels}");
    assert_refused("Pulumi.a.yaml", &bomb, "aliases expand past the limit");
    let state = export(&[provider("kubernetes", "k", json!({"kubeconfig": bomb}))]);
    assert_refused("s.json", state, "aliases expand past the limit");
}

#[test]
fn compression_bombs() {
    // Each block repeats one byte 128 Ki times: 8 GiB in all.
    let mut runs = vec![0x28, 0xB5, 0x2F, 0xFD, 0x00, 0x38];
    runs.extend([0x02, 0x00, 0x10, b' '].repeat(1 << 16));
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::best());
    std::io::Write::write_all(&mut encoder, &[b' '; 1 << 20]).unwrap();
    let members = encoder.finish().unwrap().repeat(40);
    for bomb in [runs, members] {
        let folder = Folder::with("bomb", bomb);
        (folder.run(&["scrub", "--write", "bomb"])).ends(2, &["bomb", "expands past the limit"]);
        assert_eq!(folder.list("", ""), ["bomb"]);
    }
}

#[test]
fn files_over_the_size_limit() {
    for (name, mib) in [("s.json", 512), ("a.tf", 4), ("Pulumi.a.yaml", 4)] {
        let folder = Folder::new();
        let sparse = std::fs::File::create(folder.path(name)).unwrap();
        sparse.set_len((mib << 20) + 1).unwrap();
        for command in ["check", "scrub"] {
            (folder.run(&[command, name])).ends(2, &[name, &format!("limit of {mib} MiB")]);
        }
    }
}
