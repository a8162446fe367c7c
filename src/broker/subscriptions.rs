//! The subscriptions that the identity can reach, and their tenants.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use tokio::time::{Instant, timeout_at};

use super::session::Session;
use super::{Broker, timed_out};
use crate::model::{Ask, Failure, Id, Listing, Subscription, SubscriptionRef};
use crate::policy;

/// This leaves the stand-in `az` enough of its 9 s to get a token as well.
const LISTING_LIMIT: Duration = Duration::from_secs(5);
const KEEP_WHOLE_LIST: Duration = Duration::from_secs(300);
const KEEP_PARTIAL_LIST: Duration = Duration::from_secs(30);

impl Broker {
    /// A tenant that cannot be listed is left out, with a warning.
    pub(crate) async fn subscriptions(
        self: &Arc<Self>,
        further_tenants: &[Id],
        deadline: Instant,
    ) -> Result<Listing, Failure> {
        let listing = async {
            let session = self.session().await?;
            let Some(listing) = session.source.subscriptions(further_tenants).await else {
                return Ok(self.listed_by_arm(&session, further_tenants).await);
            };
            let mut listing = listing?;
            let is_forbidden = |known: &mut Subscription| {
                policy::allow_tenant(&self.settings, Some(&known.tenant_id)).is_err()
            };
            listing
                .forbidden
                .extend(listing.allowed.extract_if(.., is_forbidden));
            listing.bare_tenants.retain_mut(|bare| !is_forbidden(bare));
            Ok(listing)
        };
        self.with_deadline(deadline, listing).await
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
        let listing = self.subscriptions(&[], deadline).await?;
        let found = listing.find(wanted, session.principal().tenant_id.as_ref())?;
        Ok(session
            .known
            .named_subscription
            .get_or_init(|| found.clone()))
    }

    async fn listed_by_arm(self: &Arc<Self>, session: &Session, further_tenants: &[Id]) -> Listing {
        let mut kept = session.subscriptions.lock().await;
        if let Some((listing, ..)) = kept
            .as_ref()
            .filter(|(_, until, tenants)| Instant::now() < *until && tenants == further_tenants)
        {
            return listing.clone();
        }
        let account = session.account();
        let is_other = |tenant: &&Id| {
            session.source.traits().spans_tenants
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
        let (mut listing, mut keep) = (Listing::default(), KEEP_WHOLE_LIST);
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
                    keep = KEEP_PARTIAL_LIST;
                }
            }
        }
        *kept = Some((
            listing.clone(),
            Instant::now() + keep,
            further_tenants.into(),
        ));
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
