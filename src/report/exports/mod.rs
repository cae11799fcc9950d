//! Results for other tools.

mod ci_files;
mod comment;
mod junit;
mod latex;
mod parquet;
mod trace;

pub use self::ci_files::{CiFiles, case_of_a_gate};
pub use self::latex::latex_tables;
pub use self::parquet::parquet;
pub use self::trace::trace;
