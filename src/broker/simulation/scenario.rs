//! One run: everything that happens in it follows from its seed.

use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use parking_lot::Mutex;
use tokio::task::JoinHandle;
use tokio::time::{advance, sleep, timeout};

use super::oracle::{ALIAS, FORBIDDEN_TENANT, Oracle, Tally};
use super::world::{ARM, Act, HOME, HOUR, HostKind, MANAGED, World, ask, client_id, id, object_id};
use crate::broker::{Broker, Mode};
use crate::model::{Ask, Code, Failure, Retry, Selector};

const STEPS: usize = 34;
const RESOURCES: [&str; 3] = [ARM, "https://vault.example", "https://vault.example/"];
/// Longer than any `az` run and any Retry-After in a run.
const SETTLING: Duration = Duration::from_secs(90);

struct Run {
    random: Rng,
    world: Arc<World>,
    broker: Arc<Broker>,
    oracle: Arc<Mutex<Oracle>>,
    /// The few requests that this run's tools keep making.
    usual_requests: Vec<Ask>,
    callers: Vec<JoinHandle<()>>,
}

/// What arose in the run, or the first promise that was broken.
pub(crate) async fn run(seed: u64) -> Result<Tally, String> {
    let mut random = Rng::with_seed(seed);
    let host = pick(&mut random, &HostKind::ALL);
    let mode = pick(&mut random, &[Mode::Pinned, Mode::Following]);
    let settings = [
        ("client_id_aliases", ALIAS),
        ("allow_tenants", "home,guest,elsewhere"),
        ("request_timeout", pick(&mut random, &["2s", "15s", "15s"])),
    ];
    let (world, broker) = World::start(host, mode, &settings);
    let mut run = Run {
        usual_requests: (0..5)
            .map(|_| any_ask(&mut random))
            .chain([ask(ARM)])
            .collect(),
        oracle: Arc::new(Mutex::new(Oracle::new(Arc::clone(&world)))),
        callers: Vec::new(),
        random,
        world,
        broker,
    };
    run.play().await;
    let mut oracle = run.oracle.lock();
    oracle.check_calls();
    match oracle.fault.take() {
        Some(fault) => Err(format!("{host:?}, {mode:?}: {fault}")),
        None => Ok(std::mem::take(&mut oracle.tally)),
    }
}

impl Run {
    async fn play(&mut self) {
        let nothing = Failure::new(Code::NoCredential, "nothing found", "sign in");
        let search = Duration::from_millis(pick(&mut self.random, &[0, 0, 400, 3000]));
        self.world.state().search = (search, (self.random.u8(..5) == 0).then_some(nothing));
        self.change_fault_rates();
        for step in 0..STEPS {
            if step == 4 {
                self.world.state().search.1 = None;
            }
            self.step();
            let longest = pick(&mut self.random, &[0, 20, 300, 300, 2000, 2000, 12_000]);
            sleep(Duration::from_millis(self.random.u64(..=longest))).await;
        }
        self.recover().await;
    }

    fn step(&mut self) {
        let minutes =
            |random: &mut Rng| Duration::from_secs(60 * pick(random, &[1, 4, 20, 38, 57, 120]));
        match self.random.u8(..100) {
            0..58 => {
                let ask = pick(&mut self.random, &self.usual_requests);
                for _ in 0..pick(&mut self.random, &[1, 1, 1, 3]) {
                    self.call(ask.clone());
                }
            }
            58..65 => {
                let ask = any_ask(&mut self.random);
                self.call(ask);
            }
            65 => {
                // Enough to pass the source's limits, if nothing held them back.
                let is_imds = self.world.host.source() == MANAGED;
                for index in 0..if is_imds { 24 } else { 6 } {
                    self.call(ask(&format!("api://{index}")));
                }
            }
            66..78 => self.change_fault_rates(),
            78..87 => {
                let by = minutes(&mut self.random);
                self.world.set_clock_forward(by);
                self.oracle.lock().clock_went_forward(by);
            }
            87..92 => self.world.set_clock_back(minutes(&mut self.random)),
            92..96 => self.world.flush(&self.broker),
            _ => self
                .world
                .sign_in_as(pick(&mut self.random, &["user0", "user1", "user1"])),
        }
    }

    fn call(&mut self, ask: Ask) {
        let (broker, oracle) = (Arc::clone(&self.broker), Arc::clone(&self.oracle));
        let hangs_up =
            (self.random.u8(..6) == 0).then(|| Duration::from_millis(self.random.u64(..1500)));
        self.callers.push(tokio::spawn(async move {
            let deadline = broker.deadline();
            let request = oracle.lock().begin(&ask, deadline);
            let patience = hangs_up.unwrap_or(SETTLING);
            let outcome = timeout(patience, broker.token(&ask, deadline)).await;
            let mut oracle = oracle.lock();
            oracle.count("a caller hung up", outcome.is_err());
            match outcome {
                Ok(outcome) => oracle.end(&request, &outcome),
                Err(_) => {
                    oracle.require(hangs_up.is_some(), "a request ends by its deadline", &ask)
                }
            }
        }));
    }

    /// Sets how often the source is slow, fails and lies from now on.
    fn change_fault_rates(&mut self) {
        let mut random = self.random.fork();
        let [slow, failing, lying] =
            [[0, 0, 10, 60], [0, 0, 30, 100], [0, 0, 25, 70]].map(|odds| pick(&mut random, &odds));
        let usual_life = Duration::from_secs(pick(&mut random, &[6, 40, 300, 1400, 3600, 3600]));
        self.world.answer(move |_| {
            let takes = if random.u8(..100) < slow {
                pick(&mut random, &[1500, 6000, 14_900, 25_000, 600_000])
            } else {
                random.u64(..120)
            };
            let act = if random.u8(..100) < failing {
                let after = |seconds| Retry::After(Duration::from_secs(seconds));
                let retry = pick(
                    &mut random,
                    &[Retry::No, after(0), after(0), after(3), after(20)],
                );
                Act::Fail(Failure::upstream("it failed", "wait").retry(retry))
            } else if random.u8(..100) < lying {
                pick(
                    &mut random,
                    &[Act::Expired, Act::WrongTenant, Act::WrongPrincipal],
                )
            } else {
                pick(
                    &mut random,
                    &[
                        Act::Issue,
                        Act::Issue,
                        Act::Repeat,
                        Act::Repeat,
                        Act::Opaque,
                    ],
                )(usual_life)
            };
            (Duration::from_millis(takes), act)
        });
    }

    /// Whatever has happened, a healthy source is served again.
    async fn recover(&mut self) {
        let rightful = self.world.state().rightful.clone();
        self.world.sign_in_as(&rightful);
        self.world.answer(|_| (Duration::ZERO, Act::Issue(HOUR)));
        for caller in self.callers.drain(..) {
            caller.await.unwrap();
        }
        // The first jump in time ends the calls in progress. The second ends any pause that they asked for.
        for _ in 0..2 {
            advance(SETTLING).await;
            sleep(Duration::from_millis(1)).await;
        }
        let (ask, deadline) = (ask(ARM), self.broker.deadline());
        let request = self.oracle.lock().begin(&ask, deadline);
        let outcome = self.broker.token(&ask, deadline).await;
        let mut oracle = self.oracle.lock();
        oracle.end(&request, &outcome);
        oracle.require(outcome.is_ok(), "the broker recovers with its source", &ask);
    }
}

fn any_ask(random: &mut Rng) -> Ask {
    let tenant = pick(random, &[HOME, "guest", "guest", FORBIDDEN_TENANT]);
    let name = pick(
        random,
        &["user0", "user0", "user1", "extra1", "extra2", "unknown"],
    );
    let selector = match random.u8(..10) {
        0 => Some(Selector::Client(id(ALIAS))),
        1..4 => Some(Selector::Client(client_id(name))),
        4 => Some(Selector::Object(object_id(name, HOME))),
        5 => Selector::arm_path(&format!("/{name}")).ok(),
        _ => None,
    };
    Ask {
        tenant: (random.u8(..3) == 0).then(|| id(tenant)),
        selector,
        ..ask(pick(random, &RESOURCES))
    }
}

fn pick<T: Clone>(random: &mut Rng, choices: &[T]) -> T {
    choices[random.usize(..choices.len())].clone()
}
