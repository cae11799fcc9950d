//! Keeps the candidates' times between runs, so that every run on a card uses the same kernels.

use std::path::PathBuf;

use sha2::{Digest, Sha256};

use crate::device::Hardware;
use crate::host::cache::{binary_stamp, user_cache};
use crate::kernels::check::Case;
use crate::{KernelTime, Precision};

pub struct Cache {
    /// It is that of one card, driver, compiler, binary and precision.
    folder: Option<PathBuf>,
}

impl Cache {
    pub fn new(hardware: &Hardware, precision: Precision) -> Self {
        let folder = binary_stamp().map(|binary| {
            let Hardware { gpu, multiprocessors, driver, compiler, .. } = hardware;
            let hash = format!(
                "{:x}",
                Sha256::digest(format!("{gpu:?} {multiprocessors:?} {driver:?} {compiler:?} {binary}"))
            );
            user_cache().join("vlaprof/kernel-choices").join(&hash[..16]).join(precision.as_ref())
        });
        Self { folder }
    }

    fn file_name(case: &Case) -> String {
        format!("{} {}.json", case.kernel(), case.sizes().replace('/', " over "))
    }

    /// A file that is missing or damaged only means that the candidates are timed again.
    pub fn read(&self, case: &Case) -> Option<Vec<KernelTime>> {
        let bytes = std::fs::read(self.folder.as_ref()?.join(Self::file_name(case))).ok()?;
        serde_json::from_slice(&bytes).ok()
    }

    /// Without a folder that can be written, every run times them afresh.
    pub fn write(&self, case: &Case, times: &[KernelTime]) {
        let (Some(folder), Ok(text)) = (&self.folder, serde_json::to_string_pretty(times)) else { return };
        let _ = std::fs::create_dir_all(folder)
            .and_then(|()| std::fs::write(folder.join(Self::file_name(case)), text));
    }
}
