//! Results for other tools.

mod comment;
mod junit;
mod latex;
mod parquet;
mod trace;

pub use self::comment::comment;
pub use self::junit::{comparison_junit, junit};
pub use self::latex::latex_tables;
pub use self::parquet::parquet;
pub use self::trace::trace;
