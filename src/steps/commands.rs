//! The commands that a recorded loop sent.

#[derive(Clone, Copy, Debug)]
pub struct SentCommand {
    /// The tick that sent it, as a row of the steps.
    pub row: usize,
    pub episode: u32,
    pub time_ms: f64,
    pub is_new_chunk: bool,
}

/// One joint, or any other number of a command.
#[derive(Clone, Debug)]
pub struct CommandDimension {
    /// Its key, or its index from 0.
    pub name: String,
    /// One for each command; NaN where it was not finite.
    pub values: Vec<f64>,
}

#[derive(Clone, Debug, Default)]
pub struct Commands {
    pub sent: Vec<SentCommand>,
    pub dimensions: Vec<CommandDimension>,
}
