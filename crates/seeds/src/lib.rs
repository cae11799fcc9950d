//! Named random streams: each use of randomness has its own, so adding one moves no other.

use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;
use sha2::{Digest, Sha256};

/// The stream for `seed` and a path of names, such as a variant and a figure.
pub fn stream(seed: u64, names: &[&str]) -> ChaCha8Rng {
    let mut hash = Sha256::new_with_prefix(seed.to_le_bytes());
    for name in names {
        hash.update((name.len() as u64).to_le_bytes());
        hash.update(name);
    }
    ChaCha8Rng::from_seed(hash.finalize().into())
}
