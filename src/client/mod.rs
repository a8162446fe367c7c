//! HTTP to a running broker, for our own commands and the stand-in `az`.

mod link;
mod profile_keys;

use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::time::Duration;

use bytes::Bytes;
use http_body_util::{BodyExt, Full, LengthLimitError, Limited};
use hyper::client::conn::http1;
use hyper::header::{HOST, HeaderValue};
use hyper::{Method, Request, Response, StatusCode};
use hyper_util::rt::TokioIo;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::net::TcpStream;
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep, timeout_at};
use url::Url;

pub(crate) use link::{Link, NO_KEY};
pub(crate) use profile_keys::{ProfileKeys, ProfileSecret};

use crate::config::is_loopback;
use crate::model::{
    Ask, Code, Failure, Id, Listing, Reason, Retry, RunId, Secret, Selector, Token,
    from_epoch_seconds,
};
use crate::os::blocking;
use crate::os::socket_owner::Owners;
use crate::protocol::{self, Flushed, PortState, Status, Stopping, VERSION, VERSION_HEADER};

const RETRY_PAUSE: Duration = Duration::from_millis(5);
/// A relay starts just after its container does. This is less than the stand-in's own patience.
const RELAY_START: Duration = Duration::from_secs(7);
const REPLY_LIMIT: usize = 4 * 1024 * 1024;
/// This is longer than any `request_timeout` can be.
const LONGEST_DRAIN: Duration = Duration::from_secs(3660);

pub(crate) struct Client {
    /// Host and port.
    address: String,
    /// The path of the broker's URL, such as that of a profile, or nothing.
    prefix: String,
    key: Option<Secret>,
    profile_keys: Option<ProfileKeys>,
    /// Whether a listener on loopback must be this user's.
    same_user: bool,
    deadline: Instant,
}

#[derive(Debug)]
pub(crate) enum Error {
    /// Nothing listens there, or only the router of an `exec` does.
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
pub(crate) struct OpenConnection {
    sender: http1::SendRequest<Full<Bytes>>,
    closed: JoinHandle<hyper::Result<()>>,
}

impl OpenConnection {
    /// Once this has ended, the connection is of no further use.
    pub(crate) async fn closed(&mut self) {
        drop((&mut self.closed).await);
    }
}

impl Client {
    /// All of this client's calls together end within `patience`.
    pub(crate) fn new(
        url: &str,
        key: Option<Secret>,
        same_user: bool,
        patience: Duration,
    ) -> Result<Self, Failure> {
        let url = Url::parse(url).ok().filter(|url| url.scheme() == "http");
        let parts = url.and_then(|url| {
            let address = format!("{}:{}", url.host_str()?, url.port_or_known_default()?);
            Some((address, url.path().trim_end_matches('/').to_owned()))
        });
        let (address, prefix) = parts.ok_or_else(|| {
            Failure::new(
                Code::InvalidRequest,
                "AZBROKER_URL is not an http URL",
                "set it as `azbroker env` does, or unset it",
            )
            .because(Reason::WrongSetting)
        })?;
        Ok(Self {
            address,
            prefix,
            key,
            profile_keys: None,
            same_user,
            deadline: Instant::now() + patience,
        })
    }

    /// For a listener on this machine, which must be this user's.
    pub(crate) fn local(address: SocketAddr, key: Option<Secret>, patience: Duration) -> Self {
        Self {
            address: address.to_string(),
            prefix: String::new(),
            key,
            profile_keys: None,
            same_user: true,
            deadline: Instant::now() + patience,
        }
    }

    /// Where the URL names a profile, the client then presents that profile's key.
    pub(crate) fn with_profile_keys(self, keys: ProfileKeys) -> Self {
        Self {
            profile_keys: Some(keys),
            ..self
        }
    }

    pub(crate) fn url(&self) -> String {
        format!("http://{}{}", self.address, self.prefix)
    }

    pub(crate) async fn whoami(&self) -> Result<Status, Error> {
        self.call(Method::GET, protocol::WHOAMI).await
    }

    pub(crate) async fn account(&self) -> Result<Status, Error> {
        self.call(Method::GET, protocol::ACCOUNT).await
    }

    /// The run that answers here. This asks no source, so it works while that run has no token.
    pub(crate) async fn run(&self) -> Result<Option<RunId>, Error> {
        self.call(Method::GET, protocol::ROUTE).await
    }

    pub(crate) async fn port_state(&self) -> Result<PortState, Error> {
        self.call(Method::GET, protocol::PORT).await
    }

    pub(crate) async fn subscriptions(&self, further_tenants: &[Id]) -> Result<Listing, Error> {
        self.listing(further_tenants, false).await
    }

    /// The broker may answer with a listing that it made a few minutes ago.
    pub(crate) async fn recent_subscriptions(
        &self,
        further_tenants: &[Id],
    ) -> Result<Listing, Error> {
        self.listing(further_tenants, true).await
    }

    async fn listing(&self, tenants: &[Id], is_recent: bool) -> Result<Listing, Error> {
        let tenants = Vec::from_iter(tenants.iter().map(Id::as_str)).join(",");
        let target = format!(
            "{}?tenants={tenants}&recent={is_recent}",
            protocol::SUBSCRIPTIONS
        );
        self.call(Method::GET, &target).await
    }

    pub(crate) async fn token(&self, ask: &Ask) -> Result<Token, Error> {
        #[derive(Deserialize)]
        struct TokenReply {
            access_token: String,
            expires_on: String,
        }
        // No resource, id or ARM path holds anything that a query must escape.
        let selector = ask
            .selector
            .as_ref()
            .map_or(String::new(), |selector| match selector {
                Selector::Client(id) => format!("&client_id={id}"),
                Selector::Object(id) => format!("&object_id={id}"),
                Selector::ArmPath(path) => format!("&msi_res_id={path}"),
            });
        let tenant = ask
            .tenant
            .as_ref()
            .map(|tenant| format!("&tenant={tenant}"))
            .unwrap_or_default();
        let issued: TokenReply = self
            .call(
                Method::GET,
                &format!(
                    "{}?resource={}{tenant}{selector}",
                    protocol::TOKEN,
                    ask.resource
                ),
            )
            .await?;
        let expires_on = issued.expires_on.parse().ok().map(from_epoch_seconds);
        expires_on
            .and_then(|end| Token::new(Secret::new(issued.access_token), end))
            .ok_or_else(|| self.not_a_broker())
    }

    pub(crate) async fn flush(&self) -> Result<(), Error> {
        self.call::<Flushed>(Method::POST, protocol::FLUSH)
            .await
            .map(drop)
    }

    /// Asks a run whether a command inside it may use another sign-in.
    pub(crate) async fn leave(&self) -> Result<(), Error> {
        self.call(Method::POST, protocol::LEAVE).await
    }

    /// Returns when the daemon has drained. If it has a `shutdown_delay`, this returns that delay at once.
    pub(crate) async fn stop(&self) -> Result<Duration, Error> {
        let asking = async {
            let mut line = self.connect().await?;
            let stopping: Stopping = self
                .exchange(&mut line, Method::POST, protocol::STOP, Bytes::new())
                .await?;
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

    pub(crate) async fn call<T: DeserializeOwned>(
        &self,
        method: Method,
        target: &str,
    ) -> Result<T, Error> {
        self.in_time(async {
            self.exchange(&mut self.connect().await?, method, target, Bytes::new())
                .await
        })
        .await
    }

    pub(crate) async fn post<T: DeserializeOwned>(
        &self,
        target: &str,
        body: &impl Serialize,
    ) -> Result<T, Error> {
        self.post_on(&mut self.open().await?, target, body).await
    }

    /// A connection for several calls that must all reach the same process.
    pub(crate) async fn open(&self) -> Result<OpenConnection, Error> {
        self.in_time(self.connect()).await
    }

    pub(crate) async fn post_on<T: DeserializeOwned>(
        &self,
        line: &mut OpenConnection,
        target: &str,
        body: &impl Serialize,
    ) -> Result<T, Error> {
        let body = serde_json::to_vec(body).expect("our messages have only text keys");
        self.in_time(self.exchange(line, Method::POST, target, body.into()))
            .await
    }

    /// Sends somebody else's request as it is, and returns whatever comes back.
    pub(crate) async fn relay(&self, request: Request<Bytes>) -> Result<Response<Bytes>, Error> {
        self.in_time(async { self.send(&mut self.connect().await?, request).await })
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

    async fn dial(&self) -> io::Result<TcpStream> {
        if let Ok(address) = self.address.parse::<SocketAddr>() {
            return TcpStream::connect(address).await;
        }
        let (host, port) = self
            .address
            .rsplit_once(':')
            .ok_or(ErrorKind::InvalidInput)?;
        let port = port.parse().map_err(io::Error::other)?;
        let mut addresses = blocking::resolve(host).await?;
        addresses
            .iter_mut()
            .for_each(|address| address.set_port(port));
        TcpStream::connect(&addresses[..]).await
    }

    async fn connect(&self) -> Result<OpenConnection, Error> {
        match self.connect_once().await {
            // On macOS, a listener that has just closed looks like another user's.
            Err(Error::Failed(failure)) if failure.code == Code::NotAdmitted => {
                self.connect_once().await
            }
            Err(Error::Absent(_)) if self.prefix.starts_with(protocol::LENT_PREFIX) => {
                self.wait_for_relay().await
            }
            outcome => outcome,
        }
    }

    /// A relay is never absent, or a command would go on with a sign-in that it finds by itself.
    async fn wait_for_relay(&self) -> Result<OpenConnection, Error> {
        let deadline = Instant::now() + RELAY_START;
        while Instant::now() < deadline {
            sleep(RETRY_PAUSE).await;
            match self.connect_once().await {
                Err(Error::Absent(_)) => {}
                outcome => return outcome,
            }
        }
        Err(Error::Failed(Failure::new(
            Code::NotAdmitted,
            "no run is lent to this container or machine now",
            "where you are signed in, run `azbroker attach CONTAINER`, or `azbroker ssh` again",
        )))
    }

    async fn connect_once(&self) -> Result<OpenConnection, Error> {
        let stream = self.dial().await.map_err(|error| {
            let cause = format!("no broker is running at {} ({error})", self.url());
            let fix = "start the daemon with `azbroker serve`, or check AZBROKER_URL and listen";
            let failure = Failure::new(Code::NoCredential, cause, fix);
            match error.kind() {
                ErrorKind::ConnectionRefused | ErrorKind::ConnectionReset => Error::Absent(failure),
                // We may only be out of descriptors.
                _ => Error::Failed(failure.transient()),
            }
        })?;
        // Anyone can listen on a free port, so this check comes before the key is sent.
        let listener = stream.peer_addr().map_err(|_| self.hung_up())?;
        if self.same_user && is_loopback(listener.ip()) {
            self.check_owner(listener).await.map_err(Error::Failed)?;
        }
        let (sender, connection) = http1::handshake(TokioIo::new(stream))
            .await
            .map_err(|_| self.hung_up())?;
        Ok(OpenConnection {
            sender,
            closed: tokio::spawn(connection),
        })
    }

    async fn check_owner(&self, listener: SocketAddr) -> Result<(), Failure> {
        let refuse = |whose: &str| {
            let cause = format!(
                "the listener at {} {whose}, and callers is same-user",
                self.url()
            );
            let fix =
                "if it is your sidecar, set AZBROKER_CALLERS=loopback; otherwise use another port";
            Failure::new(Code::NotAdmitted, cause, fix)
        };
        match Owners::default().listener_is_mine(listener).await {
            Ok(true) => Ok(()),
            Ok(false) => Err(refuse("belongs to another user")),
            // It may have closed since we connected.
            Err(error) => {
                Err(refuse(&format!("has an owner that cannot be told ({error})")).transient())
            }
        }
    }

    async fn exchange<T: DeserializeOwned>(
        &self,
        line: &mut OpenConnection,
        method: Method,
        target: &str,
        body: Bytes,
    ) -> Result<T, Error> {
        #[derive(Deserialize)]
        struct Refusal {
            failure: Failure,
        }

        let mut request = Request::builder()
            .method(method)
            .uri(format!("{}{target}", self.prefix))
            .header("Metadata", "true")
            .header(VERSION_HEADER, VERSION);
        let key = self.key().await.map_err(Error::Failed)?;
        if let Some(mut key) = key.and_then(|key| HeaderValue::from_str(key.expose()).ok()) {
            key.set_sensitive(true);
            request = request.header("X-IDENTITY-HEADER", key);
        }
        let request = request.body(body).map_err(|_| self.not_a_broker())?;
        let reply = self.send(line, request).await?;
        if protocol::needs_same_version(target) {
            let theirs = reply.headers().get(VERSION_HEADER);
            let theirs = theirs.ok_or_else(|| self.not_a_broker())?;
            protocol::check_versions(theirs.as_bytes(), VERSION.as_bytes())
                .map_err(|failure| Error::Failed(failure.within(self.url())))?;
        }
        if reply.status() == StatusCode::OK {
            return serde_json::from_slice(reply.body()).map_err(|_| self.not_a_broker());
        }
        let Refusal { failure } =
            serde_json::from_slice(reply.body()).map_err(|_| self.not_a_broker())?;
        Err(match failure.reason {
            Reason::NoDaemon => Error::Absent(failure),
            _ => Error::Failed(failure),
        })
    }

    async fn key(&self) -> Result<Option<Secret>, Failure> {
        match (&self.profile_keys, protocol::profile_in(&self.prefix)) {
            (Some(keys), Some(profile)) => keys.key(&profile.name).await.map(Some),
            _ => Ok(self.key.clone()),
        }
    }

    async fn send(
        &self,
        line: &mut OpenConnection,
        mut request: Request<Bytes>,
    ) -> Result<Response<Bytes>, Error> {
        let host = HeaderValue::from_str(&self.address).map_err(|_| self.not_a_broker())?;
        request.headers_mut().insert(HOST, host);
        line.sender.ready().await.map_err(|_| self.hung_up())?;
        let reply = line.sender.send_request(request.map(Full::new)).await;
        let reply = reply.map_err(|error| {
            if error.is_parse() {
                self.not_a_broker()
            } else {
                self.hung_up()
            }
        })?;
        let (head, body) = reply.into_parts();
        let body = Limited::new(body, REPLY_LIMIT).collect().await;
        let body = body.map_err(|error| {
            if error.is::<LengthLimitError>() {
                self.not_a_broker()
            } else {
                self.hung_up()
            }
        })?;
        Ok(Response::from_parts(head, body.to_bytes()))
    }

    fn hung_up(&self) -> Error {
        Error::Failed(Failure::from(self.not_a_broker()).transient())
    }

    fn not_a_broker(&self) -> Error {
        let cause = format!(
            "what listens at {} did not answer as azbroker does",
            self.url()
        );
        let fix = "restart the daemon if azbroker was upgraded; otherwise check AZBROKER_URL and listen, or run `azbroker doctor`";
        Error::Failed(Failure::upstream(cause, fix))
    }
}

/// Calls the standard port again for as long as it may only be changing hands.
pub(crate) async fn retrying<T, F: Future<Output = Result<T, Error>>>(
    patience: Duration,
    attempt: impl Fn() -> F,
) -> Result<T, Failure> {
    let deadline = Instant::now() + patience;
    loop {
        match attempt().await {
            Err(
                Error::Absent(_)
                | Error::Failed(Failure {
                    retry: Retry::After(_),
                    ..
                }),
            ) if Instant::now() < deadline => sleep(RETRY_PAUSE).await,
            outcome => return Ok(outcome?),
        }
    }
}
