//! Requests to the Hugging Face hub, which wait out its rate limit and survive a dropped connection.
//!
//! The `hf-hub` crate either ignores the system's certificates, which company proxies need, or brings an
//! async runtime and a storage client that would double the build.

use std::io::ErrorKind;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use ureq::config::RedirectAuthHeaders;
use ureq::http::Response;
use ureq::{Agent, Body, RequestBuilder, Timeout};

use super::environment;
use crate::Progress;
use crate::host::http;

/// The pauses between them add up to half a minute, unless the hub asks for longer ones.
pub const MOST_RETRIES: u32 = 5;
/// The hub counts requests over five minutes.
const LONGEST_PAUSE: Duration = Duration::from_secs(310);
/// A mirror may redirect to these, and they to each other.
const OFFICIAL_ENDPOINTS: [&str; 2] = ["https://huggingface.co", "https://hf.co"];
/// A login in the browser gives such a token. It expires, and only the hub's own client can renew it.
const BROWSER_TOKEN_PREFIX: &str = "hf_oauth_";

pub struct Client {
    agent: Agent,
    endpoint: String,
    token: Option<String>,
}

pub fn header<'a>(response: &'a Response<Body>, name: &str) -> Option<&'a str> {
    response.headers().get(name)?.to_str().ok()
}

/// A header that is about to name a file.
pub fn hash_header(response: &Response<Body>, name: &str) -> Option<String> {
    let hash = header(response, name)?.trim_start_matches("W/").trim_matches('"');
    (!hash.is_empty() && hash.chars().all(|c| c.is_ascii_alphanumeric() || c == '-')).then(|| hash.to_owned())
}

impl Client {
    pub fn new() -> Self {
        let patience = Some(Duration::from_secs(60));
        let config = http::http_config()
            .redirect_auth_headers(RedirectAuthHeaders::SameHost)
            .timeout_connect(Some(Duration::from_secs(10)))
            .timeout_recv_response(patience)
            .timeout_per_read(patience);
        let agent = config.build().new_agent();
        Self { agent, endpoint: environment::endpoint(), token: environment::token() }
    }

    fn authorised<T>(&self, request: RequestBuilder<T>) -> RequestBuilder<T> {
        self.token
            .iter()
            .fold(request, |request, token| request.header("Authorization", format!("Bearer {token}")))
    }

    /// Follows redirects within the hub only: the answer that points to a file server has the hashes.
    pub fn head(&self, path: &str, retries: u32, progress: &dyn Progress) -> Result<Response<Body>> {
        let ask = |url: &str| {
            with_retries(retries, progress, || {
                self.authorised(self.agent.head(url)).config().max_redirects(0).build().call()
            })
        };
        let mut endpoint = self.endpoint.as_str();
        let mut response = ask(&format!("{endpoint}{path}"))?;
        for _ in 0..4 {
            let Some(location) = header(&response, "location") else { break };
            let mut hubs = [self.endpoint.as_str()].into_iter().chain(OFFICIAL_ENDPOINTS);
            if location.starts_with('/') {
                response = ask(&format!("{endpoint}{location}"))?;
            } else if let Some(hub) = hubs.find(|hub| location.starts_with(&format!("{hub}/"))) {
                endpoint = hub;
                response = ask(location)?;
            } else {
                break;
            }
        }
        Ok(response)
    }

    pub fn get(&self, path: &str, first_byte: u64, progress: &dyn Progress) -> Result<Response<Body>> {
        with_retries(MOST_RETRIES, progress, || {
            let request = self.authorised(self.agent.get(format!("{}{path}", self.endpoint)));
            match first_byte {
                0 => request.call(),
                _ => request.header("Range", format!("bytes={first_byte}-")).call(),
            }
        })
    }
}

/// A hub that cannot be reached at all is not waited for, since the cache may do.
fn with_retries(
    retries: u32,
    progress: &dyn Progress,
    request: impl Fn() -> Result<Response<Body>, ureq::Error>,
) -> Result<Response<Body>> {
    use ErrorKind::{BrokenPipe, ConnectionAborted, ConnectionReset, UnexpectedEof};
    for retry in 0..retries {
        match request() {
            Ok(response) if matches!(response.status().as_u16(), 408 | 429 | 500 | 502 | 503 | 504) => {
                let pause = asked_pause(&response).unwrap_or(usual_pause(retry));
                wait(&format!("The hub answered {}", response.status()), pause, progress)?;
            }
            Err(ureq::Error::Io(error))
                if matches!(
                    error.kind(),
                    BrokenPipe | ConnectionAborted | ConnectionReset | UnexpectedEof
                ) =>
            {
                wait("The connection to the hub broke", usual_pause(retry), progress)?;
            }
            Err(ureq::Error::Timeout(phase)) if !matches!(phase, Timeout::Resolve | Timeout::Connect) => {
                wait("The hub did not answer in time", usual_pause(retry), progress)?;
            }
            outcome => return Ok(outcome?),
        }
    }
    Ok(request()?)
}

/// From `RateLimit: "api";r=0;t=55`, which other answers than a 429 carry too, or else from `Retry-After: 55`.
fn asked_pause(response: &Response<Body>) -> Option<Duration> {
    let limit = header(response, "ratelimit").filter(|_| response.status() == 429);
    let until_reset =
        limit.and_then(|limit| limit.split(';').find_map(|part| part.trim().strip_prefix("t=")));
    until_reset.or(header(response, "retry-after"))?.parse().ok().map(Duration::from_secs)
}

pub fn usual_pause(retry: u32) -> Duration {
    Duration::from_secs(1 << retry)
}

pub fn wait(cause: &str, pause: Duration, progress: &dyn Progress) -> Result<()> {
    let (pause, began) = (pause.min(LONGEST_PAUSE), Instant::now());
    progress.notice(&format!("{cause}; trying again in {} s.", pause.as_secs()));
    while began.elapsed() < pause {
        ensure!(!progress.interrupted(), "interrupted");
        std::thread::sleep(Duration::from_millis(50));
    }
    Ok(())
}

pub fn refusal(id: &str, response: &Response<Body>) -> String {
    let is_browser_login = environment::token().is_some_and(|token| token.starts_with(BROWSER_TOKEN_PREFIX));
    match (response.status().as_u16(), header(response, "x-error-code")) {
        (401, _) if is_browser_login => {
            format!(
                "the hub did not accept your login for {id}, so it has probably expired; run: hf auth login --force"
            )
        }
        (_, Some("GatedRepo")) => format!("{id} is gated; accept its terms on the hub, and set HF_TOKEN"),
        (_, Some("RevisionNotFound")) => format!("{id} has no such revision"),
        (403, _) => format!(
            "the hub refuses {id} (HTTP 403): it is gated or not served here; \
             accept its terms and set HF_TOKEN, or give a folder"
        ),
        (401 | 404, _) => format!(
            "{id} is unknown: it is not a folder, and was not found on the hub; check the name, \
             or set HF_TOKEN if it is private"
        ),
        (status, _) => format!(
            "the hub gave no usable answer for {id} (HTTP {status}); check HF_ENDPOINT, or try again later"
        ),
    }
}
