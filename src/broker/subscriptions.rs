//! The subscriptions that the identity can reach, and their tenants.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use tokio::time::{Instant, timeout_at};

use super::session::{KeptListing, Session};
use super::{Broker, timed_out};
use crate::model::{Ask, Failure, Id, Listing, Subscription, SubscriptionRef};
use crate::policy;

/// This leaves the stand-in `az` enough of its 9 s to get a token as well.
const LISTING_LIMIT: Duration = Duration::from_secs(5);
/// Each set of further tenants has a list of its own.
const MOST_LISTS: usize = 32;
const KEEP_WHOLE_LIST: Duration = Duration::from_secs(300);
/// A tenant that does not answer holds up each listing, so it is asked no more often than this.
const KEEP_PARTIAL_LIST: Duration = Duration::from_secs(30);

impl Broker {
    /// The subscriptions as they are now. A tenant that cannot be listed is left out, with a warning.
    pub(crate) async fn subscriptions(
        self: &Arc<Self>,
        further_tenants: &[Id],
        deadline: Instant,
    ) -> Result<Listing, Failure> {
        let listing = self.listing(further_tenants, Some(Instant::now()));
        self.with_deadline(deadline, listing).await
    }

    /// Like `subscriptions`, but the list may lack one that is a few minutes old.
    pub(crate) async fn recent_subscriptions(
        self: &Arc<Self>,
        further_tenants: &[Id],
        deadline: Instant,
    ) -> Result<Listing, Failure> {
        self.with_deadline(deadline, self.listing(further_tenants, None))
            .await
    }

    /// Callers take turns, so those who have waited for one listing all get that one.
    async fn listing(
        self: &Arc<Self>,
        further_tenants: &[Id],
        not_before: Option<Instant>,
    ) -> Result<Listing, Failure> {
        let session = self.session().await?;
        let mut all = session.listings.lock().await;
        all.retain(|_, kept| Instant::now() < kept.until);
        if let Some(kept) = all.get(further_tenants)
            && (Some(kept.asked) > not_before || !kept.listing.unlisted.is_empty())
        {
            return Ok(kept.listing.clone());
        }
        let listing = match session.source.subscriptions(further_tenants).await {
            Some(listing) => self.within_allowed_tenants(listing?),
            None => self.listed_by_arm(&session, further_tenants).await,
        };
        let (asked, is_whole) = (Instant::now(), listing.unlisted.is_empty());
        if let Some(older) = all.get_mut(further_tenants)
            && !is_whole
        {
            // One failure of ARM must not hide the subscriptions that it has just listed.
            older.asked = asked;
            return Ok(older.listing.clone());
        }
        if all.len() >= MOST_LISTS {
            all.clear();
        }
        let keep = if is_whole {
            KEEP_WHOLE_LIST
        } else {
            KEEP_PARTIAL_LIST
        };
        let kept = KeptListing {
            listing: listing.clone(),
            asked,
            until: asked + keep,
        };
        all.insert(further_tenants.into(), kept);
        Ok(listing)
    }

    fn within_allowed_tenants(&self, mut listing: Listing) -> Listing {
        let is_forbidden = |known: &mut Subscription| {
            policy::allow_tenant(&self.settings, Some(&known.tenant_id)).is_err()
        };
        listing
            .forbidden
            .extend(listing.allowed.extract_if(.., is_forbidden));
        listing.bare_tenants.retain_mut(|bare| !is_forbidden(bare));
        listing
    }

    /// The answer is kept, so that renaming a subscription does not move a run.
    pub(super) async fn subscription_named<'a>(
        self: &Arc<Self>,
        session: &'a Session,
        wanted: &SubscriptionRef,
        deadline: Instant,
    ) -> Result<&'a Subscription, Failure> {
        if let Some(known) = session.known.named_subscription.get() {
            return Ok(known);
        }
        let listing = self.recent_subscriptions(&[], deadline).await?;
        let found = listing.find(wanted, session.principal().tenant_id.as_ref())?;
        Ok(session
            .known
            .named_subscription
            .get_or_init(|| found.clone()))
    }

    async fn listed_by_arm(self: &Arc<Self>, session: &Session, further_tenants: &[Id]) -> Listing {
        let account = session.account();
        let is_other = |tenant: &&Id| {
            session.source.capabilities().spans_tenants
                && account.principal.tenant_id.as_ref() != Some(tenant)
        };
        // A list of allowed tenants holds all that could be asked.
        let others = match &self.settings.allow_tenants[..] {
            [] => further_tenants,
            allowed => allowed,
        };
        let others = others.iter().filter(is_other);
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
        let mut listing = Listing::default();
        for (tenant, list) in tenants.into_iter().zip(lists) {
            match list {
                Ok(mut subscriptions) => {
                    // A domain may stand for a tenant that has been listed already.
                    subscriptions.retain(|new| listing.allowed.iter().all(|old| old.id != new.id));
                    listing.allowed.extend(subscriptions);
                }
                Err(failure) => {
                    tracing::warn!(
                        tenant = tenant.as_ref().map(Id::as_str),
                        "cannot list subscriptions: {failure}"
                    );
                    listing.why_unlisted.get_or_insert(failure);
                    listing
                        .unlisted
                        .extend(tenant.or_else(|| session.principal().tenant_id.clone()));
                }
            }
        }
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
                    ..self.settings.arm_url.clone().into()
                },
                deadline,
            )
            .await?;
        let listing = timeout_at(deadline, self.finder.subscriptions(grant.secret())).await;
        listing.unwrap_or_else(|_| Err(timed_out("ARM", limit)))
    }
}
