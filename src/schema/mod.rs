//! The plain types that cross modules.

mod axis;
mod column;
mod comparison;
mod control_loop;
mod inventory;
mod lengths;
mod limit;
mod manifest;
mod observation;
mod progress;
mod robot;
mod row;
mod server;
mod settings;
mod soak;
mod span;
mod summary;
mod warning;

pub use axis::*;
pub use column::*;
pub use comparison::*;
pub use control_loop::*;
pub use inventory::*;
pub use lengths::*;
pub use limit::*;
pub use manifest::*;
pub use observation::*;
pub use progress::*;
pub use robot::*;
pub use row::*;
pub use server::*;
pub use settings::*;
pub use soak::*;
pub use span::*;
pub use summary::*;
pub use warning::*;
