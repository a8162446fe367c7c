//! Files as people and tools save them read like clean ones, and are written back the same way.

use super::support::*;

fn utf16(text: &str, unit: fn(u16) -> [u8; 2]) -> Vec<u8> {
    text.encode_utf16().flat_map(unit).collect()
}

fn forms(text: &str) -> Vec<Vec<u8>> {
    let (marked, crlf) = (format!("\u{FEFF}{text}"), text.replace('\n', "\r\n"));
    vec![
        utf16(&marked, u16::to_le_bytes),
        utf16(&marked, u16::to_be_bytes),
        utf16(&format!("\u{FEFF}{crlf}"), u16::to_le_bytes),
        text.trim_end().into(),
        format!("{text}\n\n").into(),
        marked.into(),
        crlf.into(),
    ]
}

#[test]
fn every_kind_of_file_reads_the_same_in_every_form() {
    for (name, text) in [
        ("export.json", EXPORT),
        (".terraform/terraform.tfstate", CACHE),
        ("Pulumi.prod.yaml", STACK_CONFIG),
        ("main.tf", MAIN_TF),
        ("terragrunt.hcl", TERRAGRUNT),
    ] {
        let report = |bytes: &[u8]| Folder::with(name, bytes).run(&["check", "."]);
        let expected = report(text.as_bytes());
        for form in forms(text) {
            assert_eq!(report(&form).ends(1, &[]).text(), expected.text());
        }
    }
}

#[test]
fn a_scrub_keeps_the_encoding_and_the_line_ends() {
    for (old, new) in forms(&checkpoint(EXPORT))
        .into_iter()
        .zip(forms(&checkpoint(SCRUBBED)))
    {
        let folder = Folder::with("s", &old);
        assert!(folder.run(&["scrub", "s"]).stdout == new);
        folder.run(&["scrub", "--write", "s"]).ends(0, &[]);
        assert!(folder.get("s") == new);
    }
}

#[test]
fn a_scrub_keeps_the_compression_whatever_the_name() {
    type Codec = fn(&[u8]) -> Vec<u8>;
    let codecs: [(Codec, Codec); 2] = [(gzip, gunzip), (zstd, unzstd)];
    let wide = |text: &str| utf16(&format!("\u{FEFF}{text}"), u16::to_le_bytes);
    let [before, after] = [EXPORT, SCRUBBED].map(checkpoint);
    for (compress, expand) in codecs {
        for (old, new) in [
            (before.clone().into(), after.clone().into()),
            (wide(&before), wide(&after)),
        ] {
            let old = compress(&old);
            let folder = Folder::with("s.json", &old);
            assert_eq!(folder.findings(".").len(), 9);
            assert!(expand(&folder.pipe(&["scrub", "-"], &old).stdout) == new);
            folder.run(&["scrub", "--write", "s.json"]).ends(0, &[]);
            assert!(expand(&folder.get("s.json")) == new);
            assert!(folder.only_backup() == old);
        }
    }
}

#[test]
fn compressed_files_of_several_frames_are_read_whole() {
    let (head, tail) = EXPORT.as_bytes().split_at(500);
    let skippable = vec![0x50, 0x2A, 0x4D, 0x18, 1, 0, 0, 0, 9];
    for parts in [
        vec![gzip(head), gzip(tail)],
        vec![skippable, zstd(head), zstd(tail)],
    ] {
        assert_eq!(Folder::with("s", parts.concat()).findings("s").len(), 9);
    }
}

#[test]
fn an_ending_may_be_in_capitals() {
    for (name, text) in [
        ("E.JSON", EXPORT),
        ("Pulumi.a.YAML", STACK_CONFIG),
        ("MAIN.TF", MAIN_TF),
    ] {
        assert!(!Folder::with(name, text).findings(".").is_empty());
    }
}

#[test]
fn utf16_with_no_bom_is_an_error_that_names_the_cause() {
    for (name, text) in [("export.json", EXPORT), ("main.tf", MAIN_TF)] {
        for unit in [u16::to_le_bytes, u16::to_be_bytes] {
            Folder::with(name, utf16(text, unit))
                .run(&["check"])
                .ends(2, &[name, "with a BOM"]);
        }
    }
}
