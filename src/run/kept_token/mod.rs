//! `token --keep`: one identity's token in a file, for programs that read a password and run no helper.
//!
//! An outage leaves the file as it is, since its token may still be good. Any other end removes it.

mod file;

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::sleep;

use file::KeptFile;

use super::context::showing_source;
use super::{Context, cannot_handle_signals};
use crate::broker::Broker;
use crate::client::Error;
use crate::config::{Settings, SettingsFile, profiles};
use crate::endpoint::record_own_token;
use crate::log::{self, tell};
use crate::model::{Account, Code, Failure, Resource, Token};
use crate::os::blocking;
use crate::os::signals::StopSignals;
use crate::peer::{IfRunEnded, Peer};
use crate::source;

const CHECK_INTERVAL: Duration = Duration::from_secs(1);
/// After these, only a person can bring the same identity back.
const FINAL: [Code; 4] = [
    Code::WrongIdentity,
    Code::NoCredential,
    Code::NotAllowed,
    Code::NotAdmitted,
];

/// Returns at a signal, or fails once the identity is gone. `render` gives the file's content.
pub(crate) async fn keep(
    context: &Context,
    path: &Path,
    resource: impl FnOnce(&Settings) -> Resource,
    render: impl Fn(&Resource, &Token) -> String,
) -> Result<(), Failure> {
    let mut signals = StopSignals::listen().map_err(cannot_handle_signals)?;
    let file = KeptFile::claim(path, &context.env).await?;
    let keeping = async {
        let supply = Supply::open(context, resource).await?;
        supply.keep_fresh(&file, render).await
    };
    let outcome = tokio::select! {
        () = signals.next() => Ok(()),
        failed = keeping => failed,
    };
    file.remove().await.and(outcome)
}

struct Supply<'a> {
    context: &'a Context,
    broker: Arc<Broker>,
    settings: Arc<Settings>,
    resource: Resource,
    /// The broker that is our source, and who it was at first.
    outer: Option<(Peer, Account)>,
}

impl<'a> Supply<'a> {
    async fn open(
        context: &'a Context,
        resource: impl FnOnce(&Settings) -> Resource,
    ) -> Result<Self, Failure> {
        let found = context.outer(IfRunEnded::Refuse).await?;
        let mut outer = None;
        if let Some(found) = &found {
            outer = Some((found.peer.clone(), found.peer.status().await?.account));
        }
        let (broker, settings) = context.broker_for_one_call(found);
        Ok(Self {
            resource: resource(&settings),
            context,
            broker,
            settings,
            outer,
        })
    }

    async fn keep_fresh(
        &self,
        file: &KeptFile,
        render: impl Fn(&Resource, &Token) -> String,
    ) -> Result<(), Failure> {
        let mut token = showing_source(&self.broker, self.token(None)).await?;
        let mut content = render(&self.resource, &token);
        file.write(&content).await?;
        log::finish();
        tell(format_args!(
            "keeping a token in {} until Ctrl-C",
            file.path.display()
        ));
        let (mut is_in_outage, mut was_profile_gone) = (false, false);
        loop {
            sleep(CHECK_INTERVAL).await;
            // An editor empties the file for a moment while it saves, so one look is not enough.
            let is_profile_gone = self.is_profile_gone().await;
            if is_profile_gone && std::mem::replace(&mut was_profile_gone, true) {
                return Err(Failure::new(
                    Code::WrongIdentity,
                    "the profile has been removed, or has become somebody else",
                    "start this again, with the profile that you mean",
                ));
            }
            was_profile_gone = is_profile_gone;
            let refreshing = async {
                self.check_outer().await?;
                let latest = self.token(Some(&token)).await?;
                if latest.secret().expose() != token.secret().expose() {
                    (content, token) = (render(&self.resource, &latest), latest);
                }
                file.write(&content).await
            };
            match refreshing.await {
                Ok(()) => is_in_outage = false,
                Err(failure) if FINAL.contains(&failure.code) => return Err(failure),
                Err(_) if is_in_outage => {}
                Err(failure) => {
                    is_in_outage = true;
                    tracing::warn!("the file stays as it is until this has passed: {failure}");
                }
            }
        }
    }

    /// The audit log gets a line for each token but the one that we hold already.
    async fn token(&self, held: Option<&Token>) -> Result<Token, Failure> {
        let (broker, ask) = (&self.broker, self.resource.clone().into());
        broker.follow_sign_in(broker.deadline()).await?;
        if broker.has_sign_in_gone() {
            broker.flush();
        }
        let outcome = broker.token(&ask, broker.deadline()).await;
        let is_news = match (&outcome, held) {
            (Ok(grant), Some(held)) => grant.secret().expose() != held.secret().expose(),
            (Err(failure), Some(_)) => FINAL.contains(&failure.code),
            (_, None) => true,
        };
        if is_news && self.outer.is_none() {
            record_own_token(&self.settings, &self.resource, outcome.as_ref()).await?;
        }
        match outcome {
            // A daemon that has been away a moment ago gives this too. `check_outer` sees a real sign-out.
            Err(failure) if failure.code == Code::NoCredential && self.outer.is_some() => {
                Err(Failure::upstream(failure.cause(), failure.fix()))
            }
            outcome => Ok(outcome?.token()),
        }
    }

    /// A daemon that is away may only be restarting, but a run never comes back.
    async fn check_outer(&self) -> Result<(), Failure> {
        let Some((peer, account)) = &self.outer else {
            return Ok(());
        };
        match peer.status_as(account).await {
            Ok(_) => Ok(()),
            Err(error) if peer.link.run.is_some() && peer.is_gone(&error).await => {
                Err(Failure::new(
                    Code::NoCredential,
                    "the run that this command was started under has ended",
                    "start it again, in a run that lasts as long as the file is needed",
                ))
            }
            Err(Error::Absent(failure)) => Err(Failure::upstream(failure.cause(), failure.fix())),
            Err(Error::Failed(failure)) => Err(failure),
        }
    }

    /// A settings file that cannot be read or parsed says nothing either way.
    async fn is_profile_gone(&self) -> bool {
        let Context {
            flags,
            own,
            settings,
            ..
        } = self.context.clone();
        let Some(name) = settings.profile.clone() else {
            return false;
        };
        let look = move |_: &Path| {
            let file = SettingsFile::read(&flags, &own);
            match Settings::load_from(&file, &flags, &own, &source::names()) {
                Ok(now) => profiles::pin(&now) != profiles::pin(&settings),
                Err(_) => file.profile_names().is_ok() && !file.has_profile(&name),
            }
        };
        blocking::run(Path::new("the settings file"), look)
            .await
            .unwrap_or(false)
    }
}
