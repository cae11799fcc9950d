//! The host's side of a model: text to ids, frames to patches, and raw outputs to actions.

mod images;
mod prompt;
mod readout;
pub mod resize;
mod scaling;
mod vocabulary;

pub use self::images::{Filter, ImageDesign, Padding, Preprocessor, Resize};
pub use self::prompt::{Limit, Prompt, Prompter, Template};
pub use self::readout::{ACTION_IDS_END, NumberGrammar, Readout};
pub use self::scaling::Scaling;
pub use self::vocabulary::Vocabulary;
