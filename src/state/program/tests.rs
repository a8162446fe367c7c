use std::time::Duration;

use super::*;

fn folder_with(files: &[(&str, &str)]) -> tempfile::TempDir {
    let top = tempfile::tempdir().unwrap();
    for (name, text) in [(".git/HEAD", "")].iter().chain(files) {
        let path = top.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
    top
}

fn look_at(folder: &Path, hints: &Hints) -> Program {
    let (found, deadline) = (Mutex::default(), Instant::now() + Duration::from_secs(120));
    look(folder, hints, deadline, &found);
    found.into_inner()
}

fn hint(tool: Tool, stack: Option<&str>) -> Hints {
    let (stack, pulumi_home) = (stack.map(str::to_owned), None);
    Hints {
        tool,
        stack,
        pulumi_home,
        ..Hints::default()
    }
}

fn tenants(program: &Program) -> Vec<&str> {
    program.tenants.iter().map(String::as_str).collect()
}

#[test]
fn each_fact_comes_from_its_own_setting() {
    type Expected = fn(&mut Program);
    let cases: [(&str, Expected); 7] = [
        ("provider azurerm { use_cli = false }", |it| {
            it.cli_off = true
        }),
        (
            "provider azurerm { use_cli = var.a ? false : true }",
            |it| it.cli_off = true,
        ),
        ("provider azuread { tenant_id = var.t }", |it| {
            it.computed_tenant = true
        }),
        (
            "provider azurerm { auxiliary_tenant_ids = [\"b\"] }",
            |it| it.auxiliary_tenants = true,
        ),
        ("resource databricks_job a {}", |it| it.databricks = true),
        ("provider openstack { tenant_id = \"b\" }", |_| ()),
        ("resource azurerm_key_vault a { tenant_id = \"b\" }", |_| ()),
    ];
    for (text, expect) in cases {
        let mut expected = Program {
            is_complete: true,
            terraform: true,
            unnamed_client: text.starts_with("provider azure"),
            ..Program::default()
        };
        expect(&mut expected);
        let top = folder_with(&[("main.tf", text)]);
        assert_eq!(look_at(top.path(), &Hints::default()), expected, "{text}");
    }
}

#[test]
fn it_reads_a_few_levels_and_passes_over_what_it_cannot_use() {
    let named = |tenant: &str| format!("provider azuread {{ tenant_id = \"{tenant}\" }}\n");
    let top = folder_with(&[
        (
            "a.tf",
            "provider entra {\n tenant_id = \"A\"\n client_secret = \"CANARY\"\n}",
        ),
        (
            "z.tofu",
            "terraform {\n required_providers {\n entra = { source = \"hashicorp/azuread\" }\n}\n}",
        ),
        (
            "1/2/3/b.tf.json",
            r#"{"terraform":{"backend":{"azurerm":{"tenant_id":"b"}}}}"#,
        ),
        ("1/2/3/4/deep.tf", &named("deep")),
        ("examples/x.tf", &named("example")),
        ("main.tf.bak", &named("old")),
        ("broken.tf", &(named("broken") + "{")),
        ("huge.tf", &(named("huge") + &" ".repeat(2 << 20))),
    ]);
    #[cfg(target_os = "linux")]
    rustix::fs::mkfifoat(rustix::fs::CWD, top.path().join("pipe.tf"), 0o600.into()).unwrap();
    let program = look_at(top.path(), &hint(Tool::Terraform, None));
    assert_eq!(tenants(&program), ["a", "b"]);
    let (path, key) = (top.path().join("a.tf"), "client_secret".into());
    assert_eq!(
        program.credentials,
        [Bypass {
            path,
            key,
            is_computed: false
        }]
    );
    assert!(!format!("{program:?}").contains("CANARY"));
}

#[test]
fn terragrunt_is_read_above_the_folder() {
    let root = "generate p {\n path = \"p.tf\"\n contents = <<E\nprovider azurerm {\n \
                    tenant_id = \"b\"\n}\nE\n}";
    let top = folder_with(&[
        ("root.hcl", root),
        ("prod/app/terragrunt.hcl", "include {}"),
    ]);
    for (tool, count) in [
        (Tool::Terragrunt, 1),
        (Tool::Unknown, 1),
        (Tool::Terraform, 0),
    ] {
        let program = look_at(&top.path().join("prod/app"), &hint(tool, None));
        assert_eq!(program.tenants.len(), count, "{tool:?}");
    }
}

#[test]
fn a_pulumi_project_is_read_with_the_stack_that_is_meant() {
    let top = folder_with(&[
        (
            "package.json",
            r#"{"dependencies":{"@pulumi/azuread":"6"}}"#,
        ),
        ("app/Pulumi.yaml", "name: app\nruntime: nodejs"),
        ("app/Pulumi.dev.yaml", "config: {azure-native:tenantId: a}"),
        (
            "app/Pulumi.prod.yaml",
            "config: {azuread:tenantId: b, azuread:clientSecret: {secure: c}}",
        ),
        ("app/src/index.ts", ""),
    ]);
    let inside = top.path().join("app/src");
    let dev = look_at(&inside, &hint(Tool::Pulumi, Some("org/app/dev")));
    assert!(dev.pulumi && dev.azuread && dev.credentials.is_empty());
    assert_eq!(tenants(&dev), ["a"]);
    let every = look_at(&inside, &Hints::default());
    assert_eq!(
        (tenants(&every), every.credentials.len()),
        (vec!["a", "b"], 1)
    );
    assert!(!look_at(&inside, &hint(Tool::Terraform, None)).pulumi);
}

#[test]
fn past_its_deadline_it_reads_nothing() {
    let top = folder_with(&[("main.tf", "provider azurerm { use_cli = false }")]);
    let found = Mutex::default();
    look(top.path(), &Hints::default(), Instant::now(), &found);
    assert_eq!(found.into_inner(), Program::default());
}
