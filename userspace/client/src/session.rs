// SPDX-License-Identifier: GPL-2.0 OR MIT

//! One open of the device, and its ioctls.

use std::ffi::OsString;
use std::fs::File;
use std::io::ErrorKind;
use std::ops::Range;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd};
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;
use std::time::Duration;

use nix::errno::Errno;
use nix::libc;

use crate::device::Module;
use crate::error::ATTACHING;
use crate::{probe, uapi, DescribedRange, Device, Error, Limit, Rate, Result};
use crate::{Place, PmuEvent, ProbeOptions};

pub use uapi::rust_unwind_answered_frame as AnsweredFrame;
pub use uapi::rust_unwind_segment as Segment;
pub use uapi::rust_unwind_step as Step;

const DEVICE: &str = "/dev/rust_unwind";
const PATH_MAX: usize = 4096;
const VDSO_MAX: usize = 64 << 10;
const FIRST_READ_SIZE: usize = 256 << 10;
const RETIRED_AT_ONCE: usize = 1024;

/// An argument with its size filled in, and zeros in the fields that are not named.
macro_rules! argument {
    ($type:ident { $($field:ident $(: $value:expr)?),* $(,)? }) => {{
        let size = size_of::<uapi::$type>() as u32;
        #[allow(clippy::needless_update)]
        let argument = uapi::$type { size, $($field $(: $value)?,)* ..Default::default() };
        argument
    }};
}

/// How a session produces records. A field that is 0 keeps its value.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Config {
    /// The most user frames in a trace.
    pub depth: u32,
    /// The size of the ring, in bytes.
    pub ring_size: u32,
    /// The most bytes of one stack in a hand-off.
    pub stack_copy_size: u32,
    /// Unfinished traces come without a hand-off.
    pub no_handoff: bool,
    /// Traces leave out outer frames that [`SharedFrames`](crate::SharedFrames) can put back.
    pub share_frames: bool,
    /// Samples of clocks, events and waits have their thread's [cgroup](crate::Sample::cgroup).
    pub cgroup_paths: bool,
}

/// What to sample, or to watch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Target {
    /// Everything that runs.
    AllCpus,
    /// One thread.
    Thread {
        /// Its number; 0 is the caller.
        tid: u32,
        /// Also the threads and children that it makes from now on.
        inherit: bool,
        /// Begin at its next exec.
        on_exec: bool,
    },
}

impl Target {
    /// The thread and the flags of a request.
    fn fields(self) -> (u32, u32) {
        match self {
            Self::AllCpus => (0, uapi::RUST_UNWIND_START_ALL_CPUS),
            Self::Thread { tid, inherit, on_exec } => (
                tid,
                flag(inherit, uapi::RUST_UNWIND_START_INHERIT)
                    | flag(on_exec, uapi::RUST_UNWIND_START_ON_EXEC),
            ),
        }
    }
}

/// A file or vDSO that frames refer to.
#[derive(Debug)]
pub struct Object {
    /// Its path, as the process that mapped it would spell it.
    pub name: PathBuf,
    /// Its bytes.
    pub content: Content,
}

/// The bytes of an [`Object`].
#[derive(Debug)]
pub enum Content {
    /// The file, open for reading.
    File(File),
    /// The vDSO.
    Image(Vec<u8>),
    /// The file could not be opened.
    Unavailable(Errno),
}

/// One open of the device. Dropping it frees all that it registered and started.
#[derive(Debug)]
pub struct Session(Box<dyn Device>);

impl AsFd for Session {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

impl Session {
    /// Opens the device, and checks that the module speaks our ABI.
    pub fn open() -> Result<Self> {
        let file = File::open(DEVICE).map_err(|error| match error.kind() {
            ErrorKind::NotFound => Error::NotLoaded,
            ErrorKind::PermissionDenied => Error::NoAccess,
            _ if error.raw_os_error() == Some(libc::ENODEV) => Error::NotLoaded,
            _ => Error::Open(error),
        })?;
        Self::with_device(Module(file))
    }

    /// Like [`open`](Self::open), for a test or a benchmark that stands in for the module.
    pub fn with_device(device: impl Device + 'static) -> Result<Self> {
        let session = Self(Box::new(device));
        match session.info()?.abi_version {
            uapi::RUST_UNWIND_ABI_VERSION => Ok(session),
            other => Err(Error::AbiVersion(other)),
        }
    }

    /// # Safety
    ///
    /// `argument` is of the command's type, and the buffers that it names for output are writable.
    unsafe fn call<T>(&self, action: &'static str, command: u32, mut argument: T) -> Result<T> {
        // SAFETY: The caller's promise.
        let status = unsafe { self.0.ioctl(command, (&raw mut argument).cast()) };
        let refusal = |errno| Error::refusal(action, errno, Limit::behind(command, errno));
        status.map(|()| argument).map_err(refusal)
    }

    /// The module's version, features and limits.
    pub fn info(&self) -> Result<uapi::rust_unwind_info> {
        let info = argument!(rust_unwind_info {});
        // SAFETY: It names no buffer.
        unsafe { self.call("query the module", uapi::RUST_UNWIND_QUERY, info) }
    }

    /// Whether the module has `feature`, which is a `RUST_UNWIND_FEATURE_*`.
    pub fn has_feature(&self, feature: u32) -> Result<bool> {
        Ok(self.info()?.features & u64::from(feature) != 0)
    }

    /// Changes how records are produced, before any are. Returns the values in force.
    pub fn configure(&self, config: Config) -> Result<Config> {
        let Config { depth, ring_size, stack_copy_size, .. } = config;
        let flags = flag(config.no_handoff, uapi::RUST_UNWIND_CONFIG_NO_HANDOFF)
            | flag(config.share_frames, uapi::RUST_UNWIND_CONFIG_SHARE_FRAMES)
            | flag(config.cgroup_paths, uapi::RUST_UNWIND_CONFIG_CGROUP_PATHS);
        let request = argument!(rust_unwind_config { flags, depth, ring_size, stack_copy_size });
        // SAFETY: It names no buffer.
        match unsafe { self.call("configure the session", uapi::RUST_UNWIND_CONFIGURE, request) } {
            Ok(uapi::rust_unwind_config { depth, ring_size, stack_copy_size, .. }) => {
                Ok(Config { depth, ring_size, stack_copy_size, ..config })
            }
            Err(Error::Refused { action, errno: errno @ Errno::ERANGE }) => {
                Err(Error::refusal(action, errno, Some(Limit::of_config(&request, &self.info()?))))
            }
            Err(error) => Err(error),
        }
    }

    /// Registers `section` for the caller's code at `text`. Every session reads it in place.
    /// The section must not move or change until it is unregistered, or traces will be wrong.
    pub fn register_range(&self, text: Range<u64>, section: &[u8]) -> Result<()> {
        let range = argument!(rust_unwind_range {
            text: text.start,
            text_size: text.end.saturating_sub(text.start),
            section: section.as_ptr() as u64,
            section_size: section.len() as u64,
        });
        // SAFETY: The module only reads.
        unsafe { self.call("register a range", uapi::RUST_UNWIND_REGISTER_RANGE, range) }.map(drop)
    }

    /// Forgets the range that starts at `text`.
    pub fn unregister_range(&self, text: u64) -> Result<()> {
        let range = argument!(rust_unwind_range { text });
        // SAFETY: It names no buffer.
        unsafe { self.call("unregister a range", uapi::RUST_UNWIND_UNREGISTER_RANGE, range) }
            .map(drop)
    }

    /// The object that the caller has mapped at `address`, and the file offset there.
    pub fn find_object(&self, address: u64) -> Result<(u32, u64)> {
        let location = argument!(rust_unwind_location { address });
        // SAFETY: It names no buffer.
        let found =
            unsafe { self.call("find an object", uapi::RUST_UNWIND_FIND_OBJECT, location) }?;
        Ok((found.object, found.file_offset))
    }

    /// Takes an object from the module. This works once for each.
    pub fn open_object(&self, object: u32) -> Result<Object> {
        self.open_object_with(object, 0)
    }

    /// Opens an object and leaves it with the module, so that it can be
    /// [retired](Self::retire_objects). Until it is forgotten, its file system is busy.
    pub fn borrow_object(&self, object: u32) -> Result<Object> {
        self.open_object_with(object, uapi::RUST_UNWIND_OBJECT_KEEP)
    }

    fn open_object_with(&self, object: u32, flags: u32) -> Result<Object> {
        let (mut name, mut image) = (vec![0; PATH_MAX], Vec::<u8>::with_capacity(VDSO_MAX));
        let request = argument!(rust_unwind_object {
            flags,
            object,
            name: name.as_mut_ptr() as u64,
            image: image.as_mut_ptr() as u64,
            name_size: PATH_MAX as u32,
            image_size: VDSO_MAX as u32,
        });
        // SAFETY: Both buffers have the stated sizes.
        let answer =
            unsafe { self.call("open an object", uapi::RUST_UNWIND_OPEN_OBJECT, request) }?;
        name.truncate(answer.name_size as usize);
        let content = match answer.fd {
            // SAFETY: The module has just made this descriptor for us.
            0.. => Content::File(unsafe { File::from_raw_fd(answer.fd) }),
            _ if answer.image_size != 0 => {
                // SAFETY: The module has written this many bytes, within the capacity.
                unsafe { image.set_len(answer.image_size as usize) };
                Content::Image(image)
            }
            errno => Content::Unavailable(Errno::from_raw(-errno)),
        };
        Ok(Object { name: OsString::from_vec(name).into(), content })
    }

    /// The objects that nobody maps, nor was seen to within `idle_time`. They lose their tables and
    /// are in no later walk, but can be opened until they are [forgotten](Self::forget_object).
    pub fn retire_objects(&self, idle_time: Duration) -> Result<Vec<u32>> {
        let idle_ms = u32::try_from(idle_time.as_millis()).unwrap_or(u32::MAX);
        let (mut retired, mut batch) = (Vec::new(), [0u32; RETIRED_AT_ONCE]);
        loop {
            let request = argument!(rust_unwind_retire {
                objects: batch.as_mut_ptr() as u64,
                capacity: RETIRED_AT_ONCE as u32,
                idle_ms,
            });
            // SAFETY: The array has the stated capacity.
            let answer =
                unsafe { self.call("retire objects", uapi::RUST_UNWIND_RETIRE_OBJECTS, request) }?;
            retired.extend_from_slice(&batch[..answer.count as usize]);
            if answer.count < answer.capacity {
                return Ok(retired);
            }
        }
    }

    /// Drops the module's reference to a retired object's file.
    pub fn forget_object(&self, object: u32) -> Result<()> {
        let request = argument!(rust_unwind_forget { object });
        // SAFETY: It names no buffer.
        unsafe { self.call("forget an object", uapi::RUST_UNWIND_FORGET_OBJECT, request) }.map(drop)
    }

    /// Registers the object's `.sframe`, at `file_offset`, for this session to read from each
    /// target's memory. `section` is a copy of it, to be checked.
    pub fn register_section(
        &self,
        object: u32,
        segments: &[Segment],
        section: &[u8],
        file_offset: u64,
    ) -> Result<()> {
        let request =
            uapi::rust_unwind_section { file_offset, ..describe(object, segments, section) };
        // SAFETY: The module only reads.
        unsafe { self.call("register a section", uapi::RUST_UNWIND_REGISTER_SECTION, request) }
            .map(drop)
    }

    /// Forgets the object's in-place section.
    pub fn unregister_section(&self, object: u32) -> Result<()> {
        let request = argument!(rust_unwind_section { object });
        // SAFETY: It names no buffer.
        unsafe { self.call("unregister a section", uapi::RUST_UNWIND_UNREGISTER_SECTION, request) }
            .map(drop)
    }

    /// Gives the module a copy of an SFrame table for the object, in place of any earlier one.
    pub fn upload_table(&self, object: u32, segments: &[Segment], table: &[u8]) -> Result<()> {
        let request = describe(object, segments, table);
        // SAFETY: The module only reads.
        unsafe { self.call("upload a table", uapi::RUST_UNWIND_UPLOAD_TABLE, request) }.map(drop)
    }

    /// Replaces all that this session was told of the generated code in the process of `tid`. `table`
    /// is an SFrame section at address 0, and serves only within `ranges`, which are in order.
    pub fn describe_ranges(&self, tid: u32, ranges: &[DescribedRange], table: &[u8]) -> Result<()> {
        let code = ranges.iter().flat_map(|range| range.expected).copied().collect::<Vec<_>>();
        let ranges = Vec::from_iter(ranges.iter().map(DescribedRange::fields));
        let request = argument!(rust_unwind_description {
            tid,
            range_count: u32::try_from(ranges.len()).unwrap_or(u32::MAX),
            ranges: ranges.as_ptr() as u64,
            code: code.as_ptr() as u64,
            data: table.as_ptr() as u64,
            data_size: table.len() as u64,
        });
        // SAFETY: The module only reads.
        unsafe { self.call("describe ranges", uapi::RUST_UNWIND_DESCRIBE_RANGES, request) }
            .map(drop)
    }

    /// Has traces carry the frames of the interpreter in the object, which `steps` find. The
    /// `segments` are those for a section at address 0. This works once for each object.
    /// `flags` are `RUST_UNWIND_INTERPRETER_*`.
    pub fn describe_interpreter(
        &self,
        object: u32,
        flags: u32,
        segments: &[Segment],
        steps: &[Step],
    ) -> Result<()> {
        let request = argument!(rust_unwind_interpreter {
            flags,
            object,
            segment_count: u32::try_from(segments.len()).unwrap_or(u32::MAX),
            segments: segments.as_ptr() as u64,
            steps: steps.as_ptr() as u64,
            step_count: u32::try_from(steps.len()).unwrap_or(u32::MAX),
        });
        // SAFETY: The module only reads.
        unsafe {
            self.call("describe an interpreter", uapi::RUST_UNWIND_DESCRIBE_INTERPRETER, request)
        }
        .map(drop)
    }

    /// The caller's frames, innermost first, and the `RUST_UNWIND_END_*` that says why they end.
    pub fn unwind_self(&self, depth: u32) -> Result<(Vec<uapi::rust_unwind_frame>, u32)> {
        let mut frames = vec![uapi::rust_unwind_frame::default(); depth as usize];
        let request =
            argument!(rust_unwind_self { frames: frames.as_mut_ptr() as u64, capacity: depth });
        // SAFETY: The array has the stated capacity.
        let answer = unsafe { self.call("unwind", uapi::RUST_UNWIND_UNWIND_SELF, request) }?;
        frames.truncate(answer.depth as usize);
        Ok((frames, answer.end))
    }

    /// Asks for one sample of a thread, running or not. Returns the cookie that it will have.
    pub fn unwind_thread(&self, tid: u32) -> Result<u64> {
        let request = argument!(rust_unwind_thread { tid });
        // SAFETY: It names no buffer.
        Ok(unsafe { self.call("unwind a thread", uapi::RUST_UNWIND_UNWIND_THREAD, request) }?
            .cookie)
    }

    /// Samples `target` `frequency` times for each second that it runs. This allocates nothing, so
    /// it may be called between fork and exec.
    pub fn start(&self, target: Target, frequency: u32) -> Result<()> {
        let (tid, flags) = target.fields();
        let request = argument!(rust_unwind_start { flags, tid, frequency });
        // SAFETY: It names no buffer.
        unsafe { self.call("start sampling", uapi::RUST_UNWIND_START, request) }.map(drop)
    }

    /// Confines samples, waits and hits to some CPUs, unless `cpus` is empty, and to the cgroup
    /// whose folder is open as `cgroup`, with those beneath it. Call it once, before any start.
    pub fn filter(&self, cpus: &[u32], cgroup: Option<BorrowedFd<'_>>) -> Result<()> {
        let request = argument!(rust_unwind_filter {
            flags: cgroup.map_or(0, |_| uapi::RUST_UNWIND_FILTER_CGROUP),
            cpus: cpus.as_ptr() as u64,
            cpu_count: u32::try_from(cpus.len()).unwrap_or(u32::MAX),
            cgroup: cgroup.map_or(0, |folder| folder.as_raw_fd()),
        });
        // SAFETY: The module only reads.
        unsafe { self.call("set a filter", uapi::RUST_UNWIND_FILTER, request) }.map(drop)
    }

    /// Samples `target` by `event`, of which a session has one for each id. This allocates nothing,
    /// so it may be called between fork and exec.
    pub fn start_event(
        &self,
        target: Target,
        event: impl Into<PmuEvent>,
        rate: Rate,
    ) -> Result<()> {
        let PmuEvent { event, raw_config, id } = event.into();
        let (tid, flags) = target.fields();
        let (flags, type_, config) = (flags | event.flags(), event.kind, event.config);
        let (frequency, period) = match rate {
            Rate::Frequency(frequency) => (frequency, 0),
            Rate::Period(period) => (0, period),
        };
        let request = argument!(rust_unwind_event {
            flags,
            tid,
            frequency,
            type_,
            config,
            period,
            id,
            raw_config
        });
        // SAFETY: It names no buffer.
        unsafe { self.call("start sampling", uapi::RUST_UNWIND_START_EVENT, request) }.map(drop)
    }

    /// Takes a sample whenever `target` has been off the CPU, weighted by how long. This allocates
    /// nothing, so it may be called between fork and exec.
    pub fn start_waits(&self, target: Target) -> Result<()> {
        self.start_waits_with(target, 0)
    }

    /// [`start_waits`](Self::start_waits), with `RUST_UNWIND_WAITS_*` flags that are the same in each call.
    pub fn start_waits_with(&self, target: Target, waits_flags: u32) -> Result<()> {
        let (tid, flags) = target.fields();
        let request = argument!(rust_unwind_watch { flags: flags | waits_flags, tid });
        // SAFETY: It names no buffer.
        unsafe { self.call("time waits", uapi::RUST_UNWIND_START_WAITS, request) }.map(drop)
    }

    /// Samples some of the threads that are still waiting, and returns how many are left: until
    /// that is 0, [`read`](Self::read) and call again. The `last` sweep also ends all sampling.
    pub fn sweep_waits(&self, last: bool) -> Result<u32> {
        let flags = if last { uapi::RUST_UNWIND_SWEEP_LAST } else { 0 };
        let request = argument!(rust_unwind_sweep { flags });
        // SAFETY: It names no buffer.
        unsafe { self.call("sample waiting threads", uapi::RUST_UNWIND_SWEEP_WAITS, request) }
            .map(|sweep| sweep.remaining)
    }

    /// Counts the hits of `target`. Call it before [`attach`](Self::attach), unless the target
    /// begins at an exec. This allocates nothing, so it may be called between fork and exec.
    pub fn watch(&self, target: Target) -> Result<()> {
        let (tid, flags) = target.fields();
        let request = argument!(rust_unwind_watch { flags, tid });
        // SAFETY: It names no buffer.
        unsafe { self.call("watch a thread", uapi::RUST_UNWIND_WATCH, request) }.map(drop)
    }

    /// Attaches a probe. Its hits carry `id`, and the values that `steps` fetch.
    pub fn attach(&self, place: Place, id: u32, steps: &[Step]) -> Result<()> {
        self.attach_with(place, id, steps, ProbeOptions::default())
    }

    /// [`attach`](Self::attach), with `options`.
    pub fn attach_with(
        &self,
        place: Place,
        id: u32,
        steps: &[Step],
        options: ProbeOptions,
    ) -> Result<()> {
        let request = probe::request(place, id, steps, options);
        // SAFETY: The module only reads.
        unsafe { self.call(ATTACHING, uapi::RUST_UNWIND_ATTACH, request) }.map(drop)
    }

    /// Has other kernel code get its stacks by this session's tables, until it [stops](Self::stop).
    /// Each hand-off with a [`Record::Request`](crate::Record::Request) then needs an answer.
    pub fn serve(&self) -> Result<()> {
        let request = argument!(rust_unwind_serve {});
        // SAFETY: It names no buffer.
        unsafe { self.call("serve kernel code", uapi::RUST_UNWIND_SERVE, request) }.map(drop)
    }

    /// Gives whoever has asked the whole stack of the trace with `cookie`, and the
    /// `RUST_UNWIND_END_*` that says why it ends.
    pub fn answer(&self, cookie: u64, frames: &[AnsweredFrame], end: u32) -> Result<()> {
        let depth = u32::try_from(frames.len()).unwrap_or(u32::MAX);
        let request =
            argument!(rust_unwind_answer { cookie, frames: frames.as_ptr() as u64, depth, end });
        // SAFETY: The module only reads.
        unsafe { self.call("answer kernel code", uapi::RUST_UNWIND_ANSWER, request) }.map(drop)
    }

    /// Stops all sampling and serving, detaches all probes, and ends the wait of a [`read`](Self::read).
    pub fn stop(&self) -> Result<()> {
        let request = argument!(rust_unwind_stop {});
        // SAFETY: It names no buffer.
        unsafe { self.call("stop sampling", uapi::RUST_UNWIND_STOP, request) }.map(drop)
    }

    /// Waits up to `timeout` for a batch to gather, and returns what there is, for
    /// [`Records`](crate::Records). `buffer` grows as needed. A signal ends the wait early.
    pub fn read<'a>(&self, buffer: &'a mut Vec<u8>, timeout: Duration) -> Result<&'a [u8]> {
        self.read_with(buffer, timeout, 0)
    }

    /// [`read`](Self::read), with `RUST_UNWIND_READ_*` flags.
    pub fn read_with<'a>(
        &self,
        buffer: &'a mut Vec<u8>,
        timeout: Duration,
        flags: u32,
    ) -> Result<&'a [u8]> {
        let mut timeout_ms = u32::try_from(timeout.as_millis()).unwrap_or(u32::MAX);
        buffer.clear();
        buffer.reserve(FIRST_READ_SIZE);
        loop {
            let request = argument!(rust_unwind_read {
                flags,
                buffer: buffer.as_mut_ptr() as u64,
                capacity: u32::try_from(buffer.capacity()).unwrap_or(u32::MAX),
                timeout_ms,
            });
            // SAFETY: The buffer has the stated capacity.
            match unsafe { self.call("read records", uapi::RUST_UNWIND_READ, request) } {
                Ok(read) if read.length == 0 && read.next_size != 0 => {
                    buffer.reserve(read.next_size as usize);
                }
                Ok(read) => {
                    // SAFETY: The module has written this many bytes, within the capacity.
                    unsafe { buffer.set_len(read.length as usize) };
                    return Ok(buffer);
                }
                Err(error) if error.errno() == Some(Errno::EINTR) => {}
                Err(error) => return Err(error),
            }
            timeout_ms = 0;
        }
    }

    /// Waits up to `timeout` until `file` can be read. If that came about during the wait, returns
    /// when it did, by the clock of samples. A signal ends the wait early.
    pub fn poll(&self, file: BorrowedFd<'_>, timeout: Duration) -> Result<Option<u64>> {
        let timeout_ms = u32::try_from(timeout.as_millis()).unwrap_or(u32::MAX);
        let request = argument!(rust_unwind_poll { fd: file.as_raw_fd(), timeout_ms });
        // SAFETY: It names no buffer.
        match unsafe { self.call("wait for a file", uapi::RUST_UNWIND_POLL, request) } {
            Ok(answer) => Ok((answer.time != 0).then_some(answer.time)),
            Err(error) if error.errno() == Some(Errno::EINTR) => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// The session's counters.
    pub fn counters(&self) -> Result<uapi::rust_unwind_counters> {
        let counters = argument!(rust_unwind_counters {});
        // SAFETY: It names no buffer.
        unsafe { self.call("read the counters", uapi::RUST_UNWIND_COUNTERS, counters) }
    }
}

fn flag(is_set: bool, flag: u32) -> u32 {
    if is_set {
        flag
    } else {
        0
    }
}

fn describe(object: u32, segments: &[Segment], data: &[u8]) -> uapi::rust_unwind_section {
    argument!(rust_unwind_section {
        object,
        segment_count: u32::try_from(segments.len()).unwrap_or(u32::MAX),
        segments: segments.as_ptr() as u64,
        data: data.as_ptr() as u64,
        data_size: data.len() as u64,
    })
}
