//! The real binary, driven as a user would. One test binary, since each takes long to link.

mod calibration;
mod comparisons;
mod datasets;
mod figures;
mod hub;
mod judge;
mod models;
#[cfg(target_os = "linux")]
mod nvidia;
mod outputs;
mod pitfalls;
mod properties;
mod python;
mod runs;
mod servers;
mod soaks;
mod support;
mod tables;
#[cfg(feature = "wgpu")]
mod wgpu;
