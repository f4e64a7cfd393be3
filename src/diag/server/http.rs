//! As much of HTTP/1.1 as the server needs: one `GET` or `HEAD` a connection, without a body.

use std::net::IpAddr;

/// The longest request that is read.
pub const MAX_REQUEST: usize = 16 << 10;
const MAX_HEADERS: usize = 100;

/// Lets the index page run its own script and style and ask this server, and nothing else.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'unsafe-inline'; \
                      connect-src 'self'; img-src data:; frame-ancestors 'none'";

pub const TEXT: &str = "text/plain; charset=utf-8";

#[derive(Clone, Copy)]
pub enum Status {
    Ok,
    Found,
    BadRequest,
    Forbidden,
    NotFound,
    MethodNotAllowed,
    RequestTimeout,
    Conflict,
    ContentTooLarge,
    TooManyRequests,
    HeadersTooLarge,
    InternalError,
    Unavailable,
}

impl Status {
    fn line(self) -> &'static str {
        match self {
            Self::Ok => "200 OK",
            Self::Found => "302 Found",
            Self::BadRequest => "400 Bad Request",
            Self::Forbidden => "403 Forbidden",
            Self::NotFound => "404 Not Found",
            Self::MethodNotAllowed => "405 Method Not Allowed",
            Self::RequestTimeout => "408 Request Timeout",
            Self::Conflict => "409 Conflict",
            Self::ContentTooLarge => "413 Content Too Large",
            Self::TooManyRequests => "429 Too Many Requests",
            Self::HeadersTooLarge => "431 Request Header Fields Too Large",
            Self::InternalError => "500 Internal Server Error",
            Self::Unavailable => "503 Service Unavailable",
        }
    }

    /// An error with this status.
    pub fn because(self, reason: impl ToString) -> Response {
        let text = Response::new(TEXT, reason.to_string() + "\n");
        // `go tool pprof` shows the text of an error only if it has this header.
        Response { status: self, ..text }.with_header("X-Go-Pprof", "1")
    }
}

pub struct Request {
    pub path: String,
    query: String,
    pub wants_body: bool,
}

impl Request {
    /// `None` if there may be more to come. A server that `is_local` answers only to local names,
    /// since a web page can point a name of its own at loopback.
    pub fn parse(bytes: &[u8], is_local: bool) -> Result<Option<Self>, Response> {
        let mut headers = [httparse::EMPTY_HEADER; MAX_HEADERS];
        let mut parsed = httparse::Request::new(&mut headers);
        match parsed.parse(bytes) {
            Ok(httparse::Status::Complete(_)) => {}
            Ok(httparse::Status::Partial) if bytes.len() < MAX_REQUEST => return Ok(None),
            Ok(httparse::Status::Partial) | Err(httparse::Error::TooManyHeaders) => {
                let limits = format!("the limit is {MAX_REQUEST} bytes and {MAX_HEADERS} headers");
                return Err(Status::HeadersTooLarge.because(limits));
            }
            Err(error) => return Err(Status::BadRequest.because(format!("not HTTP/1: {error}"))),
        }
        let values = |name: &'static str| {
            let named =
                parsed.headers.iter().filter(|header| header.name.eq_ignore_ascii_case(name));
            named.map(|header| header.value)
        };
        if is_local && !values("Host").all(names_loopback) {
            let reason = "this server is on loopback: call it localhost, 127.0.0.1 or [::1]";
            return Err(Status::Forbidden.because(reason));
        }
        if parsed.version == Some(1) && values("Host").count() != 1 {
            return Err(Status::BadRequest.because("HTTP/1.1 needs one Host header"));
        }
        if !matches!(parsed.method, Some("GET" | "HEAD")) {
            let refusal = Status::MethodNotAllowed.because("only GET and HEAD are served");
            return Err(refusal.with_header("Allow", "GET, HEAD"));
        }
        if values("Content-Length").chain(values("Transfer-Encoding")).any(|value| value != b"0") {
            return Err(Status::ContentTooLarge.because("a request cannot have a body"));
        }
        let target = parsed.path.unwrap_or_default();
        let (path, query) = target.split_once('?').unwrap_or((target, ""));
        let wants_body = parsed.method == Some("GET");
        Ok(Some(Self { path: path.to_owned(), query: query.to_owned(), wants_body }))
    }

    /// An empty value counts as none. All values are numbers, so none needs decoding.
    pub fn parameter(&self, name: &str) -> Option<&str> {
        let mut pairs = self.query.split('&').filter_map(|pair| pair.split_once('='));
        pairs.find(|&(key, value)| key == name && !value.is_empty()).map(|(_, value)| value)
    }
}

fn names_loopback(host: &[u8]) -> bool {
    let host = String::from_utf8_lossy(host);
    let without_port = host.rsplit_once(':').filter(|(_, port)| port.parse::<u16>().is_ok());
    let name = without_port.map_or(&*host, |(name, _)| name);
    name.eq_ignore_ascii_case("localhost")
        || name.trim_matches(['[', ']']).parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
}

/// Headers are constants, so nobody's text can get into one.
pub struct Response {
    status: Status,
    headers: Vec<(&'static str, &'static str)>,
    body: Vec<u8>,
}

impl Response {
    pub fn new(content_type: &'static str, body: impl Into<Vec<u8>>) -> Self {
        let headers = vec![("Content-Type", content_type)];
        Self { status: Status::Ok, headers, body: body.into() }
    }

    pub fn with_header(mut self, name: &'static str, value: &'static str) -> Self {
        self.headers.push((name, value));
        self
    }

    pub fn into_bytes(self, with_body: bool) -> Vec<u8> {
        let length = self.body.len().to_string();
        let common = [
            ("Content-Length", length.as_str()),
            ("Connection", "close"),
            ("Cache-Control", "no-store"),
            ("X-Content-Type-Options", "nosniff"),
            ("Content-Security-Policy", POLICY),
        ];
        let mut head = format!("HTTP/1.1 {}\r\n", self.status.line());
        for (name, value) in common.into_iter().chain(self.headers) {
            head.extend([name, ": ", value, "\r\n"]);
        }
        let mut bytes = if with_body { self.body } else { Vec::new() };
        bytes.splice(..0, head.bytes().chain(*b"\r\n"));
        bytes
    }
}
