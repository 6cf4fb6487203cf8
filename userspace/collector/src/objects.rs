// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The files that frames refer to, each opened when it is first needed.

use std::collections::HashMap;
use std::fmt::Display;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use runwind_client::Session;
use runwind_elf::Elf;
use runwind_profile::text;

use crate::opening::Opener;

/// A file or the vDSO.
#[derive(Default)]
pub struct Object {
    /// Its path, as the process that mapped it would spell it.
    pub path: Vec<u8>,
    /// Its content, if that can be read and is ELF.
    pub elf: Option<Arc<Elf>>,
}

/// The objects of a session.
pub struct Objects {
    opener: Opener,
    /// The lock is not held while a file is opened, as its file system may hang.
    opened: Mutex<HashMap<u32, Arc<OnceLock<Arc<Object>>>>>,
    warnings: Mutex<Vec<String>>,
}

impl Objects {
    pub(crate) fn new(session: Arc<Session>) -> Self {
        Self { opener: Opener::new(session), opened: Mutex::default(), warnings: Mutex::default() }
    }

    /// The object with this number, which is not 0.
    pub fn get(&self, id: u32) -> Arc<Object> {
        let mut opened = self.opened.lock().unwrap_or_else(PoisonError::into_inner);
        let cell = opened.entry(id).or_default().clone();
        drop(opened);
        cell.get_or_init(|| Arc::new(self.open(id))).clone()
    }

    fn open(&self, id: u32) -> Object {
        let (path, elf) = self.opener.open(id);
        let label = path.clone().unwrap_or_else(|| format!("object {id}").into());
        let elf = elf.map_err(|problem| self.warn(&label, problem)).ok().map(Arc::new);
        Object { path: path.unwrap_or_default(), elf }
    }

    pub(crate) fn warn(&self, path: &[u8], problem: impl Display) {
        let warning = format!("{}: {problem}", text::printable(path));
        self.warnings.lock().unwrap_or_else(PoisonError::into_inner).push(warning);
    }

    pub(crate) fn warnings(&self) -> Vec<String> {
        self.warnings.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }
}
