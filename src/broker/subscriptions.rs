//! The subscriptions that the identity can reach, and their tenants.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use tokio::time::{Instant, timeout_at};

use super::session::Session;
use super::{Broker, timed_out};
use crate::token::{Ask, Failure, Id, Listing, SourceName, Subscription};

/// Leaves the stand-in `az` time for a token within its 9 s.
const LISTING_LIMIT: Duration = Duration::from_secs(5);
const KEEP_WHOLE_LIST: Duration = Duration::from_secs(300);
const KEEP_PARTIAL_LIST: Duration = Duration::from_secs(30);

impl Broker {
    /// A tenant that cannot be listed is left out, with a warning.
    pub async fn subscriptions(self: &Arc<Self>, deadline: Instant) -> Result<Listing, Failure> {
        let listing = async {
            let session = self.session().await?;
            let Some(known) = session.source.subscriptions() else {
                return Ok(self.listed_by_arm(&session).await);
            };
            let is_allowed =
                |known: &Subscription| self.settings.allowed.tenant(Some(&known.tenant_id)).is_ok();
            let (allowed, forbidden) = known.into_iter().partition(is_allowed);
            Ok(Listing {
                allowed,
                forbidden,
                unlisted: Vec::new(),
            })
        };
        self.by(deadline, listing).await
    }

    async fn listed_by_arm(self: &Arc<Self>, session: &Session) -> Listing {
        let mut kept = session.subscriptions.lock().await;
        if let Some((listing, _)) = kept.as_ref().filter(|(_, until)| Instant::now() < *until) {
            return listing.clone();
        }
        let account = session.account();
        let is_other = |tenant: &&Id| {
            account.source != SourceName::ManagedIdentity
                && account.principal.tenant_id.as_ref() != Some(tenant)
        };
        let others = self.settings.allowed.tenants.iter().filter(is_other);
        let tenants: Vec<Option<Id>> = [None]
            .into_iter()
            .chain(others.cloned().map(Some))
            .collect();
        let lists = join_all(
            tenants
                .iter()
                .cloned()
                .map(|tenant| self.list_tenant(tenant)),
        )
        .await;
        let (mut listing, mut keep) = (Listing::default(), KEEP_WHOLE_LIST);
        for (tenant, list) in tenants.into_iter().zip(lists) {
            match list {
                Ok(subscriptions) => listing.allowed.extend(subscriptions),
                Err(failure) => {
                    tracing::warn!(
                        "cannot list subscriptions, so the stand-in az lacks some: {failure}"
                    );
                    listing.unlisted.extend(tenant);
                    keep = KEEP_PARTIAL_LIST;
                }
            }
        }
        *kept = Some((listing.clone(), Instant::now() + keep));
        listing
    }

    async fn list_tenant(
        self: &Arc<Self>,
        tenant: Option<Id>,
    ) -> Result<Vec<Subscription>, Failure> {
        let limit = LISTING_LIMIT.min(self.settings.request_timeout / 2);
        let deadline = Instant::now() + limit;
        let grant = self
            .token(
                &Ask {
                    tenant,
                    ..self.settings.arm.clone().into()
                },
                deadline,
            )
            .await?;
        let listing = timeout_at(deadline, self.sources.subscriptions(grant.secret())).await;
        listing.unwrap_or_else(|_| Err(timed_out("ARM", limit)))
    }
}
