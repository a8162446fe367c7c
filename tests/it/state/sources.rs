//! Stack config and `.tf` files.

use super::support::*;

fn in_provider(argument: &str) -> Vec<String> {
    let text = format!("provider \"azuread\" {{\n  {argument}\n}}\n");
    Folder::with("a.tf", text).findings("a.tf")
}

fn in_yaml(text: &str) -> Vec<String> {
    Folder::with("Pulumi.dev.yaml", text).findings("Pulumi.dev.yaml")
}

#[test]
fn tf_findings_come_from_azures_blocks_alone() {
    let run = Folder::with("main.tf", MAIN_TF).run(&["check", "--json", "main.tf"]);
    assert_eq!(
        run.fields(&["line", "provider", "key", "rank", "scrub"]),
        [
            "4 backend azurerm access_key clear-credential never",
            "13 provider azurerm.hub client_secret pinned-endpoint never",
            "14 provider azurerm.hub msi_endpoint pinned-endpoint never",
            "18 provider azapi use_msi pinned-identity never",
        ]
    );
}

#[test]
fn a_literal_is_clear_text_however_it_is_written() {
    for literal in [
        r#""CANARY""#,
        r#"("CANARY")"#,
        r#""${"CANARY"}""#,
        r#""$${CANARY}""#,
        r#"sensitive("CANARY")"#,
        "<<-EOT\n    CANARY\n  EOT",
    ] {
        let found = in_provider(&format!("client_secret = {literal}"));
        assert_eq!(found, ["client_secret clear-credential"], "{literal}");
    }
    for computed in ["var.CANARY", r#""${var.s}""#, r#"file("CANARY")"#] {
        let found = in_provider(&format!("client_secret = {computed}"));
        assert_eq!(found, ["client_secret pinned-endpoint"], "{computed}");
    }
}

#[test]
fn unset_arguments_are_no_findings() {
    for argument in [
        "client_secret = null",
        "auxiliary_tenant_ids = []",
        "/* use_msi = true */",
        "access_key = \"only a backend has one\"",
    ] {
        assert!(in_provider(argument).is_empty(), "{argument}");
    }
    let found = in_provider("auxiliary_tenant_ids = [\"CANARY\"]");
    assert_eq!(found, ["auxiliary_tenant_ids notice"]);
    assert_eq!(
        in_provider(&format!("msi_endpoint = \"{STANDARD_URL}\"")),
        ["msi_endpoint pinned-endpoint"]
    );
}

#[test]
fn an_object_may_repeat_a_key_as_terraform_allows() {
    let text = "locals {\n  tags = { a = 1, a = 2, \"b\" = 3, \"b\" = 4, a = 5 }\n}\n\
                provider azapi {\n  use_cli = true\n}";
    let run = Folder::with("a.tofu", text).run(&["check", "--json", "a.tofu"]);
    assert_eq!(run.ends(1, &[]).fields(&["line", "key"]), ["5 use_cli"]);
}

#[test]
fn an_expression_may_break_lines_wherever_terraform_allows() {
    for expression in [
        "{\n for k in x :\n k =>\n a && # why (é\n b\n}",
        "{ # first\n for k in x : k => a // or \"\n ? { b = 1\n c = 2 }\n : \"#\\\"(\"\n}",
        "[for k in x\n ? a : b : \"$${${{ for v in k : v =>\n !\n v }}\"]",
        "f(<<-EOT\n  # \" (\n  ${a\n}\n  EOT\n, /* ) */ !\n b)",
        "[{\n format = 1\n b = 2\n}]",
        "provider :: azapi:: parse(a)",
        "[provider::\n azapi\n ::parse(a)]",
    ] {
        let text = format!("provider azapi {{\n for = {expression}\n use_cli = true\n}}\n");
        let run = Folder::with("a.tf", &text).run(&["check", "--json", "a.tf"]);
        let expected = format!("{} use_cli", text.lines().count() - 1);
        assert_eq!(run.ends(1, &[]).fields(&["line", "key"]), [expected]);
    }
}

#[test]
fn stack_config_findings_come_from_provider_namespaces_alone() {
    let run = Folder::with("Pulumi.prod.yaml", STACK_CONFIG).run(&["check", "--json", "."]);
    assert_eq!(
        run.fields(&["line", "provider", "key", "rank"]),
        [
            "8 config azuread oidcToken clear-credential",
            "9 config kafka saslPassword clear-credential",
            "4 config azure-native clientSecret encrypted-credential",
            "7 config azure-native useMsi pinned-identity",
        ]
    );
}

#[test]
fn yaml_is_read_as_yaml() {
    for text in [
        "config: {\"azure:clientSecret\": CANARY}",
        "---\nconfig:\n  azure:config:clientSecret: >\n    CANARY\n...\n",
        "x: &s CANARY\nconfig:\n  azure:clientSecret: *s\n",
        "x: &base\n  azure:clientSecret: CANARY\nconfig:\n  <<: *base\n",
        "config: {}\n---\nconfig:\n  azure:clientSecret: CANARY\n",
        "name: p\nruntime: go\nconfig:\n  azure:clientSecret:\n    value: CANARY\n",
    ] {
        assert_eq!(in_yaml(text), ["clientSecret clear-credential"], "{text}");
    }
    for text in [
        "{}",
        "config:\n",
        "config:\n  azure:clientSecret: ~\n  # azure:useMsi: true\n",
        "config:\n  app:notes: |\n    azure:clientSecret: x\n",
        "x: &base {azure:useMsi: true}\nconfig: {<<: *base, azure:useMsi: null}",
    ] {
        assert!(in_yaml(text).is_empty(), "{text}");
    }
}

#[test]
fn scrub_only_reports_source_files() {
    for (name, text, key) in [
        ("main.tf", MAIN_TF, "access_key"),
        ("Pulumi.prod.yaml", STACK_CONFIG, "oidcToken"),
    ] {
        let folder = Folder::with(name, text);
        for (args, stdout) in [
            (&["scrub", name][..], text),
            (&["scrub", "--write", name], ""),
        ] {
            let run = folder.run(args);
            assert_eq!(run.ends(1, &[key, "only reported"]).text(), stdout);
        }
        assert_eq!(folder.get(name), text.as_bytes());
        assert_eq!(folder.list("", ""), [name]);
    }
}

#[test]
fn a_clean_source_file_passes_through_scrub_byte_for_byte() {
    for (name, text) in [
        ("ok.tf", "\u{feff}resource \"a\" \"b\" {}\r\n"),
        ("Pulumi.prod.yaml", "encryptionsalt: v1:c2FsdA=="),
    ] {
        let run = Folder::with(name, text).run(&["scrub", name]);
        assert_eq!(run.ends(0, &["0 findings"]).text(), text);
    }
}

#[test]
fn the_providers_of_a_yaml_program_are_judged() {
    let program = "name: shop
runtime: yaml
resources:
  main:
    type: pulumi:providers:azure-native
    properties:
      clientSecret: CANARY
      oidcToken: {'fn::secret': CANARY}
      oidcRequestToken: ${token}
      clientCertificatePassword: {'fn::readFile': CANARY}
      useMsi: true
      subscriptionId: ${subscription}
  bare:
    type: pulumi:providers:azuread
  app:
    type: azure-native:web:WebApp
    properties: {clientSecret: CANARY}
  cluster:
    type: pulumi:providers:kubernetes
    properties:
      kubeconfig: ${aks.kubeconfig}
";
    let run = Folder::with("Pulumi.yaml", program).run(&["check", "--json", "."]);
    assert_eq!(
        run.ends(1, &[])
            .fields(&["line", "provider", "key", "rank", "scrub"]),
        [
            "7 resource main clientSecret clear-credential never",
            "8 resource main oidcToken clear-credential never",
            "9 resource main oidcRequestToken pinned-endpoint never",
            "10 resource main clientCertificatePassword pinned-endpoint never",
            "11 resource main useMsi pinned-identity never",
        ]
    );
}
