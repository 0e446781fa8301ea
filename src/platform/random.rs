//! The operating system's randomness.

use rand::TryRng;
use rand::rngs::SysRng;

/// A source of random hex text. Code that needs one is handed one, so a test can fix it.
pub type Random = fn(bytes: usize) -> String;

/// `bytes` random bytes, as lower-case hex.
pub fn hex(bytes: usize) -> String {
    let mut buffer = vec![0; bytes];
    SysRng.try_fill_bytes(&mut buffer).expect("every supported system has a source of randomness");
    hex::encode(buffer)
}
