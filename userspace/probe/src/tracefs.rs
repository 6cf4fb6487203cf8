// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The kernel's tracepoints, as tracefs describes them.

use std::collections::BTreeSet;
use std::fs;
use std::path::PathBuf;

use runwind_core::fetch::Space;
use runwind_steps::Expression;
use runwind_symbols::suggestion;
use wildmatch::WildMatch;

use crate::arch::Arch;
use crate::error::{Error, Result};
use crate::variables::{FieldType, Fields, Storage};

const MOUNTS: [&str; 2] = ["/sys/kernel/tracing", "/sys/kernel/debug/tracing"];
/// A system call's arguments all have 8 bytes in the entry, and say that they are unsigned. These
/// are the types among them that are otherwise, with their sizes and signs.
const ARGUMENT_TYPES: [(&[&str], u64, bool); 4] = [
    (
        &[
            "int",
            "pid_t",
            "clockid_t",
            "timer_t",
            "mqd_t",
            "key_t",
            "key_serial_t",
            "rwf_t",
            "__s32",
        ],
        4,
        true,
    ),
    (
        &["unsigned int", "unsigned", "u32", "__u32", "uint32_t", "uid_t", "gid_t", "qid_t"],
        4,
        false,
    ),
    (&["umode_t"], 2, false),
    (&["long", "off_t", "loff_t"], 8, true),
];

/// The folder of the running kernel's tracepoints.
pub struct Tracefs {
    events: PathBuf,
    /// Each is `GROUP:NAME`, in order.
    pub names: Vec<String>,
}

/// One tracepoint.
#[derive(Clone, Debug)]
pub struct Tracepoint {
    /// `GROUP:NAME`.
    pub name: String,
    pub(crate) id: u64,
    /// What it writes at each hit.
    pub fields: Vec<Field>,
}

/// One line of a tracepoint's format.
#[derive(Clone, Debug)]
pub struct Field {
    /// As C has it, such as `char comm[16]`.
    pub declaration: String,
    /// The name in that.
    pub name: String,
    offset: u64,
    size: u64,
    is_signed: bool,
}

impl Tracefs {
    /// Lists the tracepoints, wherever tracefs is usually mounted.
    pub fn open() -> Result<Self> {
        let read = |mount: &str| {
            let list = fs::read_to_string(format!("{mount}/available_events"))?;
            let mut names = Vec::from_iter(list.lines().map(str::to_owned));
            // A kernel that cannot define probes lacks the file.
            let defined = fs::read_to_string(format!("{mount}/dynamic_events")).unwrap_or_default();
            let probes = BTreeSet::from_iter(defined.lines().filter_map(defined_probe));
            names.retain(|name| !probes.contains(name));
            names.sort();
            Ok(Self { events: format!("{mount}/events").into(), names })
        };
        let [usual, older] = MOUNTS;
        read(usual).or_else(|error: std::io::Error| {
            read(older).map_err(|_| Error::NoTracefs(error.to_string()))
        })
    }

    /// The names that `pattern`, a name or a glob, stands for. It is an error if there are none.
    pub fn matching(&self, pattern: &str) -> Result<Vec<&str>> {
        matching(pattern, &self.names, "tracepoint")
    }

    /// Reads the format of one of its [`names`](Self::names).
    pub fn tracepoint(&self, name: &str) -> Result<Tracepoint> {
        let format = fs::read_to_string(self.events.join(name.replace(':', "/")).join("format"))?;
        Tracepoint::parse(name, &format).ok_or(Error::MalformedFormat)
    }
}

/// The name of the event that a line of `dynamic_events` defines, if it is a kind of probe.
fn defined_probe(line: &str) -> Option<String> {
    let (kind, name) = line.split(' ').next()?.split_once(':')?;
    kind.starts_with(['p', 'r', 'f', 't']).then(|| name.replace('/', ":"))
}

/// Those of `names` that `pattern` matches, or else an error that suggests the nearest `what`.
pub(crate) fn matching<'a>(
    pattern: &str,
    names: &'a [String],
    what: &'static str,
) -> Result<Vec<&'a str>> {
    let glob = WildMatch::new(pattern);
    let found = Vec::from_iter(names.iter().map(String::as_str).filter(|name| glob.matches(name)));
    if found.is_empty() {
        return Err(Error::NoTracepoint { what, suggestion: suggestion(pattern, names) });
    }
    Ok(found)
}

impl Tracepoint {
    fn parse(name: &str, format: &str) -> Option<Self> {
        let id = format.lines().find_map(|line| line.strip_prefix("ID: "))?.parse().ok()?;
        let fields = format.lines().filter_map(|line| line.trim().strip_prefix("field:"));
        Some(Self {
            name: name.to_owned(),
            id,
            fields: fields.map(Field::parse).collect::<Option<_>>()?,
        })
    }

    /// Whether its pointers lead to user memory.
    pub(crate) fn is_system_call(&self) -> bool {
        self.name.starts_with("syscalls:")
    }

    pub(crate) fn variables(&self, arch: &Arch) -> Fields {
        let mut variables = Fields::default();
        for field in &self.fields {
            let (kind, storage) = field.locate(arch, self.is_system_call());
            variables.add(field.name.clone(), kind, storage, field.is_own());
        }
        variables
    }
}

impl Field {
    /// Reads `char comm[16]; offset:8; size:16; signed:0;`.
    fn parse(line: &str) -> Option<Self> {
        let mut parts = line.split(';').map(str::trim);
        let declaration = parts.next()?;
        let mut number = |key: &str| parts.next()?.strip_prefix(key)?.parse::<u64>().ok();
        let (offset, size, sign) = (number("offset:")?, number("size:")?, number("signed:")?);
        let named = declaration.strip_suffix(']').and_then(|array| array.rsplit_once('['));
        let name =
            named.map_or(declaration, |(named, _)| named).rsplit([' ', '*']).next()?.to_owned();
        Some(Self { declaration: declaration.to_owned(), name, offset, size, is_signed: sign != 0 })
    }

    /// Whether it is particular to its tracepoint. The kernel's copies of a system call's strings
    /// only repeat an argument.
    pub fn is_own(&self) -> bool {
        !self.name.starts_with("common_") && !self.name.starts_with("__")
    }

    fn locate(&self, arch: &Arch, is_system_call: bool) -> (FieldType, Storage) {
        let Self { ref declaration, offset, size, is_signed, .. } = *self;
        let (kind, count) = declaration.rsplit_once(&self.name).unwrap_or_default();
        let kind = kind.trim().trim_start_matches("const ");
        let at = |offset: u64| Expression::here() + offset;
        let memory = |address| Storage::Memory(address, Space::Kernel);
        // The low half of such a field says where the data is.
        let distance = at(offset).load(Space::Kernel, 4) & 0xffff;
        let base = [("__data_loc ", 0), ("__rel_loc ", offset + 4)].into_iter();
        if let Some((element, base)) =
            base.filter_map(|(mark, base)| Some((kind.strip_prefix(mark)?, base))).next()
        {
            let element_size = element_size(element.trim_end_matches("[]"));
            return (
                FieldType::Array { element_size, is_signed, length: 0 },
                memory(at(base) + distance),
            );
        }
        if count.starts_with('[') {
            let length = count.trim_matches(['[', ']']).parse().ok().filter(|&length| length > 0);
            let length = length.unwrap_or(size / element_size(kind));
            let element_size = size.checked_div(length).unwrap_or(element_size(kind));
            return (FieldType::Array { element_size, is_signed, length }, memory(at(offset)));
        }
        if kind.contains('*') {
            return (FieldType::Pointer, memory(at(offset)));
        }
        let known =
            ARGUMENT_TYPES.iter().find(|(names, ..)| is_system_call && names.contains(&kind));
        let (own_size, is_signed) =
            known.map_or((size, is_signed), |&(_, own, sign)| (own.min(size), sign));
        let padding = if arch.is_big_endian { size - own_size } else { 0 };
        (FieldType::Integer { size: own_size, is_signed }, memory(at(offset + padding)))
    }
}

/// The size of an array's elements, where the format gives only their type.
fn element_size(kind: &str) -> u64 {
    let sizes = [
        ("*", 8),
        ("long", 8),
        ("64", 8),
        ("32", 4),
        ("16", 2),
        ("short", 2),
        ("8", 1),
        ("int", 4),
    ];
    sizes.iter().find(|(word, _)| kind.contains(word)).map_or(1, |&(_, size)| size)
}
