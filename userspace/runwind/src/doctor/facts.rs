// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What this machine says about its kernel, the module and the caller.

use std::fs::{self, File};
use std::io::Read;
use std::path::Path;
use std::process::Command;

use flate2::read::GzDecoder;
use runwind_client::{Error, Session};

use super::headers::Headers;

const CAP_SYS_ADMIN: u32 = 21;

pub enum Device {
    Absent,
    /// The module is loaded, but this mount namespace has no node for it.
    NoNode,
    Forbidden,
    Failed(String),
    OtherAbi(u32),
    Open {
        features: u64,
    },
}

pub struct Installed {
    pub path: String,
    pub is_signed: bool,
}

pub struct Facts {
    pub release: String,
    /// The text of the kernel's `.config`.
    pub config: Option<String>,
    pub device: Device,
    /// What `modprobe` would load.
    pub installed: Option<Installed>,
    /// The versions of the compilers that a build would try, if one is needed.
    pub compilers: Vec<String>,
    pub has_bindgen: bool,
    pub headers: Headers,
    pub needs_signature: bool,
    pub hides_kernel: bool,
    pub hides_symbols: bool,
    pub has_sys_admin: bool,
    pub is_in_user_namespace: bool,
}

impl Facts {
    pub fn gather() -> Self {
        let release = read("/proc/sys/kernel/osrelease");
        let lockdown = read("/sys/kernel/security/lockdown");
        let hides_kernel = lockdown.contains("[confidentiality]");
        let status = read("/proc/self/status");
        let capabilities = status.lines().find_map(|line| line.strip_prefix("CapEff:"));
        let capabilities = capabilities.and_then(|mask| u64::from_str_radix(mask.trim(), 16).ok());
        let users = read("/proc/self/uid_map");
        let named_source = std::env::var_os("KERNEL_SOURCE").map(Into::into);
        let mut facts = Self {
            config: config(&release),
            headers: Headers::find(Path::new("/"), &release, named_source),
            release,
            device: device(),
            installed: installed(),
            compilers: Vec::new(),
            has_bindgen: false,
            needs_signature: hides_kernel
                || lockdown.contains("[integrity]")
                || read("/sys/module/module/parameters/sig_enforce") == "Y",
            hides_kernel,
            hides_symbols: read("/proc/sys/kernel/kptr_restrict") == "2",
            has_sys_admin: capabilities.is_some_and(|mask| (mask >> CAP_SYS_ADMIN) & 1 == 1),
            is_in_user_namespace: !users.is_empty()
                && !users.split_whitespace().eq(["0", "0", "4294967295"]),
        };
        if let Some(wanted) = facts.wanted_compiler().map(str::to_owned) {
            let bindgen = std::env::var("BINDGEN").unwrap_or_else(|_| "bindgen".into());
            facts.has_bindgen = output(&bindgen, &["--version"]).is_some();
            for rustc in compilers() {
                if !facts.compilers.contains(&wanted) {
                    facts.compilers.extend(output(&rustc, &["--version"]));
                }
            }
        }
        facts
    }

    /// The rustc that built the kernel, if the module has yet to be built.
    pub fn wanted_compiler(&self) -> Option<&str> {
        let is_unbuilt = matches!(self.device, Device::Absent) && self.installed.is_none();
        self.option("RUST").filter(|_| is_unbuilt).and(self.option("RUSTC_VERSION_TEXT"))
    }

    /// The value of `CONFIG_name`, if it is set.
    pub fn option(&self, name: &str) -> Option<&str> {
        let mut lines = self.config.as_ref()?.lines();
        let value = lines
            .find_map(|line| line.strip_prefix("CONFIG_")?.strip_prefix(name)?.strip_prefix('='))?;
        Some(value.trim_matches('"'))
    }
}

/// Empty if it cannot be read.
fn read(path: &str) -> String {
    fs::read_to_string(path).unwrap_or_default().trim().to_owned()
}

fn output(program: &str, arguments: &[&str]) -> Option<String> {
    let output = Command::new(program).args(arguments).output().ok()?;
    output.status.success().then(|| String::from_utf8_lossy(&output.stdout).trim().to_owned())
}

/// The compilers that `scripts/build-module` tries.
fn compilers() -> impl Iterator<Item = String> {
    let installed = fs::read_dir("/usr/bin").into_iter().flatten().flatten();
    let versioned = installed.filter_map(|entry| entry.path().into_os_string().into_string().ok());
    let versioned = versioned.filter(|path| {
        path.strip_prefix("/usr/bin/rustc-")
            .is_some_and(|version| version.starts_with(char::is_numeric))
    });
    let usual = ["rustc", "/usr/bin/rustc"].map(String::from);
    std::env::var("RUSTC").into_iter().chain(usual).chain(versioned)
}

fn config(release: &str) -> Option<String> {
    let mut bytes = Vec::new();
    let unpack = |file| GzDecoder::new(file).read_to_end(&mut bytes);
    let built_in = File::open("/proc/config.gz").and_then(unpack).is_ok().then_some(bytes);
    let paths =
        [format!("/boot/config-{release}"), format!("/lib/modules/{release}/build/.config")];
    let bytes = built_in.or_else(|| paths.iter().find_map(|path| fs::read(path).ok()))?;
    Some(String::from_utf8_lossy(&bytes).into_owned())
}

fn device() -> Device {
    match Session::open().and_then(|session| session.info()) {
        Ok(info) => Device::Open { features: info.features },
        Err(Error::NotLoaded) if Path::new("/sys/module/rust_unwind").exists() => Device::NoNode,
        Err(Error::NotLoaded) => Device::Absent,
        Err(Error::NoAccess) => Device::Forbidden,
        Err(Error::AbiVersion(version)) => Device::OtherAbi(version),
        Err(error) => Device::Failed(format!("{:#}", anyhow::Error::from(error))),
    }
}

fn installed() -> Option<Installed> {
    // It is not on an ordinary user's path.
    let paths = ["modinfo", "/sbin/modinfo"];
    let field = |name| paths.iter().find_map(|path| output(path, &["-F", name, "rust_unwind"]));
    Some(Installed { path: field("filename")?, is_signed: !field("sig_id")?.is_empty() })
}
