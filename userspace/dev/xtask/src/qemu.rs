// SPDX-License-Identifier: GPL-2.0 OR MIT

//! QEMU's command line.

use std::fs;
use std::path::Path;

use nix::unistd::{access, AccessFlags};

use crate::guest::{Arch, Flavour, Guest, Parts};

const KERNEL_OPTIONS: &str = "loglevel=5 panic=-1 oops=panic panic_on_warn=1 softlockup_panic=1 \
    hung_task_panic=1 root=host rootfstype=9p ro rootflags=trans=virtio,cache=loose,msize=512000";

pub struct Qemu {
    arguments: Vec<String>,
    kernel_options: Vec<String>,
    /// The suffix of virtio devices' names.
    bus: &'static str,
}

/// `/dev/kvm` can exist without working, as in some nested guests.
fn has_kvm() -> bool {
    let cpuinfo = fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
    let has_extension = cpuinfo.split_whitespace().any(|flag| flag == "vmx" || flag == "svm");
    has_extension && access("/dev/kvm", AccessFlags::W_OK).is_ok()
}

/// A path as the value in a list of options.
fn escape(path: &Path) -> String {
    path.display().to_string().replace(',', ",,")
}

impl Qemu {
    /// With `counts_instructions`, each of the guest's nanoseconds is one instruction.
    pub fn new(
        guest: &Guest,
        parts: &Parts,
        counts_instructions: bool,
        plugin: Option<&str>,
    ) -> Self {
        let emulator = if counts_instructions {
            "-accel tcg -icount shift=0,sleep=off"
        } else {
            "-accel tcg,thread=multi"
        };
        let x86_options = "console=ttyS0 tsc=reliable no_timer_check";
        let (accelerator, machine, bus, options) = match guest.arch {
            Arch::X86_64 if !counts_instructions && plugin.is_none() && has_kvm() => {
                ("-accel kvm", "-cpu host", "pci", x86_options)
            }
            Arch::X86_64 => (emulator, "-cpu max,la57=off", "pci", x86_options),
            // The architected algorithm for pointer authentication is very slow to emulate.
            Arch::Arm64 => (
                emulator,
                "-machine virt -cpu max,pauth-impdef=on,sve-max-vq=2,sme=off",
                "device",
                "console=ttyAMA0",
            ),
            Arch::S390x => {
                (emulator, "-machine s390-ccw-virtio -cpu max", "ccw", "console=ttysclp0")
            }
        };
        let mut qemu = Self { arguments: Vec::new(), kernel_options: vec![options.into()], bus };
        qemu.add_words(&format!("{accelerator} {machine} -smp {} -m 2G", guest.cpus));
        qemu.add_words(&format!(
            "-nodefaults -display none -no-reboot -device virtio-serial-{bus}"
        ));
        qemu.add("-kernel", parts.image.display());
        if let Some(plugin) = plugin {
            qemu.add("-plugin", plugin);
        }
        qemu.adapt_to(guest.flavour, parts);
        qemu
    }

    fn adapt_to(&mut self, flavour: Flavour, parts: &Parts) {
        match flavour {
            Flavour::Test | Flavour::Rt => {}
            Flavour::Debug => {
                // Each allocation saves its stack, so ACPI would take minutes over the PCI bus.
                self.add("-global", "PIIX4_PM.acpi-root-pci-hotplug=off");
                self.add("-global", "PIIX4_PM.acpi-pci-hotplug-with-bridge-support=off");
                self.tell_kernel("pci=noacpi");
                self.tell_kernel(
                    "sysctl.kernel.watchdog_thresh=60 rcupdate.rcu_cpu_stall_timeout=120",
                );
                // A debugged cache has no sheaves, whose stale pointers hide leaks from kmemleak.
                self.tell_kernel("slab_debug=Z");
            }
            Flavour::Stock => {
                self.add("-initrd", parts.kernel.join("initramfs.cpio").display());
                // A test maps the registers of a device that has a driver.
                self.tell_kernel("iomem=relaxed");
            }
        }
    }

    fn add(&mut self, option: &str, value: impl ToString) {
        self.arguments.extend([option.to_owned(), value.to_string()]);
    }

    fn add_words(&mut self, words: &str) {
        self.arguments.extend(words.split(' ').map(String::from));
    }

    fn tell_kernel(&mut self, options: &str) {
        self.kernel_options.push(options.into());
    }

    /// Lets the guest mount `folder` over 9p, by `tag`.
    pub fn share(&mut self, tag: &str, folder: &Path, is_read_only: bool) {
        let (path, read_only) = (escape(folder), if is_read_only { "on" } else { "off" });
        let policy = format!("security_model=none,multidevs=remap,readonly={read_only}");
        self.add("-fsdev", format!("local,id={tag},path={path},{policy}"));
        self.add("-device", format!("virtio-9p-{},fsdev={tag},mount_tag={tag}", self.bus));
    }

    /// Connects the guest's three ports to QEMU's own input and to two files.
    pub fn connect(&mut self, stdout: &Path, stderr: &Path) {
        let file = |path| format!("file,path={}", escape(path));
        for (number, backend) in (1..).zip(["stdio,signal=off".into(), file(stdout), file(stderr)])
        {
            self.add("-chardev", format!("{backend},id=port{number}"));
            self.add("-device", format!("virtserialport,chardev=port{number},nr={number}"));
        }
    }

    /// The arguments for a boot that runs `init`, and writes the kernel's messages to `console`.
    pub fn arguments(mut self, init: &str, console: &Path) -> Vec<String> {
        self.add("-serial", format!("file:{}", console.display()));
        self.add(
            "-append",
            format!("{} {KERNEL_OPTIONS} init={init}", self.kernel_options.join(" ")),
        );
        self.arguments
    }
}
