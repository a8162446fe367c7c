//! The promises, judged from the world's own records. It uses none of the broker's logic or constants.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use super::world::{AZ, Act, HOME, MANAGED, SourceCall, World};
use crate::broker::Grant;
use crate::model::{Ask, Code, Failure, Id, Kind, Retry};

pub(crate) const ALIAS: &str = "alias-app";
pub(crate) const FORBIDDEN_TENANT: &str = "forbidden";
const SECOND: Duration = Duration::from_secs(1);

/// How often each situation arose.
pub(crate) type Tally = BTreeMap<&'static str, u64>;

pub(crate) struct Oracle {
    world: Arc<World>,
    /// Until when each request is sure to have a valid token in the cache, and in which era.
    cached: HashMap<Ask, (Instant, u32)>,
    pub tally: Tally,
    /// The first broken promise.
    pub fault: Option<String>,
}

pub(crate) struct Request {
    ask: Ask,
    start: Instant,
    deadline: Instant,
    era: u32,
    is_cached: bool,
}

impl Oracle {
    pub(crate) fn new(world: Arc<World>) -> Self {
        Self {
            world,
            cached: HashMap::new(),
            tally: Tally::new(),
            fault: None,
        }
    }

    pub(crate) fn count(&mut self, situation: &'static str, arose: bool) {
        *self.tally.entry(situation).or_default() += u64::from(arose);
    }

    pub(crate) fn require(&mut self, holds: bool, promise: &str, ask: &Ask) {
        if !holds && self.fault.is_none() {
            let at = self.world.start.elapsed();
            self.fault = Some(format!("broken at {at:?}: {promise}: {ask:?}"));
        }
    }

    pub(crate) fn clock_went_forward(&mut self, by: Duration) {
        let (now, before) = (Instant::now(), self.cached.len());
        self.cached.retain(|_, (until, _)| *until > now + by);
        self.cached.values_mut().for_each(|(until, _)| *until -= by);
        self.count(
            "a cached token ran out in a sleep",
            self.cached.len() < before,
        );
    }

    pub(crate) fn begin(&mut self, ask: &Ask, deadline: Instant) -> Request {
        let (start, era) = (Instant::now(), self.world.state().era);
        let held = self.cached.get(ask).filter(|(_, then)| *then == era);
        let is_cached = held.is_some_and(|(until, _)| start + SECOND < *until);
        self.count(
            "a request for a token that had run out",
            held.is_some() && !is_cached,
        );
        Request {
            ask: ask.clone(),
            start,
            deadline,
            era,
            is_cached,
        }
    }

    pub(crate) fn end(&mut self, request: &Request, outcome: &Result<Grant, Failure>) {
        let (ask, now) = (&request.ask, Instant::now());
        self.count("requests", true);
        self.require(
            now <= request.deadline,
            "a request ends by its deadline",
            ask,
        );
        if request.is_cached {
            self.count("served from the cache", true);
            self.require(
                outcome.is_ok(),
                "a valid cached token is never refused",
                ask,
            );
            self.require(now == request.start, "a cached reply waits on nothing", ask);
            let failing = last_call_failed(&self.world.state().calls);
            self.count("served while the source was failing", failing);
        }
        let overtaken = request.era != self.world.state().era;
        self.count("a flush or a sign-in while a caller waited", overtaken);
        match outcome {
            Ok(grant) => self.check_grant(ask, grant),
            Err(failure) => {
                self.count("timed out", failure.code == Code::Timeout);
                self.count("no source was found", failure.code == Code::NoCredential);
                self.count("refused as not allowed", failure.code == Code::NotAllowed);
                let changed = failure.cause().contains("principal has changed");
                self.count("refused as a new principal", changed);
            }
        }
    }

    fn check_grant(&mut self, ask: &Ask, grant: &Grant) {
        let world = Arc::clone(&self.world);
        let (serial, wall, now) = (world.trace(ask, grant), world.wall(), Instant::now());
        let state = world.state();
        let token = &state.issued[serial];

        let by_wall = token.expires_on().duration_since(wall).unwrap_or_default();
        let by_monotonic = token.monotonic_ends.iter().map(|end| *end - now);
        let at_most = by_wall.min(by_monotonic.clone().max().unwrap());
        let at_least = by_wall.min(by_monotonic.min().unwrap());
        self.require(!at_most.is_zero(), "no expired token is served", ask);
        let stated = grant.expires_on.duration_since(wall).unwrap_or_default();
        let is_true = (SECOND..=at_most).contains(&grant.remaining)
            && (SECOND..=at_most + SECOND).contains(&stated);
        self.require(is_true, "a token's life is not overstated", ask);
        self.count("served after the clock was set back", at_most < by_wall);
        self.cached.insert(ask.clone(), (now + at_least, state.era));

        let tenant = ask.tenant.as_ref().map_or(HOME, Id::as_str);
        self.require(token.resource == ask.resource, "the resource is right", ask);
        self.require(token.tenant == tenant, "the tenant is right", ask);
        self.require(tenant != FORBIDDEN_TENANT, "the tenant is allowed", ask);
        self.require(
            token.era == state.era,
            "a flush or a sign-in drops all tokens",
            ask,
        );
        self.count("served for another tenant", tenant != HOME);
        self.count("served after a change of account", token.holder == "user1");

        let named = ask.selector.as_ref().map(|selector| selector.value());
        let is_ours = token.holder == state.rightful;
        let is_named = named.is_some_and(|name| name.contains(&token.holder));
        let (situation, is_right) = match (named, world.host.kind()) {
            (None, _) => ("served as the default identity", is_ours),
            (Some(ALIAS), _) => ("served for an alias", is_ours),
            (_, Kind::Person) => ("served as a person for another id", is_ours),
            (_, Kind::ManagedIdentity) => ("served as a selected identity", is_named),
            (_, Kind::ServicePrincipal) => ("served as the named application", is_ours && is_named),
        };
        self.count(situation, true);
        self.require(is_right, "the identity is right", ask);
    }

    /// Judges how the source was treated, once the run is over.
    pub(crate) fn check_calls(&mut self) {
        let world = Arc::clone(&self.world);
        let (state, source) = (world.state(), world.host.source());
        let mut previous: HashMap<(&Ask, u32), &SourceCall> = HashMap::new();
        for (index, call) in state.calls.iter().enumerate() {
            let ask = &call.ask;
            self.count("upstream calls", true);
            if source == MANAGED {
                let earlier = state.calls[..=index].iter().rev();
                let in_a_second = earlier
                    .take_while(|old| old.start + SECOND > call.start)
                    .count();
                self.require(
                    in_a_second <= 20,
                    "IMDS gets 20 calls a second at most",
                    ask,
                );
                self.require(call.at_once <= 5, "IMDS gets 5 calls at once at most", ask);
                self.count("IMDS got 15 calls in a second", in_a_second == 15);
                self.count("IMDS got 5 calls at once", call.at_once == 5);
            }
            if source == AZ {
                self.require(call.at_once == 1, "one az runs at a time", ask);
            }
            if let Some(old) = previous.insert((ask, call.era), call) {
                let rest = old
                    .end
                    .and_then(|end| call.start.checked_duration_since(end));
                self.require(rest.is_some(), "one call serves all who wait", ask);
                if let Some(Act::Fail(Failure {
                    retry: Retry::After(asked),
                    ..
                })) = old.act
                {
                    self.require(rest >= Some(asked), "Retry-After is obeyed", ask);
                    self.count("asked again after a transient fault", true);
                }
            }
            let situation = match call.act {
                None => "the source hung",
                Some(Act::Issue(_)) => "the source gave a new token",
                Some(Act::Opaque(_)) => "the source gave an opaque token",
                Some(Act::Repeat(_)) => continue,
                Some(Act::Expired) => "the source gave an expired token",
                Some(Act::WrongTenant) => "the source gave the wrong tenant",
                Some(Act::WrongPrincipal) => "the source gave the wrong principal",
                Some(Act::Fail(_)) => "the source failed",
            };
            self.count(situation, true);
        }
        for token in &state.issued {
            self.count(
                "the source repeated a token",
                token.monotonic_ends.len() > 1,
            );
        }
    }
}

fn last_call_failed(calls: &[SourceCall]) -> bool {
    let last = calls.iter().rev().find_map(|call| call.act.as_ref());
    matches!(last, Some(Act::Fail(_)))
}
