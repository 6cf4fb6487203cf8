// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Debug files from the servers in `DEBUGINFOD_URLS`.
//!
//! elfutils' client is loaded if it is needed. It comes with gdb and perf, shares their cache and
//! settings, and brings TLS. It looks in the cache, and then asks all servers at once. If none
//! has the file, it waits for the last to time out, and does not say which one that was. So after
//! a failure each server is tried alone, and those that are down are taken out of the variable.

#![allow(unsafe_code)]

use std::ffi::{c_char, c_int, c_void};
use std::fs::File;
use std::hash::{BuildHasher, RandomState};
use std::io;
use std::mem::ManuallyDrop;
use std::os::fd::FromRawFd;
use std::sync::{mpsc, LazyLock, Mutex};
use std::time::{Duration, Instant};

use libloading::os::unix::{Library, RTLD_NOW};

use crate::text::printable;

const VARIABLE: &str = "DEBUGINFOD_URLS";
/// How long a server that is tried alone may take to say that it lacks a file.
const TRIAL_TIMEOUT: Duration = Duration::from_secs(5);
/// How long a server that is down is left alone.
const RETRY_INTERVAL: Duration = Duration::from_secs(600);

/// The functions of <elfutils/debuginfod.h>.
#[derive(Clone, Copy)]
struct Client {
    begin: unsafe extern "C" fn() -> *mut c_void,
    find: unsafe extern "C" fn(*mut c_void, *const u8, c_int, *mut *mut c_char) -> c_int,
    end: unsafe extern "C" fn(*mut c_void),
}

struct Servers {
    library: Option<Client>,
    /// The words of the variable: URLs, and `ima:` policies for those that follow.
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
        let library = if words.is_empty() { None } else { Client::load() };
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
        if !self.down.is_empty() && self.last_trial.elapsed() > RETRY_INTERVAL {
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
        let failed: String = self.down[known..].iter().map(|url| shown(url) + ": ").collect();
        Err(format!("debuginfod: {failed}{error}; check or unset DEBUGINFOD_URLS"))
    }

    /// Notes which of `urls` are down, and leaves the library to ask the others.
    fn try_each(&mut self, library: Client, urls: Vec<String>) {
        for url in urls {
            set_variable(&url);
            // A server is asked only for what the cache has never heard of.
            let unknown_id = RandomState::new().hash_one(&url).to_ne_bytes();
            let (sender, answer) = mpsc::channel();
            let trial = move || sender.send(library.ask(&unknown_id).is_ok());
            let _ = std::thread::Builder::new().spawn(trial);
            if answer.recv_timeout(TRIAL_TIMEOUT) != Ok(true) {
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

impl Client {
    fn load() -> Option<Self> {
        // SAFETY: The library's initialisers ask nothing of their caller, and the types are those
        // of its header. It is never unloaded, so its functions stay valid.
        unsafe {
            let library =
                ManuallyDrop::new(Library::open(Some("libdebuginfod.so.1"), RTLD_NOW).ok()?);
            Some(Self {
                begin: *library.get(b"debuginfod_begin").ok()?,
                find: *library.get(b"debuginfod_find_debuginfo").ok()?,
                end: *library.get(b"debuginfod_end").ok()?,
            })
        }
    }

    fn ask(self, build_id: &[u8]) -> io::Result<Option<File>> {
        let (id, length) = (build_id.as_ptr(), build_id.len() as c_int);
        // SAFETY: The client lives from `begin` to `end`, the length is that of the ID, and the last
        // argument may be null.
        let result = unsafe {
            let client = (self.begin)();
            if client.is_null() {
                return Err(io::ErrorKind::OutOfMemory.into());
            }
            let result = (self.find)(client, id, length, std::ptr::null_mut());
            (self.end)(client);
            result
        };
        match result.saturating_neg() {
            // SAFETY: The descriptor is open, and the library leaves it to its caller.
            ..=0 => Ok(Some(unsafe { File::from_raw_fd(result) })),
            // EFBIG is for a file above DEBUGINFOD_MAXSIZE.
            libc::ENOENT | libc::EFBIG => Ok(None),
            errno => Err(io::Error::from_raw_os_error(errno)),
        }
    }
}
