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
        (".pulumi/stacks/legacy.json.bak", &stored),
        (".pulumi/history/shop/prod/prod-1.checkpoint.json", &stored),
        ("app/Pulumi.prod.yml", STACK_CONFIG),
        ("backup of prod.json", EXPORT),
        ("tf/.terraform/terraform.tfstate", CACHE),
        ("tf/main.tf", MAIN_TF),
        ("tf/prod.hcl", "storage_account_name = \"a\""),
        ("tf/terragrunt.hcl", "exclude { if = true }"),
        // Passed over:
        (".git/x.tf", MAIN_TF),
        (".pulumi/stacks/legacy.json.attrs", "{}"),
        ("app/Pulumi.prod.deploy.yaml", "settings: {}"),
        ("app/Pulumi.seed.yaml", "users: [a]"),
        ("sdk/Pulumi.yaml", "name: p\nlanguage: go"),
        ("ops/backend.conf", "upstream backend { server a; }"),
        (
            "ops/image.pkr.hcl",
            "locals { arm_client_secret = \"CANARY\" }",
        ),
        ("ops/policy.hcl", "path \"a\" { x = 1 }"),
        ("tf/.terraform.lock.hcl", "provider \"a\" {}"),
        ("app/compose.yaml", "{{ template }}"),
        (".github/workflows/pulumi.yml", "on: push"),
        ("app/node_modules/x/export.json", EXPORT),
        ("app/package.json", r#"{"version":"1.0.0","deployment":{}}"#),
        ("app/site.json", r#"{"deployment":{"manifest":{}}}"#),
        ("app/tsconfig.json", "// comments\n{}"),
        ("tf/.terraform/modules/m/main.tf", MAIN_TF),
        ("tf/terraform.tfstate", ""),
    ] {
        folder.put(name, text);
    }
    folder.put(".pulumi/stacks/shop/prod.json.zst", zstd(stored.as_bytes()));
    assert_eq!(
        checked(folder.run(&["check", "--json", "."]).ends(1, &[])),
        [
            "./.pulumi/history/shop/prod/prod-1.checkpoint.json pulumi-checkpoint",
            "./.pulumi/stacks/legacy.json pulumi-checkpoint",
            "./.pulumi/stacks/legacy.json.bak pulumi-checkpoint",
            "./.pulumi/stacks/shop/prod.json.zst pulumi-checkpoint",
            "./app/Pulumi.prod.yml pulumi-config",
            "./backup of prod.json pulumi-export",
            "./tf/.terraform/terraform.tfstate terraform-backend-cache",
            "./tf/main.tf terraform-source",
            "./tf/prod.hcl terraform-backend-config",
            "./tf/terragrunt.hcl terragrunt-config",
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

#[test]
fn with_no_path_the_working_folder_is_checked() {
    let folder = Folder::with("infra/main.tf", MAIN_TF);
    assert_eq!(
        folder.run(&["check"]).ends(1, &[]).text(),
        folder.run(&["check", "."]).text()
    );
}

#[test]
fn another_programs_file_with_pulumis_name_is_no_error() {
    for (name, text) in [
        ("Pulumi.yaml", "name: p\nlanguage: go"),
        ("Pulumi.seed.yaml", "- CANARY"),
        ("Pulumi.seed.json", r#"{"a":"CANARY"}"#),
    ] {
        for path in [".", name] {
            let run = Folder::with(name, text).run(&["check", path]);
            let text = run.ends(0, &[]).text();
            assert!(
                text.contains(name) && text.ends_with("nothing to check\n"),
                "{text}"
            );
        }
    }
}

#[test]
fn skip_unknown_treats_named_files_as_a_search_does() {
    let files = [
        ("README.md", "CANARY"),
        ("package.json", "{}"),
        ("terraform.tfstate", ""),
        ("node_modules/a/main.tf", MAIN_TF),
        ("ci.yml", "on: push"),
    ];
    let folder = Folder::of(&files);
    let mut args = [
        &["check", "--skip-unknown", "--"][..],
        &files.map(|(name, _)| name),
    ]
    .concat();
    assert!(
        folder
            .run(&args)
            .ends(0, &[])
            .text()
            .ends_with("nothing to check\n")
    );
    folder.put("-main.tf", MAIN_TF);
    args.push("-main.tf");
    assert!(
        folder
            .run(&args)
            .ends(1, &[])
            .text()
            .ends_with("4 findings in 1 file checked\n")
    );
    folder
        .run(&["check", "--skip-unknown", "gone.tf"])
        .ends(2, &["gone.tf"]);
}

#[test]
fn a_backends_settings_are_found_under_any_name_that_says_so() {
    let block = "terraform {\n  backend \"azurerm\" {\n    access_key = \"CANARY\"\n    use_msi = true\n  }\n}\n";
    let flat = "access_key = \"CANARY\"\nuse_msi = true\n";
    for text in [block, flat] {
        for name in [
            "backend.azurerm",
            "backend.prod",
            "prod-backend",
            "backend.conf",
            "a.tfbackend",
        ] {
            assert_eq!(
                Folder::with(name, text).findings("."),
                ["access_key clear-credential", "use_msi pinned-identity"],
                "{name}"
            );
        }
        assert_eq!(
            Folder::with("backend.tf.example", text).findings("."),
            ["access_key clear-credential", "use_msi info"]
        );
    }
}

#[test]
fn a_history_that_was_copied_out_of_its_backend_is_read() {
    let entry = r#"{"kind":"update","startTime":1,"config":{"azure:clientSecret":"CANARY","azure:useMsi":"true"}}"#;
    for (name, bytes) in [
        ("history/a/b-1.history.json", entry.into()),
        ("b-1.history.json.gz", gzip(entry.as_bytes())),
        ("renamed", entry.into()),
    ] {
        assert_eq!(
            Folder::with(name, bytes).findings("."),
            ["clientSecret clear-credential", "useMsi info"],
            "{name}"
        );
    }
}

#[test]
fn a_search_finds_a_compressed_state_under_any_name() {
    for (name, text) in [
        ("prod.tfstate.gz", CACHE),
        ("export.gz", EXPORT),
        ("export", EXPORT),
    ] {
        for compress in [gzip, zstd] {
            let folder = Folder::with(name, compress(text.as_bytes()));
            folder.put("build.log.gz", compress(b"CANARY"));
            let found = folder.findings(".");
            assert!(
                !found.is_empty() && found == folder.findings(name),
                "{name}"
            );
        }
    }
}

#[test]
fn an_example_is_read_as_the_file_that_it_stands_for() {
    // It is put together here, so that no scanner takes this file for a leak.
    let secret = format!("abc8Q{}CANARY0123456789abcdefghijklmnopqr", '~');
    for (name, text) in [
        ("terraform.tfvars.example", format!("login = \"{secret}\"")),
        (
            "terraform.tfvars.example",
            format!("region = <yours>\nlogin = \"{secret}\""),
        ),
        (
            "main.tf.sample",
            "provider azurerm { client_secret = \"CANARY\" }".into(),
        ),
    ] {
        for path in [".", name] {
            let found = Folder::with(name, &text).findings(path);
            assert_eq!(found, ["client_secret clear-credential"], "{text}");
        }
    }
    let folder = Folder::with("a.tfvars.example", "client_secret = \"<secret>\"");
    folder.put("b.tfvars.example", "client_secret = <secret>");
    let run = folder.run(&["check"]);
    assert!(run.ends(0, &[]).text().contains("b.tfvars.example"));
}
