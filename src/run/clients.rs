//! The folder of a soak with several clients: their number, and a run folder for each.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::atomic::write_atomically;
use super::folder::{CLIENTS, ClientCount};

/// Clients count from 1.
pub fn client_folder(soak: &Path, client: u32) -> PathBuf {
    soak.join(format!("client-{client}"))
}

/// The short run of one client, before the others came.
pub fn alone_folder(soak: &Path) -> PathBuf {
    soak.join("alone")
}

pub fn write_clients(soak: &Path, clients: u32) -> Result<()> {
    write_atomically(&soak.join(CLIENTS), &serde_json::to_vec(&ClientCount { clients })?)
}
