//! Which files a search takes.

use super::support::*;

fn checked(run: &Run) -> Vec<String> {
    let report = run.json();
    let row = |file: &serde_json::Value| {
        let [path, format] = ["path", "format"].map(|field| file[field].as_str().unwrap());
        format!("{} {format}", path.replace('\\', "/"))
    };
    report["files"]
        .as_array()
        .unwrap()
        .iter()
        .map(row)
        .collect()
}

#[test]
fn a_search_takes_every_kind_of_file_and_no_other() {
    let folder = Folder::new();
    let stored = checkpoint(EXPORT);
    for (name, text) in [
        (".pulumi/stacks/legacy.json", &*stored),
        ("app/Pulumi.prod.yml", STACK_CONFIG),
        ("backup of prod.json", EXPORT),
        ("tf/.terraform/terraform.tfstate", CACHE),
        ("tf/main.tf", MAIN_TF),
        // Passed over:
        (".git/x.tf", MAIN_TF),
        (".pulumi/history/shop/prod/prod-1.checkpoint.json", &stored),
        (".pulumi/stacks/legacy.json.attrs", "{}"),
        (".pulumi/stacks/legacy.json.bak", &stored),
        ("app/Pulumi.new.yaml", "# nothing yet\n"),
        ("app/Pulumi.prod.deploy.yaml", "settings: {}"),
        ("app/compose.yaml", "{{ template }}"),
        (".github/workflows/pulumi.yml", "on: push"),
        ("app/node_modules/x/export.json", EXPORT),
        ("app/package.json", r#"{"version":"1.0.0","deployment":{}}"#),
        ("app/site.json", r#"{"deployment":{"manifest":{}}}"#),
        ("app/tsconfig.json", "// comments\n{}"),
        ("tf/.terraform/modules/m/main.tf", MAIN_TF),
        ("tf/outputs.tf", ""),
        ("tf/terraform.tfstate", r#"{"version":4}"#),
    ] {
        folder.put(name, text);
    }
    folder.put(".pulumi/stacks/shop/prod.json.zst", zstd(stored.as_bytes()));
    assert_eq!(
        checked(folder.run(&["check", "--json", "."]).ends(1, &[])),
        [
            "./.pulumi/stacks/legacy.json pulumi-checkpoint",
            "./.pulumi/stacks/shop/prod.json.zst pulumi-checkpoint",
            "./app/Pulumi.prod.yml pulumi-config",
            "./backup of prod.json pulumi-export",
            "./tf/.terraform/terraform.tfstate terraform-backend-cache",
            "./tf/main.tf terraform-source",
        ]
    );
    for named in [".pulumi/history", "tf/.terraform", "tf/.terraform/modules"] {
        assert_eq!(checked(&folder.run(&["check", "--json", named])).len(), 1);
    }
}

#[test]
fn a_damaged_state_in_a_folder_is_an_error_and_the_rest_is_still_checked() {
    for (name, bytes) in [
        ("export.json", &EXPORT.as_bytes()[..900]),
        ("export.json", &EXPORT.as_bytes()[..40]),
        ("export.json.gz", &gzip(EXPORT.as_bytes())[..20]),
        (".pulumi/stacks/shop/prod.json", b""),
        (".terraform/terraform.tfstate", b"{}"),
    ] {
        let folder = Folder::with(name, bytes);
        folder.put("main.tf", MAIN_TF);
        let run = folder.run(&["check", "."]);
        run.ends(2, &[name.rsplit('/').next().unwrap()]);
        assert!(
            run.text()
                .ends_with("4 findings in 1 file checked; 1 could not be read\n")
        );
    }
}

#[test]
fn a_folder_with_nothing_to_check_is_not_clean() {
    let folder = Folder::with("README.md", "hello");
    for args in [&["check", "."][..], &["scrub", "--write", "."]] {
        let run = folder.run(args);
        assert!(
            !run.ends(2, &["no Pulumi or Terraform file"])
                .text()
                .contains("clean")
        );
    }
}

#[cfg(unix)]
#[test]
fn links_to_files_are_followed_and_loops_and_pipes_do_not_hang() {
    use std::os::unix::fs::symlink;

    let folder = Folder::with("shared/providers", MAIN_TF);
    symlink("shared/providers", folder.path("main.tf")).unwrap();
    symlink("..", folder.path("shared/loop")).unwrap();
    let mkfifo = Run::of(
        folder
            .command("/usr/bin/mkfifo")
            .arg("pipe.json")
            .spawn()
            .unwrap(),
    );
    mkfifo.ends(0, &[]);
    assert_eq!(folder.findings(".").len(), 4);
    folder
        .run(&["check", "pipe.json"])
        .ends(2, &["not a regular file", "stdin"]);
}
