//! A secret in each supported place, in each spelling that its tool accepts, is found and never printed.

use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use serde_json::json;

use super::support::*;

/// What a place's `@` stands for.
#[derive(Clone, Copy)]
enum Language {
    /// An expression of HCL.
    Hcl,
    /// The same without functions, as in variable files, defaults and backend blocks.
    HclConstant,
    Json,
    Yaml,
    /// Part of a string that is already open.
    Bare,
}
use Language::*;

/// A folder's files. Exactly one has an `@`, and the finding must be in that one.
type Files = &'static [(&'static str, &'static str)];

const USES_LOGIN: (&str, &str) = (
    "main.tf",
    "provider \"azurerm\" {\n client_secret = var.login\n}\n",
);
const RENAMES: (&str, &str) = (
    "versions.tf",
    "terraform {\n required_providers {\n  id = { source = \"registry.example/HashiCorp/AzureAD\" }\n }\n}\n",
);

#[rustfmt::skip]
const PLACES: &[(Language, Files)] = &[
    (Hcl, &[("main.tf", "provider \"azurerm\" {\n client_secret = @\n}\n")]),
    (Hcl, &[("main.tofu", "provider azapi {\n oidc_token = @\n}\n")]),
    (Hcl, &[("main.tf", "provider \"id\" {\n client_secret = @\n}\n"), RENAMES]),
    (Hcl, &[("main.tf", "provider \"azuredevops\" {\n personal_access_token = @\n}\n")]),
    (Hcl, &[("main.tf", "provider \"azurestack\" {\n client_certificate_password = @\n}\n")]),
    (Hcl, &[("main.tf", "provider \"fabric\" {\n client_certificate = @\n}\n")]),
    (Hcl, &[("main.tf", "provider \"databricks\" {\n azure_client_secret = @\n}\n")]),
    (Hcl, &[("main.tf", "provider \"mssql\" {\n azure_auth = {\n  client_secret = @\n }\n}\n")]),
    (Hcl, &[("main.tf", "provider \"unheard\" {\n tenant_id = var.t\n client_secret = @\n}\n")]),
    (Hcl, &[("main.tf", "provider \"helm\" {\n kubernetes {\n  exec {\n   args = [\"--client-secret\", @\n]\n  }\n }\n}\n")]),
    (Hcl, &[("main.tf", "provider \"kubernetes\" {\n exec {\n  env = {\n   AAD_SERVICE_PRINCIPAL_CLIENT_SECRET = @\n  }\n }\n}\n")]),
    (HclConstant, &[("main.tf", "terraform {\n backend \"azurerm\" {\n  sas_token = @\n }\n}\n")]),
    (Hcl, &[("main.tf", "data \"terraform_remote_state\" \"a\" {\n backend = \"azurerm\"\n config = {\n  \"access_key\" : @\n }\n}\n")]),
    (Hcl, &[("main.tf", "data terraform_remote_state a {\n backend = var.b\n config = merge(var.c, local.d)\n}\n"), ("l.tf", "locals {\n d = {\n  sas_token = @\n }\n}\n")]),
    (Hcl, &[("main.tf", "provider azuread {\n client_secret = local.a.b\n}\nlocals {\n a = local.c\n c = {\n  b = @\n }\n}\n")]),
    (Hcl, &[("main.tf", "module \"m\" {\n arm_client_secret = @\n}\n")]),
    (HclConstant, &[USES_LOGIN, ("variables.tf", "variable \"login\" {\n default = @\n}\n")]),
    (HclConstant, &[USES_LOGIN, ("envs/prod.tfvars", "login = @\n")]),
    (HclConstant, &[("main.tf", "provider azurerm {\n client_secret = var.all[var.env].pw\n}\n"), ("a.auto.tfvars", "all = {\n prod = {\n  pw = @\n }\n}\n")]),
    (HclConstant, &[("terraform.tfvars", "client_secret = @\n")]),
    (HclConstant, &[("terraform.tfvars.bak", "ARM_ACCESS_KEY = @\n")]),
    (HclConstant, &[("prod.azurerm.tfbackend", "access_key = @\n")]),
    (HclConstant, &[(".prod.tfbackend", "access_key = @\n")]),
    (HclConstant, &[("backend-prod", "container_name = \"c\"\naccess_key = @\n")]),
    (Json, &[("backend.json", r#"{"access_key": @}"#)]),
    (Hcl, &[(".root.hcl", "remote_state {\n config = {\n  access_key = @\n }\n}\n")]),
    (Hcl, &[("env.hcl", "locals {\n state = {\n  container_name = \"c\"\n  access_key = @\n }\n}\n")]),
    (Hcl, &[("terragrunt.hcl", "inputs = {\n service_principal = {\n  client_secret = @\n }\n}\n")]),
    (Hcl, &[("tests/a.tftest.hcl", "provider \"id\" {\n client_secret = @\n}\n"), RENAMES]),
    (Yaml, &[("Pulumi.dev.yaml", "configs:\n  azure-native:clientSecret: @\n")]),
    (Json, &[("plan.json", r#"{"format_version":"1.2","terraform_version":"1.9","configuration":{"root_module":{"resources":[{"type":"terraform_remote_state","expressions":{"backend":{"constant_value":"azurerm"},"config":{"constant_value":{"access_key":@}}}}]}}}"#)]),
    (HclConstant, &[("backend.hcl", "access_key = @\n")]),
    (HclConstant, &[("backend.conf", "container_name = \"c\"\nsas_token = @\n")]),
    (Hcl, &[("a.tftest.hcl", "provider \"azurerm\" {\n client_secret = @\n}\n")]),
    (Hcl, &[USES_LOGIN, ("a.tftest.hcl", "run \"a\" {\n variables {\n  login = @\n }\n}\n")]),
    (Hcl, &[("a.tfcomponent.hcl", "provider \"azurerm\" \"this\" {\n config {\n  client_secret = @\n }\n}\n")]),
    (Hcl, &[("terragrunt.hcl", "remote_state {\n backend = \"azurerm\"\n config = {\n  access_key = @\n }\n}\n")]),
    (Hcl, &[("root.hcl", "remote_state = {\n backend = \"azurerm\"\n config = {\n  access_key = get_env(\"K\", @\n)\n }\n}\n")]),
    (Hcl, &[("root.hcl", "generate \"p\" {\n path = \"p.tf\"\n contents = <<-OUTER\n  provider \"azurerm\" {\n   tenant_id = \"${local.t}\"\n   client_secret = @\n  }\n  OUTER\n}\n")]),
    (Hcl, &[("root.hcl", "locals {\n s = @\n}\ngenerate \"p\" {\n path = \"p.tf\"\n contents = <<X\nprovider \"azurerm\" {\n client_secret = \"${local.s}\"\n}\nX\n}\n")]),
    (Hcl, &[("root.hcl", "generate \"p\" {\n path = \"p.tf.json\"\n contents = jsonencode({ provider = { azurerm = { client_secret = @\n} } })\n}\n")]),
    (Bare, &[("root.hcl", "generate = { p = { path = \"p.tf\", contents = \"provider \\\"azuread\\\" { client_secret = \\\"@\\\" }\" } }\n")]),
    (Hcl, &[("terragrunt.hcl", "inputs = {\n client_secret = @\n}\n")]),
    (Hcl, &[("terragrunt.hcl", "terraform {\n extra_arguments \"a\" {\n  env_vars = {\n   ARM_CLIENT_SECRET = @\n  }\n }\n}\n")]),
    (Bare, &[("terragrunt.hcl", "terraform {\n extra_arguments \"a\" {\n  arguments = [\"-backend-config=access_key=@\"]\n }\n}\n")]),
    (Json, &[("terragrunt.hcl.json", r#"{"remote_state":{"backend":"azurerm","config":{"access_key":@}}}"#)]),
    (Json, &[("main.tf.json", r#"{"provider":{"azurerm":[{"alias":"a"},{"client\u005fsecret":@}]}}"#)]),
    (Json, &[("main.tofu.json", r#"{"provider":[{"id":{"client_secret":@}}]}"#), RENAMES]),
    (Json, &[("main.tf.json", r#"{"terraform":[{"backend":{"azurerm":{"access_key":@}}}]}"#)]),
    (Json, &[USES_LOGIN, ("a.tfvars.json", r#"{"login":@}"#)]),
    (Json, &[(".terraform/terraform.tfstate", r#"{"version":3,"Backend":{"type":"azurerm","Config":{"access_key":@}}}"#)]),
    (Json, &[("terraform.tfstate", r#"{"version":4,"lineage":"l","resources":[{"type":"terraform_remote_state","name":"a","instances":[{"attributes":{"backend":"azurerm","config":{"value":{"access_key":@},"type":["object",{"access_key":"string"}]}}}]}]}"#)]),
    (Json, &[("terraform.tfstate.1700000000.backup", r#"{"version":3,"lineage":"l","modules":[{"resources":{"data.terraform_remote_state.a":{"type":"terraform_remote_state","primary":{"attributes":{"backend":"azurerm","config.access_key":@}}}}}]}"#)]),
    (Json, &[("plan.out", r#"{"format_version":"1.2","terraform_version":"1.15.5","configuration":{"provider_config":{"id":{"full_name":"r/hashicorp/azuread","expressions":{"oidc_token":{"constant_value":@}}}}}}"#)]),
    (Json, &[("plan.json", r#"{"format_version":"1.2","terraform_version":"1.15.5","variables":{"s":{"value":{"a":@}}},"configuration":{"provider_config":{"module.m:azurerm":{"name":"azurerm","module_address":"module.m","expressions":{"client_secret":{"references":["var.v"]}}}},"root_module":{"module_calls":{"m":{"expressions":{"v":{"references":["var.s[\"a\"]","var.s"]}},"module":{}}}}}}"#)]),
    (Json, &[("plan.json", r#"{"format_version":"1.2","terraform_version":"1.15.5","variables":{"client_secret":{"value":@}},"configuration":{"provider_config":{"azurerm":{"name":"azurerm"}},"root_module":{}}}"#)]),
    (Json, &[("show.json", r#"{"format_version":"1.0","terraform_version":"1.15.5","values":{"root_module":{"child_modules":[{"resources":[{"type":"terraform_remote_state","values":{"backend":"azurerm","config":{"sas_token":@}}}]}]}}}"#)]),
    (Yaml, &[("Pulumi.dev.yaml", "config:\n  azure-native:clientSecret: @\n")]),
    (Yaml, &[("Pulumi.dev.yml", "config:\n  'azuredevops:config:personalAccessToken': @\n")]),
    (Yaml, &[("Pulumi.dev.yaml", "config:\n  databricks:azureClientSecret: @\n")]),
    (Yaml, &[("Pulumi.dev.yaml", "config:\n  mssql:azureAuth:\n    clientSecret: @\n")]),
    (Yaml, &[("Pulumi.dev.yaml", "environment:\n  values:\n    pulumiConfig:\n      azure:oidcToken: @\n")]),
    (Yaml, &[("Pulumi.dev.deploy.yaml", "settings:\n  operationContext:\n    environmentVariables:\n      ARM_CLIENT_SECRET: @\n")]),
    (Yaml, &[("Main.yaml", "resources:\n  p:\n    type: pulumi:providers:azure\n    properties:\n      clientSecret: @\n")]),
    (Yaml, &[("Pulumi.yaml", "runtime: yaml\nvariables:\n  s: @\nresources:\n  p:\n    type: pulumi:providers:azure\n    properties:\n      clientSecret: ${s}\n")]),
    (Json, &[("Pulumi.dev.json", r#"{"Config":{"azure:clientSecret":@}}"#)]),
    (Json, &[("Pulumi.json", r#"{"name":"p","runtime":"go","config":{"azure:clientSecret":{"value":@}}}"#)]),
    (Json, &[("export.json", r#"{"version":3,"deployment":{"resources":[{"type":"pulumi:providers:databricks","outputs":{"azureClientSecret":@}}]}}"#)]),
    (Json, &[("EXPORT", r#"{"Version":3,"Deployment":{"Resources":[{"Type":"pulumi:providers:azure","INPUTS":{"clientSecret":@}}]}}"#)]),
    (Json, &[(".pulumi/stacks/a/b.json", CHECKPOINT)]),
    (Json, &[(".pulumi/stacks/a/main.tf.json", CHECKPOINT)]),
    (Json, &[(".pulumi/stacks/a/b.json.bak", CHECKPOINT)]),
    (Json, &[(".pulumi/stacks/a/b.json.azbroker-20260102T030405Z.bak", CHECKPOINT)]),
    (Json, &[(".pulumi/stacks/a/.azbroker-x1.tmp", CHECKPOINT)]),
    (Json, &[(".pulumi/backups/a/b/b.1700000000.json", CHECKPOINT)]),
    (Json, &[(".pulumi/history/a/b/b-1.checkpoint.json", CHECKPOINT)]),
    (Json, &[(".pulumi/history/a/b/b-1.history.json", r#"{"kind":"update","startTime":1,"config":{"azure:clientSecret":@},"version":0}"#)]),
];
const CHECKPOINT: &str = r#"{"version":3,"checkpoint":{"Stack":"b","Latest":{"resources":[{"type":"pulumi:providers:azure","inputs":{"clientSecret":@}}]}}}"#;

fn spellings(language: Language, secret: &str) -> Vec<String> {
    let quoted = json!(secret).to_string();
    let escaped = quoted.replacen('x', "\\u0078", 1);
    let indent = " ".repeat(8);
    match language {
        Bare => vec![secret.to_owned()],
        Json => vec![format!("\n\t{quoted} "), quoted, escaped],
        Yaml => vec![
            secret.to_owned(),
            format!("'{secret}' # why"),
            format!("|\n{indent}{secret}"),
            format!(">-\n{indent}{secret}"),
            format!("!!str {secret}"),
            format!("&anchor {quoted}"),
            escaped,
        ],
        HclConstant => vec![
            format!("<<-EOT\n  {secret}\n  EOT"),
            format!("/* why */ {quoted} # not"),
            format!("(\n{quoted}\n)"),
            format!("\"${{{quoted}}}\""),
            quoted,
        ],
        Hcl => {
            let computed = [
                "sensitive(@)",
                "var.x ? @ : null",
                "coalesce(var.x, @)",
                "try(var.x, trimspace(@))",
            ];
            [
                spellings(HclConstant, secret),
                computed.map(|text| text.replace('@', &quoted)).to_vec(),
            ]
            .concat()
        }
    }
}

fn saved(text: &str, form: usize) -> Vec<u8> {
    match form {
        0 => text.replace('\n', "\r\n").into(),
        1 => format!("\u{FEFF}{text}").into(),
        2 => format!("\u{FEFF}{text}")
            .encode_utf16()
            .flat_map(u16::to_le_bytes)
            .collect(),
        _ => text.into(),
    }
}

/// Each case plants every spelling in every place, so chance picks only the secret and the file's form.
#[test]
fn a_planted_secret_is_always_found_and_never_printed() {
    let config = Config {
        cases: 8,
        max_shrink_iters: 0,
        rng_seed: RngSeed::Fixed(13),
        failure_persistence: None,
        ..Config::default()
    };
    let alphabet = Vec::from_iter("abcXYZ0189+/=~._-".chars());
    let tails = proptest::collection::vec(select(alphabet), 20..60).prop_map(String::from_iter);
    let outcome = TestRunner::new(config).run(&(tails, 0..4_usize), |(tail, first_form)| {
        let (folder, mut planted) = (Folder::new(), Vec::new());
        for (place, (language, files)) in PLACES.iter().enumerate() {
            for (number, spelling) in spellings(*language, &format!("x7{CANARY}{tail}"))
                .iter()
                .enumerate()
            {
                for (name, text) in *files {
                    let path = format!("{place}/{number}/module/{name}");
                    folder.put(
                        &path,
                        saved(&text.replace('@', spelling), (first_form + number) % 4),
                    );
                    planted.extend(text.contains('@').then_some((path, spelling.clone())));
                }
            }
        }
        let found = folder
            .run(&["check", "--json"])
            .ends(1, &[])
            .fields(&["path", "rank"]);
        let found = Vec::from_iter(found.iter().map(|finding| finding.replace('\\', "/")));
        planted.retain(|(path, _)| !found.contains(&format!("./{path} clear-credential")));
        prop_assert!(planted.is_empty(), "not found: {planted:?}");
        for format in ["text", "json", "sarif", "github"] {
            let run = folder.run(&["check", "--format", format]);
            prop_assert!(!run.ends(1, &[]).text().contains(&tail[..12]) && run.stderr.is_empty());
        }
        Ok(())
    });
    outcome.unwrap();
}
