//! The look at the command's words, its scripts and the kubeconfig.

use std::path::{Path, PathBuf};

use super::{Hints, Reader};
use crate::state::mentions;

const MOST_SCRIPTS: usize = 100;

impl Reader<'_> {
    /// Reads the command's words, the files that they name, and the kubeconfig.
    pub(super) fn at_command(&self, hints: &Hints) {
        self.note_text(&hints.words.join(" "));
        let named = hints
            .words
            .iter()
            .flat_map(|word| word.split_whitespace())
            .take(MOST_SCRIPTS)
            .map(PathBuf::from);
        for file in named.chain(hints.kubeconfigs.iter().cloned()) {
            self.note_text(&self.text(&file).unwrap_or_default());
        }
    }

    /// Reads the scripts in and just below the folder, any of which the command may load.
    pub(super) fn at_scripts(&self, folder: &Path) {
        let below = std::iter::once(folder.to_owned())
            .chain(self.list(folder).1)
            .take(MOST_SCRIPTS);
        let files = below.flat_map(|folder| self.list(&folder).0);
        for file in files
            .filter(|file| mentions::is_script(file))
            .take(MOST_SCRIPTS)
        {
            self.note_text(&self.text(&file).unwrap_or_default());
        }
    }

    pub(super) fn note_text(&self, text: &str) {
        let mentioned = mentions::in_text(text);
        self.found.lock().mentions.extend(mentioned);
    }
}
