// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What the facts mean for recording, and what to do about each.

use runwind_client::uapi;

use super::facts::{Device, Facts, Installed};
use super::headers::Headers;

const OLDEST_KERNEL: (u32, u32) = (6, 18);
const NEWEST_KERNEL: (u32, u32) = (7, 3);
const REQUIRED_OPTIONS: [&str; 5] = ["MODULES", "RUST", "PERF_EVENTS", "STACKTRACE", "TRACEPOINTS"];
/// An option, the feature that it gives the module, and what needs that.
const FEATURES: [(&str, u32, &str); 5] = [
    ("PERF_EVENTS", uapi::RUST_UNWIND_FEATURE_EVENTS, "record -e"),
    ("TRACEPOINTS", uapi::RUST_UNWIND_FEATURE_WAITS, "--off-cpu"),
    ("CGROUPS", uapi::RUST_UNWIND_FEATURE_CGROUP_FILTER, "--cgroup"),
    ("UPROBES", uapi::RUST_UNWIND_FEATURE_USER_PROBES, "probes in programs"),
    ("KRETPROBES", uapi::RUST_UNWIND_FEATURE_KERNEL_PROBES, "probes in the kernel"),
];
const INSTALL: &str = "run `make install` in the source, or install the rust-unwind-dkms package";
const RELOAD: &str = "install the module that came with this runwind, then \
    `modprobe -r rust_unwind && modprobe rust_unwind`";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Good,
    /// Recording works, but something else does not, or may not.
    Limited,
    Broken,
}
use Verdict::{Broken, Good, Limited};

#[derive(Debug)]
pub struct Finding {
    pub subject: &'static str,
    pub verdict: Verdict,
    pub text: String,
    pub fix: Option<String>,
}

fn good(subject: &'static str, text: impl Into<String>) -> Finding {
    Finding { subject, verdict: Good, text: text.into(), fix: None }
}

fn fault(subject: &'static str, verdict: Verdict, text: impl Into<String>, fix: &str) -> Finding {
    Finding { subject, verdict, text: text.into(), fix: Some(fix.into()) }
}

pub fn all(facts: &Facts) -> Vec<Finding> {
    let mut findings = vec![kernel(facts)];
    findings.extend(options(facts));
    if matches!(facts.device, Device::Absent) {
        if let Some(wanted) = facts.wanted_compiler() {
            findings.extend([headers(facts), compiler(facts, wanted)]);
            findings.extend(bindgen(facts));
        }
        findings.extend(signature(facts));
    }
    findings.push(module(facts));
    findings.extend(abi(facts));
    findings.push(privilege(facts));
    findings.extend(kernel_stacks(facts));
    findings
}

fn kernel(Facts { release, device, .. }: &Facts) -> Finding {
    let mut numbers = release.split(['.', '-', '+']).map(|number| number.parse().unwrap_or(0));
    let version = (numbers.next().unwrap_or(0), numbers.next().unwrap_or(0));
    let [oldest, newest] =
        [OLDEST_KERNEL, NEWEST_KERNEL].map(|(major, minor)| format!("{major}.{minor}"));
    let fix = &format!("boot a Linux from {oldest} to {newest}, as in Debian 13's backports");
    match device {
        Device::Absent if version < OLDEST_KERNEL => {
            fault("kernel", Broken, format!("Linux {release} is too old"), fix)
        }
        Device::Absent if version > NEWEST_KERNEL => {
            let text = format!("Linux {release} is newer than the module knows, so DKMS skips it");
            fault("kernel", Limited, text, &format!("try `make install-module`, or {fix}"))
        }
        _ => good("kernel", format!("Linux {release}")),
    }
}

fn options(facts: &Facts) -> Vec<Finding> {
    if facts.config.is_none() {
        let text = "the kernel's configuration is not in /proc/config.gz, /boot or its headers";
        return vec![fault("options", Limited, text, "install the kernel's headers")];
    }
    let preemptible = facts.option("PREEMPTION").map(|_| "TASKS_RCU");
    let required = REQUIRED_OPTIONS.into_iter().chain(preemptible);
    let optional = FEATURES.into_iter().map(|(option, _, user)| (option, user));
    let optional = optional.filter(|(option, _)| !REQUIRED_OPTIONS.contains(option));
    let optional = optional.chain([("KALLSYMS", "the names of kernel functions")]);
    let lacking: Vec<_> = required
        .map(|option| (option, "the module", Broken))
        .chain(optional.map(|(option, user)| (option, user, Limited)))
        .filter(|(option, ..)| facts.option(option).is_none())
        .map(|(option, user, verdict)| {
            let text = format!("no CONFIG_{option}, which is needed for {user}");
            fault("options", verdict, text, &format!("boot a kernel with CONFIG_{option}=y"))
        })
        .collect();
    if lacking.is_empty() {
        return vec![good("options", "CONFIG_RUST, and all that the features need")];
    }
    lacking
}

fn headers(Facts { release, headers, .. }: &Facts) -> Finding {
    let broken = |text: String, fix: &str| fault("headers", Broken, text, fix);
    let tree = format!("/lib/modules/{release}/build");
    let lacking = || format!("{tree} lacks the Rust metadata");
    match headers {
        Headers::Absent => broken(
            format!("there is no {tree}"),
            &format!(
                "install the kernel's headers (linux-headers-{release} on Debian and Ubuntu, \
                 linux-headers on Arch), or link that path to the kernel's build tree"
            ),
        ),
        Headers::Unbuilt => broken(format!("{tree} has no Module.symvers"), "build that kernel"),
        Headers::WithMetadata(folder) => {
            good("headers", format!("with the Rust metadata, in {}", folder.display()))
        }
        Headers::WithSource(source) => {
            good("headers", format!("the Rust metadata can be made from {}", source.display()))
        }
        Headers::LinkingToPackage => {
            let fix = format!("install linux-lib-rust-{release}, or let the build download it");
            fault("headers", Limited, lacking(), &fix)
        }
        Headers::Bare if release.contains("+deb") => {
            let fix = "install this kernel's linux-source package, or let the build download it";
            fault("headers", Limited, lacking(), fix)
        }
        Headers::Bare => broken(
            format!("{}, and there is no source to make it from", lacking()),
            "name the folder or archive of this kernel's source with KERNEL_SOURCE=",
        ),
    }
}

fn bindgen(facts: &Facts) -> Option<Finding> {
    let fix = "install bindgen (rust-bindgen on Arch), or name it with BINDGEN=";
    (!facts.has_bindgen).then(|| fault("bindgen", Broken, "there is none", fix))
}

fn compiler(facts: &Facts, wanted: &str) -> Finding {
    if facts.compilers.iter().any(|version| version == wanted) {
        return good("compiler", format!("{wanted}, which built the kernel"));
    }
    let found = facts.compilers.first().map_or("no rustc", String::as_str);
    let text = format!("the kernel was built with {wanted}, and here is {found}");
    let fix = "install that very rustc from the kernel's distribution, or name it with RUSTC=";
    fault("compiler", Broken, text, fix)
}

fn signature(facts: &Facts) -> Option<Finding> {
    let fix = "install through DKMS, which signs; enrol its key with \
        `mokutil --import /var/lib/dkms/mok.pub`, and reboot";
    let text = "this kernel loads only signed modules, as under Secure Boot";
    facts.needs_signature.then(|| match facts.installed {
        Some(Installed { is_signed: true, .. }) => {
            let fix =
                "if modprobe says that the key was rejected, enrol it with `mokutil --import`";
            fault("signature", Limited, format!("{text}, and the module is signed"), fix)
        }
        Some(_) => fault("signature", Broken, format!("{text}, and the module is not"), fix),
        None => fault("signature", Broken, text, fix),
    })
}

fn module(facts: &Facts) -> Finding {
    let broken = |text: &str, fix| fault("module", Broken, text, fix);
    match (&facts.device, &facts.installed) {
        (Device::Absent, None) => broken("not installed for this kernel", INSTALL),
        (Device::Absent, Some(Installed { path, .. })) => {
            broken(&format!("not loaded; it is in {path}"), "run `modprobe rust_unwind` as root")
        }
        (Device::NoNode, _) => broken(
            "loaded, but there is no /dev/rust_unwind",
            "mount devtmpfs on /dev, or give the container that device",
        ),
        (Device::Failed(error), _) => broken(error, "see what `dmesg` says, and reload the module"),
        _ => good("module", "loaded"),
    }
}

fn abi(facts: &Facts) -> Option<Finding> {
    let ours = uapi::RUST_UNWIND_ABI_VERSION;
    let features = match facts.device {
        Device::Open { features } => features,
        Device::OtherAbi(version) => {
            let text = format!("the module has version {version}, and this runwind {ours}");
            return Some(fault("ABI", Broken, text, RELOAD));
        }
        _ => return None,
    };
    let lacking = FEATURES.into_iter().filter(|&(option, feature, _)| {
        features & u64::from(feature) == 0 && facts.option(option).is_some()
    });
    Some(match lacking.map(|(.., user)| user).collect::<Vec<_>>().join(", ") {
        users if users.is_empty() => good("ABI", format!("version {ours}")),
        users => fault("ABI", Limited, format!("the module is too old for {users}"), RELOAD),
    })
}

fn privilege(facts: &Facts) -> Finding {
    let broken = |text, fix| fault("privilege", Broken, text, fix);
    if facts.is_in_user_namespace {
        broken("this is a user namespace, where root gains nothing", "run runwind outside it")
    } else if !facts.has_sys_admin {
        broken("no CAP_SYS_ADMIN", "use sudo; in a container, add that capability")
    } else if matches!(facts.device, Device::Forbidden) {
        broken("no permission to open /dev/rust_unwind", "run as root, and allow that device")
    } else {
        good("privilege", "CAP_SYS_ADMIN")
    }
}

fn kernel_stacks(facts: &Facts) -> Option<Finding> {
    if facts.hides_kernel {
        let text = "lockdown hides kernel stacks, and forbids probes in the kernel";
        return Some(fault("lockdown", Limited, text, "boot with lockdown=integrity"));
    }
    let text = "kernel.kptr_restrict hides the addresses of kernel functions";
    let fix = "run `sysctl kernel.kptr_restrict=1`";
    facts.hides_symbols.then(|| fault("symbols", Limited, text, fix))
}

#[cfg(test)]
mod tests;
