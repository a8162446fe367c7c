use serde::Serialize;

use super::output::{Exit, print, print_json};
use crate::azcli::AzFolder;
use crate::config::{Flags, Settings, SettingsFile, setting};
use crate::env::Env;
use crate::model::{ProfileName, one_line};
use crate::run::block_on;
use crate::source;
use crate::terminal::{BOLD, FAINT, PLAIN, Screen};

/// List the profiles, and whether each is signed in
#[derive(clap::Args)]
#[command(after_help = "Example:\n  azbroker profiles")]
pub(crate) struct Args {
    /// Print JSON, with null for what is not known
    #[arg(long)]
    json: bool,
    /// Print only the names, for completions
    #[arg(long, hide = true)]
    names: bool,
    #[command(flatten)]
    flags: Flags,
}

#[derive(Default, Serialize)]
struct Row {
    name: String,
    principal: Option<String>,
    tenant_id: Option<String>,
    subscription_id: Option<String>,
    /// Only a profile with an `az` folder has a sign-in.
    signed_in: Option<bool>,
    problem: Option<String>,
}

pub(crate) fn run(args: Args, env: Env) -> Result<(), Exit> {
    let env = env.users_own();
    let file = SettingsFile::read(&args.flags, &env);
    let names = file.profile_names()?;
    if args.names {
        return print(String::from_iter(
            names
                .iter()
                .flat_map(|name| ProfileName::parse(name))
                .map(|name| format!("{name}\n")),
        ));
    }
    let rows = Vec::from_iter(
        names
            .iter()
            .map(|name| Row::of(name, &file, &args.flags, &env)),
    );
    if args.json {
        return print_json(&rows);
    }
    let head = ["NAME", "PRINCIPAL", "TENANT", "SUBSCRIPTION", "STATE"];
    let table = Vec::from_iter([head].into_iter().chain(rows.iter().map(Row::cells)));
    let widths: [usize; 5] = std::array::from_fn(|column| {
        table
            .iter()
            .map(|cells| cells[column].chars().count())
            .max()
            .unwrap_or(0)
    });
    let screen = Screen::of_stdout(&env);
    if !screen.fits(widths.iter().map(|width| width + 2).sum::<usize>() - 2) {
        let block = |cells: &[&str; 5]| {
            let fields = head
                .iter()
                .zip(cells)
                .skip(1)
                .filter(|(_, cell)| **cell != "-");
            let fields = fields.map(|(name, cell)| {
                screen.paragraph(&[(FAINT, &format!("  {:<14}", name.to_lowercase()))], cell)
            });
            format!(
                "{}\n{}",
                screen.paint(BOLD, cells[0]),
                String::from_iter(fields)
            )
        };
        return print(String::from_iter(table[1..].iter().map(block)));
    }
    let line = |cells: &[&str; 5]| {
        let padded = cells
            .iter()
            .zip(widths)
            .map(|(cell, width)| format!("{cell:width$}  "));
        let style = if *cells == head { BOLD } else { PLAIN };
        screen.paint(style, String::from_iter(padded).trim_end()) + "\n"
    };
    print(String::from_iter(table.iter().map(line)))
}

impl Row {
    fn of(name: &str, file: &SettingsFile, flags: &Flags, env: &Env) -> Self {
        let mut flags = flags.clone();
        flags.values.insert(setting::profile.name, name.into());
        let name = one_line(name, 64);
        let settings = match Settings::load_from(file, &flags, env, &source::names()) {
            Ok(settings) => settings,
            Err(mistakes) => {
                return Self {
                    name,
                    problem: mistakes.first().map(ToString::to_string),
                    ..Self::default()
                };
            }
        };
        let is_signed_in = |folder: &std::path::PathBuf| {
            let accounts = block_on(AzFolder::at(folder.clone()).profile())
                .unwrap_or_default()
                .accounts;
            accounts.iter().any(|entry| {
                settings
                    .account
                    .as_ref()
                    .is_none_or(|wanted| wanted.eq_ignore_ascii_case(&entry.user.name))
            })
        };
        Self {
            name,
            principal: settings
                .account
                .clone()
                .or(settings.client_id.as_ref().map(ToString::to_string)),
            tenant_id: settings.tenant_id.as_ref().map(ToString::to_string),
            subscription_id: settings
                .subscription_id
                .as_ref()
                .map(|given| given.as_str().into()),
            signed_in: settings.az_config_dir.as_ref().map(is_signed_in),
            problem: None,
        }
    }

    fn cells(&self) -> [&str; 5] {
        let state = self.problem.as_deref().or(self
            .signed_in
            .map(|is_in| if is_in { "signed in" } else { "signed out" }));
        [
            Some(self.name.as_str()),
            self.principal.as_deref(),
            self.tenant_id.as_deref(),
            self.subscription_id.as_deref(),
            state,
        ]
        .map(|cell| cell.unwrap_or("-"))
    }
}
