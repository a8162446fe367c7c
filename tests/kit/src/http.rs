//! HTTP/1.1 by hand, so that tests can send and answer what a real library would not.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::TcpStream;

use super::{Claims, PATIENCE, Value, assert_no_secrets};

pub const TOKEN_PATH: &str = "/metadata/identity/oauth2/token";

type Pairs = Vec<(String, String)>;

pub fn encode(text: &str) -> String {
    form_urlencoded::byte_serialize(text.as_bytes()).collect()
}

fn decode(bytes: &[u8]) -> Pairs {
    form_urlencoded::parse(bytes).into_owned().collect()
}

fn find<'a>(pairs: &'a Pairs, name: &str) -> Option<&'a str> {
    let pair = pairs.iter().find(|(key, _)| key == name)?;
    Some(&pair.1)
}

fn read_line(reader: &mut impl BufRead) -> io::Result<String> {
    let mut line = Vec::new();
    if reader.read_until(b'\n', &mut line)? == 0 {
        return Err(io::ErrorKind::UnexpectedEof.into());
    }
    Ok(String::from_utf8_lossy(&line).trim_end().to_owned())
}

/// The words of the first line, and the headers under lower-case names.
fn read_head(reader: &mut impl BufRead) -> io::Result<([String; 2], Pairs)> {
    let first = read_line(reader)?;
    let mut words = first.split(' ').map(str::to_owned);
    let words = [(); 2].map(|()| words.next().unwrap_or_default());
    let mut headers = Pairs::new();
    while let Some((name, value)) = read_line(reader)?.split_once(':') {
        headers.push((name.to_lowercase(), value.trim().into()));
    }
    Ok((words, headers))
}

fn read_body(reader: &mut impl BufRead, headers: &Pairs) -> io::Result<Vec<u8>> {
    let mut body = Vec::new();
    if find(headers, "transfer-encoding") != Some("chunked") {
        let length = find(headers, "content-length").unwrap_or("0");
        body.resize(length.parse().map_err(io::Error::other)?, 0);
        reader.read_exact(&mut body)?;
        return Ok(body);
    }
    loop {
        let size = u64::from_str_radix(&read_line(reader)?, 16).map_err(io::Error::other)?;
        reader.by_ref().take(size).read_to_end(&mut body)?;
        read_line(reader)?;
        if size == 0 {
            return Ok(body);
        }
    }
}

/// What a mock received.
#[derive(Clone, Debug)]
pub struct Request {
    pub method: String,
    /// The mock's scheme and the `Host` header.
    pub origin: String,
    pub path: String,
    pub query_pairs: Pairs,
    pub form_pairs: Pairs,
    /// Names are in lower case.
    pub headers: Pairs,
    pub body: Vec<u8>,
}

impl Request {
    pub(super) fn read(reader: &mut impl BufRead, scheme: &str) -> io::Result<Self> {
        let ([method, target], headers) = read_head(reader)?;
        let body = read_body(reader, &headers)?;
        let (path, query) = target.split_once('?').unwrap_or((&target, ""));
        let is_form = find(&headers, "content-type")
            .is_some_and(|kind| kind.starts_with("application/x-www-form-urlencoded"));
        Ok(Self {
            method,
            origin: format!("{scheme}://{}", find(&headers, "host").unwrap_or_default()),
            path: path.into(),
            query_pairs: decode(query.as_bytes()),
            form_pairs: decode(if is_form { &body } else { &[] }),
            headers,
            body,
        })
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        find(&self.headers, &name.to_lowercase())
    }

    pub fn query(&self, name: &str) -> Option<&str> {
        find(&self.query_pairs, name)
    }

    pub fn form(&self, name: &str) -> Option<&str> {
        find(&self.form_pairs, name)
    }

    /// The body as JSON, or null.
    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap_or_default()
    }

    pub fn bearer(&self) -> Option<&str> {
        let (scheme, token) = self.header("authorization")?.split_once(' ')?;
        scheme.eq_ignore_ascii_case("bearer").then_some(token)
    }

    /// The claims of the bearer token, if there is one that has not expired.
    /// The user and the password of a Basic header.
    pub fn basic(&self) -> Option<(String, String)> {
        let encoded = self.header("authorization")?.strip_prefix("Basic ")?;
        let pair =
            base64::Engine::decode(&base64::engine::general_purpose::STANDARD, encoded).ok()?;
        let (user, password) = std::str::from_utf8(&pair).ok()?.split_once(':')?;
        Some((user.into(), password.into()))
    }

    pub fn claims(&self) -> Option<Claims> {
        Claims::parse(self.bearer()?).filter(|claims| !claims.expired())
    }

    /// The resource that a token is wanted for, in any dialect.
    pub fn resource(&self) -> Option<&str> {
        self.query("resource")
            .or_else(|| self.form("resource"))
            .or_else(|| {
                let mut scopes = self.form("scope")?.split(' ');
                scopes.find_map(|scope| scope.strip_suffix("/.default"))
            })
    }
}

/// What a mock sends, or what a [`Call`] received.
#[derive(Clone)]
pub struct Reply {
    pub status: u16,
    pub headers: Pairs,
    pub body: Vec<u8>,
}

impl std::fmt::Debug for Reply {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "{} {}", self.status, self.text())
    }
}

impl Reply {
    pub fn new(status: u16, body: impl Into<Vec<u8>>) -> Self {
        Self {
            status,
            headers: Pairs::new(),
            body: body.into(),
        }
    }

    pub fn json(status: u16, body: &Value) -> Self {
        Self::new(status, body.to_string())
            .with_header("content-type", "application/json; charset=utf-8")
    }

    pub fn with_header(mut self, name: &str, value: &str) -> Self {
        self.headers.push((name.to_lowercase(), value.into()));
        self
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        find(&self.headers, &name.to_lowercase())
    }

    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.body).into()
    }

    #[track_caller]
    pub fn value(&self) -> Value {
        match serde_json::from_slice(&self.body) {
            Ok(value) => value,
            Err(error) => panic!("{error}: {self:?}"),
        }
    }

    /// The token of a reply that must be a success.
    #[track_caller]
    pub fn token(&self) -> String {
        assert_eq!(self.status, 200, "{self:?}");
        self.value()["access_token"].as_str().unwrap().into()
    }

    #[track_caller]
    pub fn claims(&self) -> Claims {
        Claims::of(&self.token())
    }

    /// Checks that this is the broker's 403 with this `error`, and returns its text.
    #[track_caller]
    pub fn refusal(&self, code: &str) -> String {
        assert_eq!(self.status, 403, "{self:?}");
        assert_eq!(self.header("retry-after"), None);
        let body = self.value();
        let text = body["message"].as_str().expect("a message");
        assert_eq!(body["error"], code, "{text}");
        assert_eq!(body["error_description"], text);
        assert_eq!(body["statusCode"], 403);
        assert!(text.contains("azbroker"), "{text}");
        assert!(!text.contains(['\r', '\n']), "{text:?}");
        assert!(!text.to_lowercase().contains("unreachable"), "{text}");
        assert_no_secrets(text);
        text.into()
    }
}

/// A plain connection to a loopback port.
pub struct Connection(BufReader<TcpStream>);

impl Connection {
    #[track_caller]
    pub fn open(url: &str) -> Self {
        Self::try_open(url).expect("a connection")
    }

    pub fn try_open(url: &str) -> io::Result<Self> {
        let address: std::net::SocketAddr = split_url(url).0.parse().unwrap();
        assert!(address.ip().is_loopback(), "{url} is not on loopback");
        let stream = TcpStream::connect_timeout(&address, PATIENCE)?;
        stream.set_read_timeout(Some(PATIENCE))?;
        stream.set_write_timeout(Some(PATIENCE))?;
        Ok(Self(BufReader::new(stream)))
    }

    pub fn stream(&self) -> &TcpStream {
        self.0.get_ref()
    }

    /// A server may answer and close before all is sent, so a failure shows only in [`Self::reply`].
    pub fn send(&mut self, bytes: impl AsRef<[u8]>) -> &mut Self {
        let _ = self.0.get_mut().write_all(bytes.as_ref());
        self
    }

    pub fn reply(&mut self) -> io::Result<Reply> {
        let ([_, status], headers) = read_head(&mut self.0)?;
        Ok(Reply {
            status: status.parse().map_err(io::Error::other)?,
            body: read_body(&mut self.0, &headers)?,
            headers,
        })
    }
}

fn split_url(url: &str) -> (&str, &str) {
    let rest = url.strip_prefix("http://").expect("an http URL");
    rest.find('/').map_or((rest, "/"), |at| rest.split_at(at))
}

/// A request to send.
#[derive(Clone, Debug)]
pub struct Call {
    method: String,
    url: String,
    headers: Pairs,
    body: String,
}

impl Call {
    pub fn new(method: &str, url: &str) -> Self {
        Self {
            method: method.into(),
            url: url.into(),
            headers: vec![("Host".into(), split_url(url).0.into())],
            body: String::new(),
        }
    }

    pub fn get(url: &str) -> Self {
        Self::new("GET", url)
    }

    pub fn post(url: &str, content_type: &str, body: &str) -> Self {
        let mut call = Self::new("POST", url)
            .header("Content-Type", content_type)
            .header("Content-Length", &body.len().to_string());
        call.body = body.into();
        call
    }

    pub fn query(mut self, name: &str, value: &str) -> Self {
        let joint = if self.url.contains('?') { '&' } else { '?' };
        self.url = format!("{}{joint}{name}={}", self.url, encode(value));
        self
    }

    /// Adds or replaces a header.
    pub fn header(mut self, name: &str, value: &str) -> Self {
        self = self.without(name);
        self.headers.push((name.into(), value.into()));
        self
    }

    pub fn without(mut self, name: &str) -> Self {
        self.headers
            .retain(|(old, _)| !old.eq_ignore_ascii_case(name));
        self
    }

    /// The request as it goes on the wire.
    pub fn text(&self) -> String {
        let mut text = format!("{} {} HTTP/1.1\r\n", self.method, split_url(&self.url).1);
        for (name, value) in &self.headers {
            text += &format!("{name}: {value}\r\n");
        }
        text + "\r\n" + &self.body
    }

    /// Sends the request and leaves its reply to be read, or not.
    #[track_caller]
    pub fn start(&self) -> Connection {
        let mut connection = Connection::open(&self.url);
        connection.send(self.text());
        connection
    }

    #[track_caller]
    pub fn send(&self) -> Reply {
        self.start().reply().expect("a reply")
    }
}

/// A running broker, as its clients see it.
#[derive(Clone, Debug)]
pub struct Endpoint {
    /// `http://127.0.0.1:PORT`
    pub url: String,
}

impl Endpoint {
    /// A request in the IMDS dialect, to change or to send.
    pub fn call(&self, resource: &str) -> Call {
        Call::get(&format!("{}{TOKEN_PATH}", self.url))
            .query("api-version", "2018-02-01")
            .query("resource", resource)
            .header("Metadata", "true")
    }

    #[track_caller]
    pub fn ask(&self, resource: &str) -> Reply {
        self.call(resource).send()
    }

    #[track_caller]
    pub fn ask_as(&self, client_id: &str, resource: &str) -> Reply {
        self.call(resource).query("client_id", client_id).send()
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> Reply {
        Call::get(&format!("{}{path}", self.url)).send()
    }

    #[track_caller]
    pub fn wait_until_ready(&self) {
        super::wait_until("/readyz", || self.get("/readyz").status == 200);
    }
}
