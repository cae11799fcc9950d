//! What the engine needs of the machine that it runs on.

pub(crate) mod cache;
pub mod http;
pub mod memory;
pub mod python;
pub mod slurm;
