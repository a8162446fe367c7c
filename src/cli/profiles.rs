//! `profiles`: the list, and the commands that change it.

use std::time::Duration;

use textwrap::core::display_width;

use super::output::{Exit, print, print_json};
use crate::config::{Flags, LogFormat, SettingsFile};
use crate::env::Env;
use crate::log::{self, Prefix};
use crate::model::{ProfileName, is_guid};
use crate::profile::{self, Summary, change};
use crate::run::{block_on, leave_run};
use crate::setup;
use crate::terminal::{BOLD, FAINT, PLAIN, Screen};
use crate::vars;

const HEAD: [&str; 5] = ["NAME", "PRINCIPAL", "TENANT", "SUBSCRIPTION", "STATE"];
const PATIENCE: Duration = Duration::from_secs(10);

/// List the profiles, or change, rename or remove one
#[derive(clap::Args)]
#[command(after_help = "Example:\n  azbroker profiles")]
pub(crate) struct Args {
    #[command(subcommand)]
    change: Option<Change>,
    /// Print JSON, with null for what is not known
    #[arg(long)]
    json: bool,
    /// Print only the names, for completions
    #[arg(long, hide = true)]
    names: bool,
    #[command(flatten)]
    flags: Flags,
}

#[derive(clap::Subcommand)]
enum Change {
    /// Change a profile's settings
    ///
    /// With --account, --client-id or --source, it adds a profile that is not there yet.
    #[command(after_help = "Example:\n  azbroker profiles set prod --subscription 'Contoso Prod'")]
    Set {
        /// The profile
        #[arg(value_parser = ProfileName::parse)]
        name: ProfileName,
        /// Take these settings out of it
        #[arg(long, value_name = "SETTING", value_delimiter = ',')]
        unset: Vec<String>,
        #[command(flatten)]
        flags: Flags,
    },
    /// Rename a profile, and move its sign-in with it
    #[command(after_help = "Example:\n  azbroker profiles rename prod contoso-prod")]
    Rename {
        /// The profile
        #[arg(value_name = "OLD", value_parser = ProfileName::parse)]
        name: ProfileName,
        /// Its new name
        #[arg(value_parser = ProfileName::parse)]
        new: ProfileName,
        #[command(flatten)]
        flags: Flags,
    },
    /// Remove a profile, and its sign-in unless another profile shares it
    #[command(after_help = "Example:\n  azbroker profiles remove prod")]
    Remove {
        /// The profile
        #[arg(value_parser = ProfileName::parse)]
        name: ProfileName,
        #[command(flatten)]
        flags: Flags,
    },
}

pub(crate) fn run(args: Args, env: Env) -> Result<(), Exit> {
    log::start(LogFormat::Text, Prefix::OurName, &env);
    let Some(mut change) = args.change else {
        return list(&args, &env);
    };
    block_on(leave_run(&env, PATIENCE))?;
    let (Change::Set { flags, .. } | Change::Rename { flags, .. } | Change::Remove { flags, .. }) =
        &mut change;
    flags.config = (flags.config.take().or(args.flags.config)).or(env.path(vars::AZBROKER_CONFIG));
    let own = env.users_own();
    let (gone, flags) = match change {
        Change::Set { name, unset, flags } => return Ok(change::set(&name, unset, &flags, &own)?),
        Change::Rename { name, new, flags } => {
            change::rename(&name, &new, &flags, &own)?;
            (name, flags)
        }
        Change::Remove { name, flags } => {
            change::remove(&name, &flags, &own)?;
            (name, flags)
        }
    };
    let file = SettingsFile::read(&flags, &own);
    let stale = block_on(async { Ok(setup::stale_entries(&file, &env).await) })?;
    for entry in stale
        .iter()
        .filter(|entry| entry.missing_profile.as_ref() == Some(&gone))
    {
        tracing::warn!("{}; {}", entry.cause, entry.fix);
    }
    Ok(())
}

fn list(args: &Args, env: &Env) -> Result<(), Exit> {
    let env = env.users_own();
    let file = SettingsFile::read(&args.flags, &env);
    let names = file.profile_names()?;
    if args.names {
        let valid = names.iter().flat_map(|name| ProfileName::parse(name));
        return print(String::from_iter(valid.map(|name| format!("{name}\n"))));
    }
    let all = block_on(async { Ok(Summary::of_all(&names, &file, &env).await) })?;
    if args.json {
        return print_json(&all);
    }
    print(table(
        &Vec::from_iter(all.iter().map(cells)),
        Screen::of_stdout(&env),
    ))?;
    for name in profile::stranded(&file, &env)? {
        let fix = profile::fix_for_stranded(&name, &file);
        tracing::warn!("no profile here uses the sign-in {name}; {fix}");
    }
    Ok(())
}

/// Where no name is known, the start of a GUID is enough to tell it by. `--json` has all of it.
fn cells(profile: &Summary) -> [String; 5] {
    let shown = |name: &Option<String>, id: &Option<String>| match name.as_ref().or(id.as_ref()) {
        Some(id) if is_guid(id) => format!("{}…", &id[..8]),
        Some(name) => name.clone(),
        None => "-".into(),
    };
    let state = profile
        .signed_in
        .map(|is_in| if is_in { "signed in" } else { "signed out" });
    [
        profile.name.clone(),
        shown(&profile.principal, &None),
        shown(&profile.tenant_name, &profile.tenant_id),
        shown(&profile.subscription_name, &profile.subscription_id),
        shown(&profile.problem, &state.map(String::from)),
    ]
}

/// A table that is too wide for the screen becomes a block for each profile.
fn table(rows: &[[String; 5]], screen: Screen) -> String {
    let head = HEAD.map(String::from);
    let widths: [usize; 5] = std::array::from_fn(|column| {
        let cells = rows.iter().chain([&head]).map(|row| &row[column]);
        cells.map(|cell| display_width(cell)).max().unwrap_or(0)
    });
    if screen.fits(widths.iter().map(|width| width + 2).sum::<usize>() - 2) {
        let line = |style, row: &[String; 5]| {
            let pad = |(cell, width): (&String, usize)| {
                format!("{cell}{}", " ".repeat(width + 2 - display_width(cell)))
            };
            screen.paint(
                style,
                String::from_iter(row.iter().zip(widths).map(pad)).trim_end(),
            ) + "\n"
        };
        return line(BOLD, &head) + &String::from_iter(rows.iter().map(|row| line(PLAIN, row)));
    }
    let block = |row: &[String; 5]| {
        let fields = HEAD
            .iter()
            .zip(row)
            .skip(1)
            .filter(|(_, cell)| *cell != "-");
        let fields = fields.map(|(name, cell)| {
            screen.paragraph(&[(FAINT, &format!("  {:<14}", name.to_lowercase()))], cell)
        });
        format!(
            "{}\n{}",
            screen.paint(BOLD, &row[0]),
            String::from_iter(fields)
        )
    };
    rows.iter().map(block).collect()
}
