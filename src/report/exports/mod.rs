//! Results for other tools.

mod junit;
mod parquet;
mod trace;

pub use self::junit::write_junit;
pub use self::parquet::write_parquet;
pub use self::trace::write_trace;
