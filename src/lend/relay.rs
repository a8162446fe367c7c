//! The far end of a line. It holds no token and no key, and ends with the line.

use std::collections::HashMap;
use std::convert::Infallible;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use hyper::body::Incoming;
use hyper::header::{CONTENT_TYPE, HeaderValue, USER_AGENT};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Method, Request, StatusCode};
use hyper_util::rt::{TokioIo, TokioTimer};
use parking_lot::Mutex;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{Notify, mpsc, oneshot};
use tokio::time::{Instant, sleep, timeout_at};

use super::line::{self, Answer, Greeting, QUESTION_LIMIT, Question, Ready};
use crate::config::Callers;
use crate::endpoint::{Presented, Reply, json_reply, read_body, refusal};
use crate::model::{Code, Failure};
use crate::os::socket_owner::Owners;
use crate::protocol::{self, LENT_PREFIX, VERSION};

const QUEUE_LENGTH: usize = 64;
pub(super) const ACCEPT_PAUSE: Duration = Duration::from_millis(5);

pub(super) struct Relay {
    pub greeting: Greeting,
    output: mpsc::Sender<Vec<u8>>,
    waiting: Mutex<HashMap<u64, oneshot::Sender<Answer>>>,
    last_id: AtomicU64,
    ended: Notify,
    owners: Owners,
}

impl Relay {
    /// Waits for the greeting. The standard streams can only block, so each direction gets a thread.
    pub(super) fn open(
        input: impl Read + Send + 'static,
        mut output: impl Write + Send + 'static,
    ) -> Result<Arc<Self>, Failure> {
        let mut lines = BufReader::new(input).lines().map_while(Result::ok);
        let greeting = greeting_in(&lines.next().unwrap_or_default())?;
        let (sender, mut queue) = mpsc::channel::<Vec<u8>>(QUEUE_LENGTH);
        let relay = Arc::new(Self {
            greeting,
            output: sender,
            waiting: Mutex::default(),
            last_id: 0.into(),
            ended: Notify::new(),
            owners: Owners::default(),
        });
        let reader = Arc::clone(&relay);
        let read = move || {
            for answer in lines.map_while(|line| serde_json::from_str::<Answer>(&line).ok()) {
                if let Some(asker) = reader.waiting.lock().remove(&answer.id) {
                    drop(asker.send(answer));
                }
            }
            reader.ended.notify_one();
        };
        let write = move || {
            while let Some(line) = queue.blocking_recv() {
                drop(output.write_all(&line).and_then(|()| output.flush()));
            }
        };
        let thread = std::thread::Builder::new;
        (thread().spawn(read).and_then(|_| thread().spawn(write))).map_err(|error| {
            Failure::system(
                format!("cannot start the relay: {error}"),
                "raise the limit on processes",
            )
        })?;
        Ok(relay)
    }

    pub(super) async fn report(&self, ready: Ready) {
        drop(self.output.send(line::encode(&ready)).await);
    }

    pub(super) async fn line_ended(&self) {
        self.ended.notified().await;
    }

    /// The URL path at which only a relay of this identity answers.
    pub(super) fn prefix(&self) -> String {
        protocol::lent_prefix(&self.greeting.identity)
    }

    pub(super) async fn serve(self: &Arc<Self>, listener: TcpListener, callers: Callers) {
        loop {
            match listener.accept().await {
                Ok((stream, peer)) => {
                    tokio::spawn(Arc::clone(self).serve_connection(stream, peer, callers));
                }
                Err(_) => sleep(ACCEPT_PAUSE).await,
            }
        }
    }

    async fn serve_connection(
        self: Arc<Self>,
        stream: TcpStream,
        peer: SocketAddr,
        callers: Callers,
    ) {
        let is_admitted = match stream.local_addr() {
            _ if callers == Callers::Loopback => true,
            Ok(local) => self.owners.peer_is_mine(local, peer).await.unwrap_or(false),
            Err(_) => false,
        };
        let relay = &self;
        let service = service_fn(|request: Request<Incoming>| async move {
            let is_own_client = request.uri().path().contains(protocol::PREFIX);
            let outcome = relay.pass_on(request, is_admitted).await;
            let mut reply = outcome.unwrap_or_else(|failure| refusal(&failure, is_own_client));
            let version = HeaderValue::from_static(VERSION);
            (reply.headers_mut()).insert(protocol::VERSION_HEADER, version);
            Ok::<_, Infallible>(reply)
        });
        let mut http = http1::Builder::new();
        http.timer(TokioTimer::new())
            .half_close(true)
            .max_buf_size(QUESTION_LIMIT as usize);
        drop(http.serve_connection(TokioIo::new(stream), service).await);
    }

    async fn pass_on(
        &self,
        request: Request<Incoming>,
        is_admitted: bool,
    ) -> Result<Reply, Failure> {
        let (head, body) = request.into_parts();
        let presented = Presented::of(&head.headers);
        presented.check(&[])?;
        if !is_admitted {
            return Err(Failure::new(
                Code::NotAdmitted,
                "the caller is not the user whom this run is lent to",
                "connect as yourself, with `azbroker ssh`",
            ));
        }
        let deadline = Instant::now() + self.greeting.patience;
        let text = |name| Some(head.headers.get(name)?.to_str().ok()?.to_owned());
        let question = Question {
            id: self.last_id.fetch_add(1, Relaxed),
            is_post: head.method == Method::POST,
            path: self.route_in(head.uri.path())?.into(),
            query: head.uri.query().unwrap_or_default().into(),
            body: String::from_utf8_lossy(&read_body(body, deadline).await?).into(),
            has_bearer: presented.bearer.is_some(),
            content_type: text(CONTENT_TYPE),
            user_agent: text(USER_AGENT),
        };
        let (status, body) = self.ask(&question, deadline).await?;
        let status = StatusCode::from_u16(status).unwrap_or(StatusCode::FORBIDDEN);
        Ok(json_reply(status, body))
    }

    /// The path with no prefix. A caller whose prefix names another identity is refused.
    fn route_in<'a>(&self, path: &'a str) -> Result<&'a str, Failure> {
        let path = path.trim_end_matches('/');
        if !path.starts_with(LENT_PREFIX) {
            return Ok(path);
        }
        let (prefix, route) = path.split_at(path[1..].find('/').map_or(path.len(), |at| at + 1));
        if prefix == LENT_PREFIX || prefix == self.prefix() {
            return Ok(route);
        }
        Err(Failure::new(
            Code::WrongIdentity,
            "this container was started for another identity than the run that serves its network",
            "serve it with the profile that it was started with, or create it again",
        ))
    }

    async fn ask(&self, question: &Question, deadline: Instant) -> Result<(u16, String), Failure> {
        let line = line::encode(question);
        // The lender would end the line, for all other callers too.
        if line.len() as u64 > QUESTION_LIMIT {
            return Err(Failure::usage(
                format!("the request is over the limit of {QUESTION_LIMIT} bytes"),
                "send only the resource and an identity",
            ));
        }
        let (asker, answer) = oneshot::channel();
        {
            let mut waiting = self.waiting.lock();
            waiting.retain(|_, asker| !asker.is_closed());
            waiting.insert(question.id, asker);
        }
        let asking = async {
            self.output.send(line).await.ok()?;
            answer.await.ok()
        };
        match timeout_at(deadline, asking).await {
            Ok(Some(answer)) => answer.reply,
            _ => Err(Failure::new(
                Code::Timeout,
                "the run that is lent here did not answer in time",
                "check the connection to the machine that it runs on",
            )),
        }
    }
}

/// The version comes first, since the rest of a greeting changes with it.
fn greeting_in(line: &str) -> Result<Greeting, Failure> {
    let greeting: serde_json::Value = serde_json::from_str(line).unwrap_or_default();
    let fix = "install the same version of azbroker at both ends";
    if let Some(theirs) = greeting["version"].as_str() {
        protocol::check_versions(theirs.as_bytes(), VERSION.as_bytes())
            .map_err(|failure| failure.fixed_by(fix))?;
    }
    serde_json::from_value(greeting)
        .map_err(|_| Failure::system("no run answered this relay", "start it again"))
}
