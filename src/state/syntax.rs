//! What a file's name says about how to read it.

use std::path::Path;

use super::limits::{SOURCE_BYTES, STATE_BYTES};
use super::terms::FileKind::{
    self, TerraformBackendConfig, TerraformSource, TerraformVariables, TerragruntConfig,
};

/// The first ending that fits decides.
#[rustfmt::skip]
const ENDINGS: &[(&[&str], Syntax)] = &[
    (&[".tf", ".tofu", ".tftest.hcl", ".tofutest.hcl", ".tfquery.hcl", ".tfcomponent.hcl", ".tfstack.hcl"], Syntax::Hcl(TerraformSource)),
    (&[".tf.json", ".tofu.json", ".tftest.json", ".tofutest.json"], Syntax::HclJson(TerraformSource)),
    (&[".tfvars", ".tfdeploy.hcl", "terragrunt.values.hcl"], Syntax::Hcl(TerraformVariables)),
    (&[".tfvars.json"], Syntax::HclJson(TerraformVariables)),
    (&[".tfbackend", ".backend", ".cfg", ".conf", ".config"], Syntax::Hcl(TerraformBackendConfig)),
    (&[".tfbackend.json"], Syntax::HclJson(TerraformBackendConfig)),
    (&[".hcl"], Syntax::Hcl(TerragruntConfig)),
    (&[".hcl.json"], Syntax::HclJson(TerragruntConfig)),
    (&[".yaml", ".yml"], Syntax::Yaml),
];
/// What Pulumi, Terraform, editors and `scrub` put after the name of a copy, besides a number.
const COPY_ENDINGS: &[&str] = &["bak", "backup", "old", "orig"];
const EXAMPLE_ENDINGS: &[&str] = &["example", "sample", "template", "tmpl", "tpl", "dist"];

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Syntax {
    /// JSON, whose content tells what it is.
    State,
    Yaml,
    Hcl(FileKind),
    HclJson(FileKind),
}

impl Syntax {
    pub(crate) fn of(path: &Path) -> Self {
        Name::of(path).syntax()
    }

    pub(crate) fn format(self) -> Option<FileKind> {
        match self {
            Self::State => None,
            Self::Yaml => Some(FileKind::PulumiConfig),
            Self::Hcl(format) | Self::HclJson(format) => Some(format),
        }
    }

    pub(crate) fn size_limit(self) -> u64 {
        match self {
            Self::State => STATE_BYTES,
            _ => SOURCE_BYTES,
        }
    }
}

/// A file's name, without the endings of compression, a backup and an example.
pub(crate) struct Name {
    /// The name in lower case.
    pub base: String,
    /// The file is a backup or an example, which no run uses.
    pub is_copy: bool,
    pub is_example: bool,
    /// The capital letter matters, because `pulumi.yml` is a common name for a CI workflow.
    pub is_pulumi_file: bool,
}

impl Name {
    pub(crate) fn of(path: &Path) -> Self {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let lower = name.to_ascii_lowercase();
        let mut base = lower.trim_end_matches('~');
        let (mut is_copy, mut is_example) = (base != lower, false);
        while let Some((rest, ending)) = base.rsplit_once('.') {
            let marks_example = EXAMPLE_ENDINGS.contains(&ending);
            let marks_copy = marks_example
                || COPY_ENDINGS.contains(&ending)
                || ending.starts_with("azbroker-")
                || ending.parse::<u64>().is_ok();
            if !marks_copy && !matches!(ending, "gz" | "zst") {
                break;
            }
            (base, is_copy) = (rest, is_copy || marks_copy);
            is_example |= marks_example;
        }
        Self {
            base: base.to_owned(),
            is_copy,
            is_example,
            is_pulumi_file: name.starts_with("Pulumi."),
        }
    }

    pub(crate) fn ends_with(&self, endings: &[&str]) -> bool {
        endings.iter().any(|ending| self.base.ends_with(ending))
    }

    /// `-backend-config` takes a file of any name, but people put this word in it.
    pub(crate) fn may_be_backend_config(&self) -> bool {
        self.base.contains("backend")
    }

    pub(crate) fn is_terragrunt_file(&self) -> bool {
        self.base.starts_with("terragrunt.") || self.base.starts_with("root.")
    }

    pub(crate) fn is_state_or_plan(&self) -> bool {
        self.ends_with(&[".tfstate", ".tfplan"])
    }

    pub(crate) fn syntax(&self) -> Syntax {
        let found = ENDINGS.iter().find(|(endings, _)| self.ends_with(endings));
        found.map_or(Syntax::State, |&(_, syntax)| syntax)
    }
}
