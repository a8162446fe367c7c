//! Keeps the generated tables in docs/ true. `UPDATE_DOCS=1 cargo test --lib reference` rewrites them.

pub(crate) fn check(page: &str, generated_from: &str, table: &str) {
    const END: &str = "<!-- end of generated text -->";
    let start = format!("<!-- generated from {generated_from} -->\n");
    let path = format!("{}/docs/{page}", env!("CARGO_MANIFEST_DIR"));
    let page = std::fs::read_to_string(&path)
        .unwrap()
        .replace("\r\n", "\n");
    let (before, rest) = page.split_once(&start).unwrap();
    let (current, after) = rest.split_once(END).unwrap();
    if std::env::var_os("UPDATE_DOCS").is_some() {
        return std::fs::write(path, format!("{before}{start}{table}{END}{after}")).unwrap();
    }
    assert_eq!(
        current, table,
        "run `UPDATE_DOCS=1 cargo test --lib reference`"
    );
}
