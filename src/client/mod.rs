//! HTTP to a running broker, for our own commands and the stand-in `az`.

use std::io::ErrorKind;
use std::time::Duration;

use bytes::Bytes;
use http_body_util::{BodyExt, Empty, Limited};
use hyper::client::conn::http1;
use hyper::header::{HOST, HeaderValue};
use hyper::{Method, Request, StatusCode};
use hyper_util::rt::TokioIo;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use tokio::net::TcpStream;
use tokio::task::JoinHandle;
use tokio::time::{Instant, timeout_at};
use url::Url;

use crate::config::is_loopback;
use crate::endpoint::api::{self, Flushed, Status, Stopping};
use crate::os::socket_owner::listener_is_mine;
use crate::token::{Ask, Code, Failure, Listing, Secret, Token, from_epoch_seconds};

const REPLY_LIMIT: usize = 4 * 1024 * 1024;
/// Beyond the longest `request_timeout`.
const LONGEST_DRAIN: Duration = Duration::from_secs(3660);

pub struct Client {
    /// Host and port.
    address: String,
    key: Option<Secret>,
    /// Whether a listener on loopback must be this user's.
    same_user: bool,
    deadline: Instant,
}

#[derive(Debug)]
pub enum Error {
    /// Nothing listens there.
    Absent(Failure),
    Failed(Failure),
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let (Error::Absent(failure) | Error::Failed(failure)) = error;
        failure
    }
}

/// An open connection, which ends when the broker closes it.
struct Line {
    sender: http1::SendRequest<Empty<Bytes>>,
    closed: JoinHandle<hyper::Result<()>>,
}

impl Client {
    /// All of this client's calls together end within `patience`.
    pub fn new(
        url: &str,
        key: Option<Secret>,
        same_user: bool,
        patience: Duration,
    ) -> Result<Self, Failure> {
        let url = Url::parse(url).ok().filter(|url| url.scheme() == "http");
        let address = url.and_then(|url| {
            Some(format!(
                "{}:{}",
                url.host_str()?,
                url.port_or_known_default()?
            ))
        });
        let address = address.ok_or_else(|| {
            Failure::new(
                Code::InvalidRequest,
                "AZBROKER_URL is not an http URL",
                "set it as `azbroker env` does, or unset it",
            )
        })?;
        Ok(Self {
            address,
            key,
            same_user,
            deadline: Instant::now() + patience,
        })
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    pub fn key(&self) -> Option<&Secret> {
        self.key.as_ref()
    }

    pub fn without_key(&self) -> Self {
        Self {
            address: self.address.clone(),
            key: None,
            ..*self
        }
    }

    pub async fn whoami(&self) -> Result<Status, Error> {
        self.call(Method::GET, api::WHOAMI).await
    }

    pub async fn account(&self) -> Result<Status, Error> {
        self.call(Method::GET, api::ACCOUNT).await
    }

    pub async fn subscriptions(&self) -> Result<Listing, Error> {
        self.call(Method::GET, api::SUBSCRIPTIONS).await
    }

    pub async fn token(&self, ask: &Ask) -> Result<Token, Error> {
        #[derive(Deserialize)]
        struct Issued {
            access_token: String,
            expires_on: String,
        }
        // Neither a resource nor an id holds anything that a query must escape.
        let tenant = ask
            .tenant
            .as_ref()
            .map(|tenant| format!("&tenant={tenant}"))
            .unwrap_or_default();
        let issued: Issued = self
            .call(
                Method::GET,
                &format!("{}?resource={}{tenant}", api::TOKEN, ask.resource),
            )
            .await?;
        let expires_on = issued.expires_on.parse().ok().map(from_epoch_seconds);
        expires_on
            .and_then(|end| Token::new(Secret::new(issued.access_token), end))
            .ok_or_else(|| self.not_a_broker())
    }

    pub async fn flush(&self) -> Result<(), Error> {
        self.call::<Flushed>(Method::POST, api::FLUSH)
            .await
            .map(drop)
    }

    /// Returns when the daemon has drained, or at once with the delay that it keeps first.
    pub async fn stop(&self) -> Result<Duration, Error> {
        let asking = async {
            let mut line = self.connect().await?;
            let stopping: Stopping = self.exchange(&mut line, Method::POST, api::STOP).await?;
            Ok((line, stopping))
        };
        let (line, stopping) = self.in_time(asking).await?;
        if stopping.delay_ms == 0 {
            let drain = Duration::from_millis(stopping.drain_ms).min(LONGEST_DRAIN);
            let closed = timeout_at(self.deadline.max(Instant::now() + drain), line.closed).await;
            closed.map(drop).map_err(|_| self.too_late())?;
        }
        Ok(Duration::from_millis(stopping.delay_ms))
    }

    async fn call<T: DeserializeOwned>(&self, method: Method, target: &str) -> Result<T, Error> {
        self.in_time(async {
            self.exchange(&mut self.connect().await?, method, target)
                .await
        })
        .await
    }

    async fn in_time<T>(&self, work: impl Future<Output = Result<T, Error>>) -> Result<T, Error> {
        timeout_at(self.deadline, work)
            .await
            .unwrap_or_else(|_| Err(self.too_late()))
    }

    fn too_late(&self) -> Error {
        let cause = format!("the broker at {} did not answer in time", self.url());
        Error::Failed(Failure::new(
            Code::Timeout,
            cause,
            "try again, or run `azbroker doctor`",
        ))
    }

    async fn connect(&self) -> Result<Line, Error> {
        let stream = TcpStream::connect(&self.address).await.map_err(|error| {
            let cause = format!("no broker is running at {} ({error})", self.url());
            let failure = Failure::new(
                Code::NoCredential,
                cause,
                "start the daemon with `azbroker serve`, or check AZBROKER_URL and listen",
            );
            if error.kind() == ErrorKind::ConnectionRefused {
                Error::Absent(failure)
            } else {
                Error::Failed(failure)
            }
        })?;
        // Before the key is sent: anyone can listen on a free port.
        if let Some(listener) = stream
            .peer_addr()
            .ok()
            .filter(|peer| self.same_user && is_loopback(peer.ip()))
        {
            let whose = match listener_is_mine(listener) {
                Ok(true) => None,
                Ok(false) => Some("belongs to another user".to_owned()),
                Err(error) => Some(format!("has an owner that cannot be told ({error})")),
            };
            if let Some(whose) = whose {
                let cause = format!(
                    "the listener at {} {whose}, and callers is same-user",
                    self.url()
                );
                let fix = "if it is your sidecar, set AZBROKER_CALLERS=loopback; otherwise use another port";
                return Err(Error::Failed(Failure::new(Code::NotAdmitted, cause, fix)));
            }
        }
        let (sender, connection) = http1::handshake(TokioIo::new(stream))
            .await
            .map_err(|_| self.not_a_broker())?;
        Ok(Line {
            sender,
            closed: tokio::spawn(connection),
        })
    }

    async fn exchange<T: DeserializeOwned>(
        &self,
        line: &mut Line,
        method: Method,
        target: &str,
    ) -> Result<T, Error> {
        #[derive(Deserialize)]
        struct Refusal {
            error: Code,
            message: String,
        }
        let mut request = Request::builder()
            .method(method)
            .uri(target)
            .header(HOST, &self.address)
            .header("Metadata", "true");
        if let Some(mut key) = self
            .key
            .as_ref()
            .and_then(|key| HeaderValue::from_str(key.expose()).ok())
        {
            key.set_sensitive(true);
            request = request.header("X-IDENTITY-HEADER", key);
        }
        let request = request
            .body(Empty::new())
            .map_err(|_| self.not_a_broker())?;
        let (head, body) = line
            .sender
            .send_request(request)
            .await
            .map_err(|_| self.not_a_broker())?
            .into_parts();
        let body = Limited::new(body, REPLY_LIMIT)
            .collect()
            .await
            .map_err(|_| self.not_a_broker())?
            .to_bytes();
        if head.status == StatusCode::OK {
            return serde_json::from_slice(&body).map_err(|_| self.not_a_broker());
        }
        let refusal: Refusal = serde_json::from_slice(&body).map_err(|_| self.not_a_broker())?;
        Err(Error::Failed(Failure::from_message(
            refusal.error,
            &refusal.message,
        )))
    }

    fn not_a_broker(&self) -> Error {
        let cause = format!(
            "what listens at {} did not answer as azbroker does",
            self.url()
        );
        Error::Failed(Failure::source(
            cause,
            "check AZBROKER_URL and listen, or run `azbroker doctor`",
        ))
    }
}
