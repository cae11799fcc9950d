//! Downloads from the Hugging Face hub into the cache that its Python client uses.
//!
//! The `hf-hub` crate either ignores the system's certificates, which company proxies need, or brings an
//! async runtime and a storage client that would double the build. Two requests for each file are all that is
//! used here.

use std::io::{Read, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use sha2::{Digest, Sha256};
use ureq::http::Response;
use ureq::{Agent, Body, RequestBuilder};

use crate::net;
use crate::schema::{Progress, ProgressUnit};
use crate::user_cache::user_cache;

pub struct HubRepository {
    id: String,
    commit: String,
    cache: PathBuf,
    /// `None` when working from the cache alone.
    client: Option<Client>,
}

struct Client {
    agent: Agent,
    endpoint: String,
    token: Option<String>,
}

pub fn id_and_revision(name: &str) -> (&str, &str) {
    name.split_once('@').unwrap_or((name, "main"))
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

fn hub_home() -> PathBuf {
    variable("HF_HOME").map_or_else(|| user_cache().join("huggingface"), PathBuf::from)
}

fn header<'a>(response: &'a Response<Body>, name: &str) -> Option<&'a str> {
    response.headers().get(name)?.to_str().ok()
}

/// A header that is about to name a file.
fn hash_header(response: &Response<Body>, name: &str) -> Option<String> {
    let hash = header(response, name)?.trim_start_matches("W/").trim_matches('"');
    (!hash.is_empty() && hash.chars().all(|c| c.is_ascii_alphanumeric() || c == '-')).then(|| hash.to_owned())
}

impl Client {
    fn new() -> Self {
        let patience = Some(Duration::from_secs(60));
        let config = net::http_config()
            .timeout_connect(Some(Duration::from_secs(10)))
            .timeout_recv_response(patience)
            .timeout_per_read(patience);
        let stored_token = || Some(std::fs::read_to_string(hub_home().join("token")).ok()?.trim().to_owned());
        Self {
            agent: config.build().new_agent(),
            endpoint: variable("HF_ENDPOINT")
                .unwrap_or_else(|| "https://huggingface.co".into())
                .trim_end_matches('/')
                .into(),
            token: variable("HF_TOKEN").or_else(stored_token),
        }
    }

    fn authorised<T>(&self, request: RequestBuilder<T>) -> RequestBuilder<T> {
        self.token
            .iter()
            .fold(request, |request, token| request.header("Authorization", format!("Bearer {token}")))
    }

    /// Follows redirects within the hub only: the answer that points to a file server has the hashes.
    fn head(&self, path: &str) -> Result<Response<Body>, ureq::Error> {
        let ask = |path: &str| {
            self.authorised(self.agent.head(format!("{}{path}", self.endpoint)))
                .config()
                .max_redirects(0)
                .build()
                .call()
        };
        let mut response = ask(path)?;
        for _ in 0..4 {
            match header(&response, "location").filter(|location| location.starts_with('/')) {
                Some(location) => response = ask(location)?,
                None => break,
            }
        }
        Ok(response)
    }
}

impl HubRepository {
    /// Settles on one commit, so that all files belong together.
    pub fn open(name: &str) -> Result<Self> {
        let (id, revision) = id_and_revision(name);
        let root = variable("HF_HUB_CACHE").map_or_else(|| hub_home().join("hub"), PathBuf::from);
        let cache = root.join(format!("models--{}", id.replace('/', "--")));
        let reference = cache.join("refs").join(revision);
        let from_cache = |cause: String| {
            let pinned = || cache.join("snapshots").join(revision).is_dir().then(|| revision.to_owned());
            let commit = std::fs::read_to_string(&reference).ok().or_else(pinned);
            let commit = commit.with_context(|| {
                format!("{id} is not in the cache, and {cause}; or give a checkpoint folder")
            })?;
            Ok(Self { id: id.into(), commit: commit.trim().into(), cache: cache.clone(), client: None })
        };
        if variable("HF_HUB_OFFLINE")
            .is_some_and(|value| ["1", "true", "yes", "on"].contains(&&*value.to_lowercase()))
        {
            return from_cache("HF_HUB_OFFLINE is set; unset it".into());
        }
        let client = Client::new();
        let response = match client.head(&format!("/{id}/resolve/{revision}/config.json")) {
            Ok(response) if response.status().as_u16() < 429 => response,
            Ok(response) => {
                return from_cache(format!("the hub answered {}; try again later", response.status()));
            }
            Err(error) => {
                return from_cache(format!("the hub cannot be reached ({error}); check the network"));
            }
        };
        let commit = hash_header(&response, "x-repo-commit")
            .filter(|_| !matches!(response.status().as_u16(), 401 | 403));
        let commit = commit.with_context(|| refusal(id, &response))?;
        if commit != revision {
            std::fs::create_dir_all(cache.join("refs"))
                .and_then(|()| std::fs::write(&reference, &commit))
                .with_context(|| unwritable(&cache))?;
        }
        Ok(Self { id: id.into(), commit, cache, client: Some(client) })
    }

    pub fn commit(&self) -> &str {
        &self.commit
    }

    /// The file's place in the cache; `None` if the repository has no such file.
    pub fn fetch(&self, name: &str, progress: &dyn Progress) -> Result<Option<PathBuf>> {
        let link = self.cache.join("snapshots").join(&self.commit).join(name);
        let Some(client) = self.client.as_ref().filter(|_| !link.exists()) else {
            return Ok(link.exists().then_some(link));
        };
        let path = format!("/{}/resolve/{}/{name}", self.id, self.commit);
        let cannot_download = || format!("cannot download {name} of {}", self.id);
        let response = client.head(&path).with_context(cannot_download)?;
        match response.status().as_u16() {
            404 => return Ok(None),
            400.. => bail!(refusal(&self.id, &response)),
            _ => {}
        }
        let hash = hash_header(&response, "x-linked-etag").or_else(|| hash_header(&response, "etag"));
        let blob =
            self.cache.join("blobs").join(hash.with_context(|| format!("the hub gave no hash for {name}"))?);
        for file in [&blob, &link] {
            file.parent()
                .map(std::fs::create_dir_all)
                .transpose()
                .with_context(|| unwritable(&self.cache))?;
        }
        if !blob.exists() {
            let response = client
                .authorised(client.agent.get(format!("{}{path}", client.endpoint)))
                .call()
                .with_context(cannot_download)?;
            ensure!(response.status().is_success(), refusal(&self.id, &response));
            download(response, &blob, name, progress)
                .inspect_err(|_| progress.finish())
                .with_context(cannot_download)?;
        }
        link_to_blob(&link, &blob, name).with_context(|| unwritable(&self.cache))?;
        Ok(Some(link))
    }
}

fn refusal(id: &str, response: &Response<Body>) -> String {
    match (response.status().as_u16(), header(response, "x-error-code")) {
        (_, Some("GatedRepo")) => format!("{id} is gated; accept its terms on the hub, and set HF_TOKEN"),
        (_, Some("RevisionNotFound")) => format!("{id} has no such revision"),
        (403, _) => format!(
            "the hub refuses {id} (HTTP 403): it is gated or not served here; \
             accept its terms and set HF_TOKEN, or give a folder"
        ),
        (401 | 404, _) => format!(
            "{id} is unknown: it is no folder, and was not found on the hub; check the name, \
             or set HF_TOKEN if it is private"
        ),
        (status, _) => format!(
            "the hub gave no usable answer for {id} (HTTP {status}); check HF_ENDPOINT, or try again later"
        ),
    }
}

fn unwritable(cache: &Path) -> String {
    format!("cannot write to the model cache {}; free some space, or set HF_HOME", cache.display())
}

/// The blob appears only once it is whole, and its name is checked where that is its SHA-256.
fn download(response: Response<Body>, blob: &Path, name: &str, progress: &dyn Progress) -> Result<()> {
    let folder = blob.parent().context("the cache has no folder")?;
    let mut file = tempfile::Builder::new()
        .suffix(".incomplete")
        .tempfile_in(folder)
        .with_context(|| unwritable(folder))?;
    progress.begin(
        &format!("Downloading {name}"),
        response.body().content_length().unwrap_or(0),
        ProgressUnit::Bytes,
    );
    let (mut reader, mut buffer, mut hash) =
        (response.into_body().into_reader(), vec![0; 1 << 16], Sha256::new());
    while let count @ 1.. = reader.read(&mut buffer).context("the connection broke; try again")? {
        ensure!(!progress.interrupted(), "interrupted");
        hash.update(&buffer[..count]);
        file.write_all(&buffer[..count]).with_context(|| unwritable(folder))?;
        progress.advance(count as u64);
    }
    progress.finish();
    let expected = blob.file_name().unwrap_or_default().to_string_lossy();
    ensure!(
        expected.len() != 64 || expected == format!("{:x}", hash.finalize()),
        "it arrived damaged; try again"
    );
    file.persist(blob)?;
    Ok(())
}

fn link_to_blob(link: &Path, blob: &Path, name: &str) -> std::io::Result<()> {
    let relative = Path::new(&"../".repeat(2 + name.matches('/').count()))
        .join("blobs")
        .join(blob.file_name().unwrap_or_default());
    let linked = std::cfg_select! {
        unix => { std::os::unix::fs::symlink(relative, link) }
        _ => { std::fs::hard_link(link.with_file_name("").join(relative), link) }
    };
    // Another download may have finished first, or the link may have outlived its blob.
    linked.or_else(|error| if link.exists() { Ok(()) } else { Err(error) })
}
