//! An in-memory machine: a wall clock, a sign-in, and a source that does as its script says. It
//! records every call and token, so that what the broker serves can be traced to where it came from.

mod source;

use std::collections::HashSet;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use parking_lot::{Mutex, MutexGuard};
use tokio::time::Instant;

use crate::broker::{Broker, Grant, Mode};
use crate::config::{Flags, Settings};
use crate::env::Env;
use crate::model::{Ask, Failure, Id, Kind, Resource, Token, from_epoch_seconds};

pub(crate) const AZ: &str = "azure-cli";
pub(crate) const MANAGED: &str = "managed-identity";
pub(crate) const HOME: &str = "home";
pub(crate) const ARM: &str = "https://management.azure.com";
/// The host's identities besides its default one.
pub(crate) const ASSIGNED: [&str; 2] = ["extra1", "extra2"];
pub(crate) const HOUR: Duration = Duration::from_secs(3600);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum HostKind {
    AzPerson,
    AzApplication,
    ClientSecret,
    /// Nothing is known of it until its first token.
    SystemIdentity,
    NamedIdentity,
    CloudShell,
}

impl HostKind {
    pub(crate) const ALL: [Self; 6] = [
        Self::AzPerson,
        Self::AzApplication,
        Self::ClientSecret,
        Self::SystemIdentity,
        Self::NamedIdentity,
        Self::CloudShell,
    ];

    pub(crate) fn kind(self) -> Kind {
        match self {
            Self::AzPerson | Self::CloudShell => Kind::Person,
            Self::AzApplication | Self::ClientSecret => Kind::ServicePrincipal,
            Self::SystemIdentity | Self::NamedIdentity => Kind::ManagedIdentity,
        }
    }

    pub(crate) fn source(self) -> &'static str {
        match self {
            Self::AzPerson | Self::AzApplication => AZ,
            Self::ClientSecret => "client-secret",
            _ => MANAGED,
        }
    }

    fn reports_client_id(self) -> bool {
        self.kind() == Kind::ServicePrincipal || self == Self::NamedIdentity
    }

    fn reports_tenant(self) -> bool {
        !matches!(self, Self::SystemIdentity | Self::CloudShell)
    }
}

#[derive(Clone, Debug)]
pub(crate) enum Act {
    /// A new token with this life.
    Issue(Duration),
    /// The same, with claims that cannot be read.
    Opaque(Duration),
    /// The last token for this request, however old, or else a new one with this life.
    Repeat(Duration),
    Expired,
    WrongTenant,
    WrongPrincipal,
    Fail(Failure),
}

/// How long a call takes, and how it ends.
pub(crate) type Script = Box<dyn FnMut(&Ask) -> (Duration, Act) + Send>;

pub(crate) struct SourceCall {
    pub ask: Ask,
    pub start: Instant,
    /// `None` while it runs. A call that the broker drops has ended too.
    pub end: Option<Instant>,
    /// How many calls were running, this one included.
    pub at_once: usize,
    /// `State::era` at its start.
    pub era: u32,
    /// What it really did, if it got to the end.
    pub act: Option<Act>,
}

pub(crate) struct Issued {
    token: Token,
    readable: bool,
    pub resource: Resource,
    pub tenant: String,
    pub holder: String,
    /// For each time that it was handed over: when it would run out by the monotonic clock.
    pub monotonic_ends: Vec<Instant>,
    /// The latest `SourceCall::era` that gave it.
    pub era: u32,
}

impl Issued {
    pub(crate) fn expires_on(&self) -> SystemTime {
        self.token.expires_on
    }
}

pub(crate) struct State {
    pub script: Script,
    /// How long the search for a source takes, and why it finds none.
    pub search: (Duration, Option<Failure>),
    pub searches: usize,
    pub calls: Vec<SourceCall>,
    pub issued: Vec<Issued>,
    pub signed_in: String,
    /// Whose tokens callers who name nobody should get.
    pub rightful: String,
    /// Counts the times that the broker must forget its tokens.
    pub era: u32,
    /// The tenants for which the broker has served a readable token, and so knows the principal.
    shown: HashSet<String>,
    sign_ins: u32,
    running: usize,
    wall_at_start: SystemTime,
}

pub(crate) struct World {
    pub host: HostKind,
    pub mode: Mode,
    pub start: Instant,
    state: Mutex<State>,
}

impl World {
    /// `user0` is signed in, and the source gives one-hour tokens at once.
    pub(crate) fn start(
        host: HostKind,
        mode: Mode,
        settings: &[(&'static str, &str)],
    ) -> (Arc<Self>, Arc<Broker>) {
        let world = Arc::new(Self {
            host,
            mode,
            start: Instant::now(),
            state: Mutex::new(State {
                script: Box::new(|_| (Duration::ZERO, Act::Issue(HOUR))),
                search: (Duration::ZERO, None),
                searches: 0,
                calls: Vec::new(),
                issued: Vec::new(),
                signed_in: "user0".into(),
                rightful: "user0".into(),
                era: 0,
                shown: HashSet::new(),
                sign_ins: 0,
                running: 0,
                wall_at_start: from_epoch_seconds(1_800_000_000),
            }),
        });
        let values = settings
            .iter()
            .map(|(name, value)| (*name, value.to_string()))
            .collect();
        let settings = Settings::load(
            &Flags {
                allows_new_profile: false,
                config: None,
                values,
            },
            &Env::default(),
            &[],
        )
        .unwrap();
        let clock = Arc::clone(&world);
        let broker = Broker::new(
            Arc::new(settings),
            Arc::new(Arc::clone(&world)),
            mode,
            Arc::new(move || clock.wall()),
        );
        (world, broker)
    }

    pub(crate) fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock()
    }

    pub(crate) fn wall(&self) -> SystemTime {
        self.state().wall_at_start + self.start.elapsed()
    }

    /// A sleep looks the same: the wall clock moves and the monotonic one stands.
    pub(crate) fn set_clock_forward(&self, by: Duration) {
        self.state().wall_at_start += by;
    }

    pub(crate) fn set_clock_back(&self, by: Duration) {
        self.state().wall_at_start -= by;
    }

    pub(crate) fn answer(&self, script: impl FnMut(&Ask) -> (Duration, Act) + Send + 'static) {
        self.state().script = Box::new(script);
    }

    pub(crate) fn sign_in_as(&self, user: &str) {
        let mut state = self.state();
        state.signed_in = user.into();
        state.sign_ins += 1;
        if self.mode == Mode::Following && self.host.source() == AZ {
            state.start_afresh();
        }
    }

    pub(crate) fn flush(&self, broker: &Broker) {
        broker.flush();
        let mut state = self.state();
        match self.mode {
            Mode::Pinned => state.era += 1,
            Mode::Following if self.host.reports_client_id() => {
                state.era += 1;
                state.shown.clear();
            }
            Mode::Following => state.start_afresh(),
        }
    }

    /// The index in `State::issued` of a token that was served for `ask`.
    pub(crate) fn trace(&self, ask: &Ask, grant: &Grant) -> usize {
        let text = grant.secret().expose();
        let serial = text.rsplit_once('_').unwrap().1.parse::<usize>().unwrap();
        let state = &mut *self.state();
        let issued = &state.issued[serial];
        assert_eq!(text, issued.token.secret().expose(), "a token was changed");
        if issued.readable && (ask.selector.is_none() || self.host.kind() != Kind::ManagedIdentity)
        {
            state.shown.insert(issued.tenant.clone());
        }
        serial
    }
}

impl State {
    fn start_afresh(&mut self) {
        self.era += 1;
        self.shown.clear();
        self.rightful = self.signed_in.clone();
    }
}

pub(crate) fn id(text: &str) -> Id {
    Id::parse(text).unwrap()
}

pub(crate) fn client_id(holder: &str) -> Id {
    id(&format!("{holder}-app"))
}

pub(crate) fn object_id(holder: &str, tenant: &str) -> Id {
    id(&format!("{holder}-in-{tenant}"))
}

pub(crate) fn ask(resource: &str) -> Ask {
    Resource::parse(resource).unwrap().into()
}
