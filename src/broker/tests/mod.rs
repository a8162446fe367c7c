//! One test for each promise about the cache, the deadline and the identity, on a paused clock.

mod cache;
mod faults;
mod identity;

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use tokio::time::{Instant, sleep, timeout};

use super::simulation::world::{
    ARM, Act, HOME, HOUR, HostKind, World, ask, client_id, id, object_id,
};
use super::{Broker, Grant, Mode};
use crate::model::{Ask, Code, Failure, Retry, Selector};

const VAULT: &str = "https://vault.example";

struct Rig {
    world: Arc<World>,
    broker: Arc<Broker>,
}

impl Rig {
    fn daemon(host: HostKind) -> Self {
        Self::new(host, Mode::Following, &[])
    }

    fn new(host: HostKind, mode: Mode, settings: &[(&'static str, &str)]) -> Self {
        let (world, broker) = World::start(host, mode, settings);
        Self { world, broker }
    }

    async fn ask(&self, ask: &Ask) -> Result<Grant, Failure> {
        self.broker.token(ask, self.broker.deadline()).await
    }

    async fn arm(&self) -> Result<Grant, Failure> {
        self.ask(&ask(ARM)).await
    }

    /// Whose token `ask` gets, and in which tenant.
    async fn holder(&self, ask: &Ask) -> Result<String, Code> {
        let grant = self.ask(ask).await.map_err(|failure| failure.code)?;
        let serial = self.world.trace(ask, &grant);
        let token = &self.world.state().issued[serial];
        Ok(format!("{} in {}", token.holder, token.tenant))
    }

    async fn refusal(&self, ask: &Ask) -> Failure {
        self.ask(ask).await.err().expect("a token was served")
    }

    fn always(&self, takes: Duration, act: Act) {
        self.world.answer(move |_| (takes, act.clone()));
    }

    /// The source does `act` for this long from now, and is well after that.
    fn for_a_while(&self, time: Duration, takes: Duration, act: Act) {
        let end = Instant::now() + time;
        self.world.answer(move |_| {
            if Instant::now() < end {
                (takes, act.clone())
            } else {
                (Duration::ZERO, Act::Issue(HOUR))
            }
        });
    }

    fn calls(&self) -> usize {
        self.world.state().calls.len()
    }

    fn elapsed(&self) -> Duration {
        self.world.start.elapsed()
    }
}

fn seconds(count: u64) -> Duration {
    Duration::from_secs(count)
}

fn minutes(count: u64) -> Duration {
    seconds(count * 60)
}

fn failing(retry: Retry) -> Act {
    Act::Fail(Failure::upstream("it is down", "wait").retry(retry))
}

fn transient_fault() -> Act {
    failing(Retry::After(Duration::ZERO))
}

fn numbered(index: usize) -> Ask {
    ask(&format!("api://{index}"))
}

fn for_client(name: &str) -> Ask {
    Ask {
        selector: Some(Selector::Client(client_id(name))),
        ..ask(ARM)
    }
}
