// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Debug files from the servers in `DEBUGINFOD_URLS`.
//!
//! elfutils' client is loaded if it is needed. It comes with gdb and perf, shares their cache and
//! settings, and brings TLS. It looks in the cache, and then asks all servers at once. If none
//! has the file, it waits for the last to time out, and does not say which one that was. So after
//! a failure each server is tried alone, and those that are down are taken out of the variable.

#![allow(unsafe_code)]

use std::ffi::{c_char, c_int, c_void, CStr};
use std::fs::File;
use std::hash::{BuildHasher, RandomState};
use std::io;
use std::os::fd::FromRawFd;
use std::sync::{mpsc, LazyLock, Mutex};
use std::time::{Duration, Instant};

use crate::text::printable;

const LIBRARY: &CStr = c"libdebuginfod.so.1";
const VARIABLE: &str = "DEBUGINFOD_URLS";
/// How long a server that is tried alone may take to say that it lacks a file.
const TRIAL_TIME: Duration = Duration::from_secs(5);
/// How long a server that is down is left alone.
const REST_TIME: Duration = Duration::from_secs(600);

type Begin = unsafe extern "C" fn() -> *mut c_void;
type Find = unsafe extern "C" fn(*mut c_void, *const u8, c_int, *mut *mut c_char) -> c_int;
type End = unsafe extern "C" fn(*mut c_void);

#[derive(Clone, Copy)]
struct Library {
    begin: Begin,
    find: Find,
    end: End,
}

struct Servers {
    library: Option<Library>,
    /// As the user gave them: URLs, and `ima:` policies for those that follow.
    words: Vec<String>,
    down: Vec<String>,
    last_trial: Instant,
}

/// The debug file with this build ID, if the cache or a server has it.
pub(super) fn fetch(build_id: &[u8]) -> Result<Option<File>, String> {
    static SERVERS: LazyLock<Mutex<Servers>> = LazyLock::new(|| Mutex::new(Servers::new()));
    // The library would take a length of 0 to mean a string.
    if !(1..64).contains(&build_id.len()) {
        return Ok(None);
    }
    crate::lock(&SERVERS).fetch(build_id)
}

impl Servers {
    fn new() -> Self {
        let listed = std::env::var(VARIABLE).unwrap_or_default();
        let words: Vec<_> = listed.split_whitespace().map(str::to_owned).collect();
        let library = if words.is_empty() { None } else { Library::load() };
        Self { library, words, down: Vec::new(), last_trial: Instant::now() }
    }

    fn fetch(&mut self, build_id: &[u8]) -> Result<Option<File>, String> {
        if self.words.is_empty() {
            return Ok(None);
        }
        let Some(library) = self.library else {
            self.words.clear();
            return Err("DEBUGINFOD_URLS is set, but libdebuginfod.so.1 is missing; install libdebuginfod1 or elfutils-debuginfod-client".to_owned());
        };
        if !self.down.is_empty() && self.last_trial.elapsed() > REST_TIME {
            let resting = std::mem::take(&mut self.down);
            self.try_each(library, resting);
        }
        let error = match library.ask(build_id) {
            Ok(file) => return Ok(file),
            Err(error) => error,
        };
        let is_asked = |word: &&String| !word.starts_with("ima:") && !self.down.contains(word);
        let asked: Vec<_> = self.words.iter().filter(is_asked).cloned().collect();
        if asked.is_empty() {
            return Ok(None);
        }
        let known = self.down.len();
        self.try_each(library, asked);
        // What comes before an `@` is a password.
        let shown = |url: &String| printable(url.rsplit('@').next().unwrap_or(url).as_bytes());
        let culprits: String = self.down[known..].iter().map(|url| shown(url) + ": ").collect();
        Err(format!("debuginfod: {culprits}{error}; check or unset DEBUGINFOD_URLS"))
    }

    /// Notes which of `urls` are down, and leaves the library to ask the others.
    fn try_each(&mut self, library: Library, urls: Vec<String>) {
        for url in urls {
            set_variable(&url);
            // A server is asked only for what the cache has never heard of.
            let unknown_id = RandomState::new().hash_one(&url).to_ne_bytes();
            let (sender, answer) = mpsc::channel();
            let trial = move || sender.send(library.ask(&unknown_id).is_ok());
            let _ = std::thread::Builder::new().spawn(trial);
            if answer.recv_timeout(TRIAL_TIME) != Ok(true) {
                self.down.push(url);
            }
        }
        self.last_trial = Instant::now();
        let up = self.words.iter().filter(|word| !self.down.contains(word));
        // With an empty variable, the library would not even look in its cache.
        set_variable(&up.fold(" ".to_owned(), |list, word| list + word + " "));
    }
}

/// The library has no other way to be told. The variable exists, so the C library only swaps one
/// pointer and frees nothing, which does no harm to a thread that reads the environment.
fn set_variable(urls: &str) {
    std::env::set_var(VARIABLE, urls);
}

impl Library {
    fn load() -> Option<Self> {
        // SAFETY: The name is a C string. The library is never unloaded.
        let library = unsafe { libc::dlopen(LIBRARY.as_ptr(), libc::RTLD_NOW) };
        if library.is_null() {
            return None;
        }
        let [begin, find, end] =
            [c"debuginfod_begin", c"debuginfod_find_debuginfo", c"debuginfod_end"]
                // SAFETY: The handle is that of a loaded library, and the name is a C string.
                .map(|name| unsafe { libc::dlsym(library, name.as_ptr()) });
        // SAFETY: The types are those of <elfutils/debuginfod.h>, and a null pointer becomes `None`.
        unsafe {
            Some(Self {
                begin: std::mem::transmute::<*mut c_void, Option<Begin>>(begin)?,
                find: std::mem::transmute::<*mut c_void, Option<Find>>(find)?,
                end: std::mem::transmute::<*mut c_void, Option<End>>(end)?,
            })
        }
    }

    fn ask(self, build_id: &[u8]) -> io::Result<Option<File>> {
        // SAFETY: The client lives from `begin` to `end`, the length is that of the ID, and the last
        // argument may be null.
        let result = unsafe {
            let client = (self.begin)();
            if client.is_null() {
                return Err(io::ErrorKind::OutOfMemory.into());
            }
            let result = (self.find)(
                client,
                build_id.as_ptr(),
                build_id.len() as c_int,
                std::ptr::null_mut(),
            );
            (self.end)(client);
            result
        };
        match result.saturating_neg() {
            // SAFETY: The descriptor is open, and the library leaves it to its caller.
            ..=0 => Ok(Some(unsafe { File::from_raw_fd(result) })),
            // The second is for a file above DEBUGINFOD_MAXSIZE.
            libc::ENOENT | libc::EFBIG => Ok(None),
            errno => Err(io::Error::from_raw_os_error(errno)),
        }
    }
}
