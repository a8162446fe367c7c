//! Who runs the stand-in, and the ids that they name through the variables that it inherits.

use super::terraform_caller::callers;
use super::words::{OUTPUT, QUERY, split_command, split_flag};
use crate::env::Env;
use crate::model::{Code, Failure, Id};
use crate::os::blocking::inspect_system;

/// How the names of Azure's providers begin.
const PROVIDERS: [&str; 2] = ["terraform-provider-az", "pulumi-resource-azure"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Caller {
    /// A provider or a backend on HashiCorp's libraries, which alone write `-o=json`.
    HashiCorpSdk,
    /// azapi, pulumi-azure-native or OpenTofu's backend, which run `az` as Go's SDK does.
    OtherProvider,
    /// One of Azure's SDKs, which ask for JSON before they name the token's audience.
    AzureSdk,
    /// Any other call that asks outright for the whole answer as JSON.
    Program,
    Script,
}

impl Caller {
    pub(crate) async fn of(words: &[String]) -> Result<Self, Failure> {
        let by_words = Self::by_words(words);
        if !matches!(by_words, Self::AzureSdk | Self::Program) {
            return Ok(by_words);
        }
        let is_shell = |name: &str| ["sh", "cmd"].contains(&name);
        let parent = inspect_system(move || callers().find(|it| !is_shell(&it.name))).await?;
        let is_provider = parent.is_some_and(|parent| {
            PROVIDERS.iter().any(|start| parent.name.starts_with(start))
                || (parent.is_terraform() && by_words == Self::AzureSdk)
        });
        Ok(if is_provider {
            Self::OtherProvider
        } else {
            by_words
        })
    }

    fn by_words(words: &[String]) -> Self {
        let (_, flags) = split_command(words);
        if flags.iter().any(|word| QUERY.is(split_flag(word).0)) {
            return Self::Script;
        }
        let asks_for_json = |pair: &[&str]| OUTPUT.is(pair[0]) && pair[1] == "json";
        match flags[..] {
            _ if flags.contains(&"-o=json") => Self::HashiCorpSdk,
            ["-o" | "--output", "json", "--resource" | "--scope", ..] => Self::AzureSdk,
            _ if flags.windows(2).any(asks_for_json) => Self::Program,
            _ => Self::Script,
        }
    }

    pub(crate) fn is_provider(self) -> bool {
        matches!(self, Self::HashiCorpSdk | Self::OtherProvider)
    }

    /// The id that this caller names in a pair of variables, unless it is the broker's own. Where
    /// the two differ, providers mean the first and SDKs the second.
    pub(crate) fn inherited(
        self,
        env: &Env,
        [of_arm, of_azure]: [&'static str; 2],
        is_own: impl Fn(&Id) -> bool,
    ) -> Result<Option<Id>, Failure> {
        let read = |name| {
            let id = env.text(name).map(|text| Id::parameter(name, &text));
            Ok::<_, Failure>(id.transpose()?.filter(|id| !id.names_no_tenant()))
        };
        let named = match self {
            _ if self.is_provider() => {
                read(of_arm)?.map_or_else(|| read(of_azure), |id| Ok(Some(id)))?
            }
            Self::AzureSdk => read(of_azure)?.map_or_else(|| read(of_arm), |id| Ok(Some(id)))?,
            _ => match [read(of_arm)?, read(of_azure)?] {
                both if both.iter().flatten().any(&is_own) => None,
                [Some(one), Some(other)] if one != other => {
                    return Err(Failure::new(
                        Code::WrongIdentity,
                        format!(
                            "{of_arm} is {one} and {of_azure} is {other}, and neither is the broker's"
                        ),
                        "unset the one that az is not to use",
                    ));
                }
                [one, other] => one.or(other),
            },
        };
        Ok(named.filter(|id| !is_own(id)))
    }
}
