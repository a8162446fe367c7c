//! The rules of docs/architecture.md that the compiler cannot keep.

use std::collections::BTreeSet;

use kit::in_repository;

/// A module may use only those that come after it.
const LAYERS: &str = "fuzzing cli doctor profile setup lend run handoff plan endpoint router peer client protocol broker source azcli upstream state policy log terminal config env vars os model";

/// Each source file's path below `src/`, and its text without its tests.
fn source_files() -> Vec<(String, String)> {
    let root = in_repository("src");
    let files = walkdir::WalkDir::new(&root)
        .into_iter()
        .map(Result::unwrap)
        .filter(|file| file.file_type().is_file());
    let read = |file: walkdir::DirEntry| {
        let name = file
            .path()
            .strip_prefix(&root)
            .unwrap()
            .to_str()
            .unwrap()
            .replace('\\', "/");
        let text = std::fs::read_to_string(file.path())
            .unwrap()
            .replace("\r\n", "\n");
        (name, text.split("\nmod tests {").next().unwrap().to_owned())
    };
    files
        .map(read)
        .filter(|(name, _)| !name.contains("tests") && !name.contains("simulation"))
        .collect()
}

/// The names that follow `prefix`, as in `crate::os` or `crate::{log, os}`.
fn names_after<'a>(text: &'a str, prefix: &str) -> BTreeSet<&'a str> {
    let first_word = |path: &'a str| {
        path.trim_start()
            .split(|c: char| !c.is_alphanumeric() && c != '_')
            .next()
            .unwrap()
    };
    let paths = text
        .split(prefix)
        .skip(1)
        .flat_map(|rest| match rest.strip_prefix('{') {
            Some(group) => Vec::from_iter(group.split('}').next().unwrap().split(',')),
            None => vec![rest],
        });
    paths
        .map(first_word)
        .filter(|name| !name.is_empty())
        .collect()
}

#[test]
fn imports_point_downward() {
    let rank = |name: &str| {
        LAYERS
            .split(' ')
            .position(|layer| layer == name)
            .unwrap_or_else(|| panic!("{name} has no layer"))
    };
    for (file, text) in source_files() {
        let module = file.split(['/', '.']).next().unwrap();
        if !["lib", "main", "generated_docs"].contains(&module) {
            for used in names_after(&text, "crate::") {
                assert!(rank(used) >= rank(module), "{file} uses {used}");
            }
        }
    }
}

#[test]
fn no_source_uses_another_and_nothing_above_them_names_one() {
    let files = source_files();
    let folder_of = |file: &str| {
        Some(
            file.strip_prefix("source/")?
                .split(['/', '.'])
                .next()?
                .to_owned(),
        )
    };
    let defines_step = |text: &str| text.contains(": Step = Step {");
    let sources = BTreeSet::from_iter(
        files
            .iter()
            .filter(|(_, text)| defines_step(text))
            .filter_map(|(file, _)| folder_of(file)),
    );
    assert!(sources.len() >= 7, "{sources:?}");
    for (file, text) in files
        .iter()
        .filter(|(file, _)| !["source/mod.rs", "source/chain.rs"].contains(&file.as_str()))
    {
        let used = &names_after(text, "super::") | &names_after(text, "source::");
        let is_in_source = file.starts_with("source/");
        for source in sources
            .iter()
            .filter(|source| folder_of(file).as_ref() != Some(source))
        {
            assert!(
                !(is_in_source && used.contains(source.as_str())),
                "{file} uses {source}"
            );
            let name = format!("\"{}", source.replace('_', "-"));
            assert!(
                !((file.starts_with("broker/") || file.starts_with("doctor/"))
                    && text.contains(&name)),
                "{file} names {source}"
            );
        }
    }
}

#[test]
fn only_the_catalogue_spells_a_variable_that_the_code_reads_or_sets() {
    let is_variable = |word: &&str| {
        word.contains('_')
            && word
                .bytes()
                .all(|byte| byte.is_ascii_uppercase() || byte == b'_')
    };
    let catalogue = std::fs::read_to_string(in_repository("src/vars.rs")).unwrap();
    let declared = catalogue.lines().filter(|line| line.ends_with("\";"));
    let names = declared.filter_map(|line| line.split_whitespace().next());
    let known = BTreeSet::from_iter(names.filter(is_variable));
    assert!(known.len() > 80, "{known:?}");
    for (file, text) in source_files().iter().filter(|(file, _)| file != "vars.rs") {
        let spelled = known
            .iter()
            .find(|name| text.contains(&format!("\"{name}\"")));
        assert_eq!(spelled, None, "{file} should take it from vars.rs");
    }
}
