//! One commit of a hub repository, in the cache that the hub's Python client uses.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use serde_json::Value;

use super::client::{Client, MOST_RETRIES, hash_header, refusal};
use super::download::{Download, unwritable};
use super::environment;
use crate::Progress;

pub struct Snapshot {
    id: String,
    commit: String,
    cache: PathBuf,
    /// Or why the cache alone has to do.
    client: Result<Client, String>,
}

pub fn id_and_revision(name: &str) -> (&str, &str) {
    name.split_once('@').unwrap_or((name, "main"))
}

impl Snapshot {
    /// Settles on one commit, so that all files belong together.
    pub fn open(name: &str, progress: &dyn Progress) -> Result<Self> {
        let (id, revision) = id_and_revision(name);
        let cache = environment::cache_folder().join(format!("models--{}", id.replace('/', "--")));
        let reference = cache.join("refs").join(revision);
        let cached_commit = std::fs::read_to_string(&reference).ok().map(|commit| commit.trim().to_owned());
        // A hub that is busy is waited for only if the cache will not do.
        let is_patient = cached_commit.is_none() || has_unfinished_download(&cache);
        let (commit, client) = match connect(id, revision, is_patient, progress) {
            Ok((commit, client)) => {
                if commit != revision && cached_commit.as_ref() != Some(&commit) {
                    // A read-only cache may still hold all that is needed. If not, the download says so.
                    let _ = std::fs::create_dir_all(cache.join("refs"))
                        .and_then(|()| std::fs::write(&reference, &commit));
                }
                (commit, Ok(client))
            }
            Err(cause) => {
                let pinned = || cache.join("snapshots").join(revision).is_dir().then(|| revision.to_owned());
                let commit = cached_commit.or_else(pinned).with_context(|| {
                    format!("{id} is not in the cache, and {cause}; or give a checkpoint folder")
                })?;
                (commit, Err(cause))
            }
        };
        Ok(Self { id: id.into(), commit, cache, client })
    }

    pub fn commit(&self) -> &str {
        &self.commit
    }

    pub fn folder(&self) -> PathBuf {
        self.cache.join("snapshots").join(&self.commit)
    }

    pub fn why_offline(&self) -> Option<&str> {
        self.client.as_ref().err().map(String::as_str)
    }

    /// Beside the snapshots, since a commit's files never change and the hub may be away the next time.
    fn listing_file(&self) -> PathBuf {
        self.cache.join("listings").join(&self.commit)
    }

    /// The names of all its files, cached or not; `None` if the hub does not give them, and never has.
    pub fn list(&self, progress: &dyn Progress) -> Option<Vec<String>> {
        let file = self.listing_file();
        if let Ok(names) = vlaprof_text::read_json(&file) {
            return Some(names);
        }
        let path = format!("/api/models/{}/revision/{}", self.id, self.commit);
        let response = self.client.as_ref().ok()?.get(&path, 0, progress).ok()?;
        let description: Value = serde_json::from_slice(&response.into_body().read_to_vec().ok()?).ok()?;
        let files = description["siblings"].as_array()?;
        let names: Vec<String> =
            files.iter().filter_map(|file| file["rfilename"].as_str()).map(str::to_owned).collect();
        // The cache may be read-only.
        let _ = std::fs::create_dir_all(file.with_file_name(""))
            .and_then(|()| std::fs::write(&file, Value::from(&names[..]).to_string()));
        Some(names)
    }

    /// The file's place in the cache; `None` if the repository has no such file.
    pub fn fetch(&self, name: &str, progress: &dyn Progress) -> Result<Option<PathBuf>> {
        let link = self.folder().join(name);
        let Some(client) = self.client.as_ref().ok().filter(|_| !link.exists()) else {
            return Ok(link.exists().then_some(link));
        };
        let url_path = &format!("/{}/resolve/{}/{name}", self.id, self.commit);
        let cannot_download = || format!("cannot download {name} of {}", self.id);
        let response = client.head(url_path, MOST_RETRIES, progress).with_context(cannot_download)?;
        match response.status().as_u16() {
            404 => return Ok(None),
            400.. => bail!(refusal(&self.id, &response)),
            _ => {}
        }
        let hash = hash_header(&response, "x-linked-etag").or_else(|| hash_header(&response, "etag"));
        let blob =
            self.cache.join("blobs").join(hash.with_context(|| format!("the hub gave no hash for {name}"))?);
        for folder in [&blob, &link].into_iter().filter_map(|file| file.parent()) {
            std::fs::create_dir_all(folder).with_context(|| unwritable(&self.cache))?;
        }
        if !blob.exists() {
            let download =
                Download { client, repository_id: &self.id, url_path, name, blob: &blob, progress };
            download.run().with_context(cannot_download)?;
        }
        link_to_blob(&link, &blob, name).with_context(|| unwritable(&self.cache))?;
        Ok(Some(link))
    }
}

fn has_unfinished_download(cache: &Path) -> bool {
    let mut blobs = std::fs::read_dir(cache.join("blobs")).into_iter().flatten().flatten();
    blobs.any(|blob| blob.path().extension().is_some_and(|extension| extension == "incomplete"))
}

/// The revision's commit, or why the hub does not give it.
fn connect(
    id: &str,
    revision: &str,
    is_patient: bool,
    progress: &dyn Progress,
) -> Result<(String, Client), String> {
    if let Some(name) = environment::offline_variable() {
        return Err(format!("{name} is set; unset it"));
    }
    let client = Client::new();
    let response = client
        .head(
            &format!("/{id}/resolve/{revision}/config.json"),
            if is_patient { MOST_RETRIES } else { 0 },
            progress,
        )
        .map_err(|error| format!("the hub cannot be reached ({error}); check the network"))?;
    // A repository without that file, such as a tokenizer's, still names its commit.
    let commit = hash_header(&response, "x-repo-commit")
        .filter(|_| !matches!(response.status().as_u16(), 401 | 403 | 429..));
    Ok((commit.ok_or_else(|| refusal(id, &response))?, client))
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
