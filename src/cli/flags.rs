//! One flag for each setting.

use std::path::PathBuf;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Arg, ArgMatches, Command, value_parser};
use strum::VariantArray;

use crate::config::{Flags, SETTINGS, Setting, parse_variant, setting};
use crate::source;

const HEADING: &str = "Settings (also as AZBROKER_NAME, and as keys in the settings file)";

const SHORT_FLAGS: [(&Setting, char); 2] =
    [(setting::profile, 'p'), (setting::subscription_id, 's')];
/// Help shows these spellings. The setting's own name is accepted too.
const AS_IN_AZ: [(&Setting, &str); 2] = [
    (setting::subscription_id, "subscription"),
    (setting::tenant_id, "tenant"),
];

impl clap::Args for Flags {
    fn augment_args(command: Command) -> Command {
        // Making these flags for every command would take a third of our start.
        command.defer(with_flags)
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl clap::FromArgMatches for Flags {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let given = |setting: &&Setting| {
            Some((
                setting.name,
                matches.get_one::<String>(setting.name)?.clone(),
            ))
        };
        Ok(Self {
            config: matches.get_one("config").cloned(),
            values: SETTINGS.iter().filter_map(given).collect(),
            allows_new_profile: false,
        })
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        *self = Self::from_arg_matches(matches)?;
        Ok(())
    }
}

fn with_flags(command: Command) -> Command {
    let config = Arg::new("config")
        .long("config")
        .value_name("FILE")
        .value_parser(value_parser!(PathBuf))
        .help(
            "The settings file [default: azbroker/config.toml in your config folder, if it exists]",
        );
    command.args(
        [config]
            .into_iter()
            .chain(SETTINGS.iter().copied().map(flag))
            .map(|arg| arg.help_heading(HEADING)),
    )
}

/// Parses a value that is one of an enum's names, and lists those in help and completions.
pub(crate) fn one_of<T>() -> impl TypedValueParser<Value = T>
where
    T: VariantArray + Copy + Into<&'static str> + Send + Sync,
{
    PossibleValuesParser::new(T::VARIANTS.iter().map(|value| (*value).into()))
        .try_map(|name| parse_variant(&name))
}

/// Values stay text here, so that `Settings::load` can list every mistake at once.
fn flag(setting: &Setting) -> Arg {
    let fallbacks: String = setting
        .fallbacks
        .iter()
        .map(|name| format!("{name}, else "))
        .collect();
    let short = SHORT_FLAGS.iter().find(|(it, _)| it.name == setting.name);
    let alias = AS_IN_AZ.iter().find(|(it, _)| it.name == setting.name);
    Arg::new(setting.name)
        .short(short.map(|(_, letter)| *letter))
        .long(alias.map_or(setting.flag(), |(_, name)| (*name).into()))
        .aliases(alias.map(|_| setting.flag()))
        .value_name(setting.value_name)
        .help(format!(
            "{} [default: {fallbacks}{}]",
            setting.help(&source::names()),
            setting.default
        ))
}
