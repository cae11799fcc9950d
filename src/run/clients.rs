//! The folder of a soak with several clients: their number, and a run folder for each.

use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::folder::write_atomically;
use crate::text;

pub const CLIENTS: &str = "clients.json";

#[derive(Serialize, Deserialize)]
struct Record {
    clients: u32,
}

/// Clients count from 1.
pub fn client_folder(soak: &Path, client: u32) -> PathBuf {
    soak.join(format!("client-{client}"))
}

/// The short run of one client, before the others came.
pub fn alone_folder(soak: &Path) -> PathBuf {
    soak.join("alone")
}

pub fn write_clients(soak: &Path, clients: u32) -> Result<()> {
    write_atomically(&soak.join(CLIENTS), &serde_json::to_vec(&Record { clients })?)
}

/// `None` if the folder is no such soak's.
pub fn read_clients(soak: &Path) -> Result<Option<u32>> {
    let path = soak.join(CLIENTS);
    path.is_file().then(|| Ok(text::read_json::<Record>(&path)?.clients)).transpose()
}
