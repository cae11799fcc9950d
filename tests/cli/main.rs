//! The real binary, driven as a user would. One test binary, since each takes long to link.

mod calibration;
mod comparisons;
mod datasets;
mod figures;
mod hub;
mod models;
mod outputs;
mod pitfalls;
mod python;
mod runs;
mod servers;
mod support;
mod tables;
