//! Where a model's files are: a folder, or a repository on the Hugging Face hub.

mod client;
mod download;
mod environment;
mod snapshot;

use std::io::Read;
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;

use self::snapshot::Snapshot;
use crate::Progress;

pub struct Repository<'a> {
    name: String,
    hub: Option<Snapshot>,
    progress: &'a dyn Progress,
}

impl<'a> Repository<'a> {
    /// A folder of this name wins over a hub id, which is `owner/name` with an optional `@revision`.
    pub fn open(name: &str, progress: &'a dyn Progress) -> Result<Self> {
        let hub = match Path::new(name) {
            folder if folder.is_dir() => None,
            file if file.exists() => {
                bail!("{name} is a file; give the folder that contains it and config.json")
            }
            _ if Self::is_hub_id(name) => Some(Snapshot::open(name, progress)?),
            _ => bail!(
                "there is no folder {name}, and that is not a hub id of the form owner/name; check the path"
            ),
        };
        Ok(Self { name: name.to_owned(), hub, progress })
    }

    pub fn is_hub_id(name: &str) -> bool {
        let is_name = |part: &str| {
            part.starts_with(|c: char| c.is_ascii_alphanumeric())
                && part.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
        };
        let (id, revision) = snapshot::id_and_revision(name);
        is_name(revision) && id.split_once('/').is_some_and(|(owner, model)| is_name(owner) && is_name(model))
    }

    /// A file of a repository that this one's config names: one of its subfolders, another folder, or a hub id.
    pub fn related_file(&self, repository_name: &str, file: &str) -> Result<PathBuf> {
        let subfolder = Path::new(&self.name).join(repository_name);
        if self.hub.is_none() && subfolder.is_dir() {
            return Self::open(&subfolder.to_string_lossy(), self.progress)?.file(file);
        }
        if self.hub.is_some()
            && !Self::is_hub_id(repository_name)
            && stays_inside(repository_name)
            && let Some(path) = self.optional_file(&format!("{repository_name}/{file}"))?
        {
            return Ok(path);
        }
        Self::open(repository_name, self.progress)?.file(file)
    }

    /// Whether [`Self::related_file`] would look in a folder, and not on the hub.
    pub fn is_related_on_disk(&self, repository_name: &str) -> bool {
        Path::new(&self.name).join(repository_name).is_dir() || Path::new(repository_name).is_dir()
    }

    pub fn revision(&self) -> Option<&str> {
        self.hub.as_ref().map(Snapshot::commit)
    }

    /// `None` for a hub repository that cannot be listed.
    pub fn file_names(&self) -> Result<Option<Vec<String>>> {
        match &self.hub {
            Some(hub) => Ok(hub.list(self.progress)),
            None => self.names_on_disk().map(Some),
        }
    }

    pub fn names_on_disk(&self) -> Result<Vec<String>> {
        let folder = self.hub.as_ref().map_or_else(|| PathBuf::from(&self.name), Snapshot::folder);
        let entries =
            std::fs::read_dir(&folder).with_context(|| format!("cannot list {}", folder.display()))?;
        Ok(entries.flatten().filter_map(|entry| entry.file_name().into_string().ok()).collect())
    }

    pub fn optional_file(&self, name: &str) -> Result<Option<PathBuf>> {
        ensure!(stays_inside(name), "{} names the file {name:?}, which lies outside it", self.name);
        let path = match &self.hub {
            Some(hub) => hub.fetch(name, self.progress)?,
            None => Some(Path::new(&self.name).join(name)).filter(|path| path.exists()),
        };
        path.as_deref().map(refuse_lfs_pointer).transpose()?;
        Ok(path)
    }

    pub fn file(&self, name: &str) -> Result<PathBuf> {
        self.optional_file(name)?.with_context(|| match self.hub.as_ref().and_then(Snapshot::why_offline) {
            Some(cause) => format!("{name} of {} is not in the cache, and {cause}", self.name),
            None => {
                format!("{} has no {name}; give a complete checkpoint in its published layout", self.name)
            }
        })
    }

    pub fn json(&self, name: &str) -> Result<Value> {
        vlaprof_text::read_json(&self.file(name)?)
    }

    pub fn optional_json(&self, name: &str) -> Result<Option<Value>> {
        self.optional_file(name)?.map(|path| vlaprof_text::read_json(&path)).transpose()
    }
}

fn stays_inside(name: &str) -> bool {
    Path::new(name).components().all(|part| matches!(part, Component::Normal(_)))
}

pub fn refuse_lfs_pointer(path: &Path) -> Result<()> {
    let mut start = Vec::new();
    std::fs::File::open(path)
        .and_then(|file| file.take(64).read_to_end(&mut start))
        .with_context(|| format!("cannot read {}", path.display()))?;
    ensure!(
        !start.starts_with(b"version https://git-lfs"),
        "{} is a Git LFS pointer, not the file itself; run `git lfs pull` in its folder",
        path.display()
    );
    Ok(())
}
