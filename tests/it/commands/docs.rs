//! The pages that describe the daemon stay true to it.

use std::path::Path;

use kit::*;

fn read(path: impl AsRef<Path>) -> String {
    std::fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join(path)).unwrap()
}

/// All of the Rust in the repository.
fn code() -> String {
    let files = ["src", "tests"]
        .into_iter()
        .flat_map(|folder| walkdir::WalkDir::new(in_repository(folder)));
    let files = files.map(|file| file.unwrap().into_path());
    files
        .filter(|path| path.extension().is_some_and(|it| it == "rs"))
        .map(read)
        .collect()
}

#[test]
fn every_test_that_runs_alone_under_wine_exists() {
    let (code, list) = (code(), read("tests/wine/slow"));
    for name in list
        .lines()
        .filter(|line| line.starts_with(char::is_alphabetic))
    {
        let declaration = match name.rsplit("::").nth(1) {
            Some(module) => format!("mod {module};"),
            None => format!("fn {name}("),
        };
        assert!(code.contains(&declaration), "no test is named {name}");
    }
}

#[test]
fn every_test_that_the_security_page_cites_exists() {
    let code = code();
    let page = read("docs/security.md");
    let (_, table) = page.split_once("| Promise |").unwrap();
    let quoted = table.split('`').skip(1).step_by(2);
    let names = Vec::from_iter(quoted.filter(|name| name.contains('_')));
    assert!(!names.is_empty());
    for name in names {
        assert!(
            code.contains(&format!("fn {name}(")),
            "no test is named {name}"
        );
    }
}

#[test]
fn every_metric_is_documented() {
    let (metrics, page) = (
        emulated().serve().get("/metrics").text(),
        read("docs/daemon.md"),
    );
    let families = metrics
        .lines()
        .filter_map(|line| line.strip_prefix("# TYPE azbroker_")?.split(' ').next());
    let families = Vec::from_iter(families);
    assert!(!families.is_empty());
    assert_mentions(&page, &families);
}
