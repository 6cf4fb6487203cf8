// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Probes in the kernel. The expected values are those in probes/system.c.

use nix::libc;
use serde_json::json;

use super::*;

fn assert_arguments(options: &[&OsStr]) {
    let second = by_arch("%si", "%x1", "%r3");
    let open = format!(
        "kernel:do_sys_openat2:entry path=filename:string@user dfd how->flags same=filename:ustring \
         first=+u0({second}):u8 as_user=how->flags@user banner=@linux_banner:string user_banner=@linux_banner:ustring"
    );
    let specs = [
        &open,
        "kernel:do_sys_openat2:return $retval",
        "kernel:do_sched_setscheduler:entry policy param->sched_priority@user",
        "kernel:vfs_write:entry count text=buf:ustring name=file->f_path.dentry->d_name.name:string",
        "kernel:vfs_write:return $retval",
    ];
    let (hits, _) = probe_with(options, &program("probes/system"), &specs);
    let within = |probe, caller| {
        of(&hits, probe).into_iter().filter(|hit| hit.has(caller)).collect::<Vec<_>>()
    };
    let each = |hits: &[&Hit], name: &str| {
        hits.iter().map(|hit| hit.args()[name].clone()).collect::<Vec<_>>()
    };

    let (opens, fault) = (within("openat2:entry", "open_missing"), json!({ "error": "fault" }));
    assert_eq!(each(&opens, "path"), [json!("/no/such/file"), fault.clone()]);
    assert_eq!(each(&opens, "same"), each(&opens, "path"));
    assert_eq!(each(&opens, "first"), [json!(b'/'), fault.clone()]);
    assert_eq!(each(&opens, "dfd"), [libc::AT_FDCWD; 2]);
    assert_ne!(opens[0].args()["how->flags"].as_i64().unwrap() & i64::from(libc::O_NOCTTY), 0);
    assert!(opens[0].args()["banner"].as_str().unwrap().starts_with("Linux version "));
    // On s390x the program could have memory at these addresses, but this one has none.
    assert_eq!([&opens[0].args()["as_user"], &opens[0].args()["user_banner"]], [&fault; 2]);
    assert_eq!(
        each(&within("openat2:return", "open_missing"), "$retval"),
        [-libc::ENOENT, -libc::EFAULT]
    );

    let expected = json!({ "policy": libc::SCHED_FIFO, "param->sched_priority": 1234 });
    assert_eq!(*within("setscheduler:entry", "set_priority")[0].args(), expected);

    let (writes, sizes) = (of(&hits, "vfs_write:entry"), Vec::from_iter(1..=10));
    assert_eq!(each(&writes, "count"), sizes);
    assert_eq!(each(&of(&hits, "vfs_write:return"), "$retval"), sizes);
    assert_eq!([&writes[0].args()["text"], &writes[0].args()["name"]], ["0123456789", "null"]);
    for hit in of(&hits, "vfs_write:return").into_iter().chain(writes) {
        hit.assert_chain(&format!("{MAIN};write_often;**"));
        let [.., caller, probed] = &hit.kernel[..] else { panic!("{}", hit.sample) };
        assert!(
            probed == "vfs_write" && caller.contains("sys_write") && hit.has_kernel(SYSTEM_CALL),
            "{}",
            hit.sample
        );
    }
}

const BTF_FOLDERS: &[&str] = &["/sys/kernel/btf"];
const DWARF_FOLDERS: &[&str] = &["/boot", "/lib/modules", "/usr/lib/debug"];

/// Covers those of `folders` that exist with empty ones, until the result is dropped.
fn hide(folders: &[&str]) -> Vec<Undo> {
    let cover = |folder: &&str| {
        run(Command::new("mount").args(["-t", "tmpfs", "tmpfs", folder])).success();
        Undo(format!("umount {folder}"))
    };
    folders.iter().filter(|folder| Path::new(folder).exists()).map(cover).collect()
}

/// Shows that the arguments were found through `source`, as they are not without it.
fn assert_arguments_need(source: &[&str]) {
    let (_hidden, system) = (hide(source), program("probes/system"));
    let refused = run(command(&system, &["kernel:vfs_write:entry count"]).arg(&system));
    refused.assert_error(1, &["--vmlinux or --btf"]);
}

#[test]
fn arguments_from_dwarf() {
    let _hidden = hide(BTF_FOLDERS);
    assert_arguments(&[]);
    assert_arguments_need(DWARF_FOLDERS);
}

#[test]
fn arguments_from_btf() {
    let _hidden = hide(DWARF_FOLDERS);
    if Path::new("/sys/kernel/btf/vmlinux").exists() {
        assert_arguments(&[]);
    } else {
        let btf = program(&format!("probes/{}.btf", std::env::var("RUST_UNWIND_KERNEL").unwrap()));
        assert_arguments(&["--btf".as_ref(), btf.as_ref()]);
    }
    assert_arguments_need(BTF_FOLDERS);
}

#[test]
fn offsets() {
    let system = program("probes/system");
    let (hits, _) = probe_with(&[], &system, &["kernel:vfs_write:+1?"]);
    let mut offsets: Vec<_> = hits.iter().map(|hit| hex(&hit.text("offset")[1..])).collect();
    offsets.truncate(hits.len() / 10);
    assert!(hits.len() % 10 == 0 && offsets.len() >= 2 && offsets.is_sorted(), "{offsets:x?}");

    let pair = offsets.windows(2).find(|pair| pair[1] - pair[0] > 1).unwrap();
    let refused =
        run(command(&system, &[&format!("kernel:vfs_write:+{}", pair[0] + 1)]).arg(&system));
    refused.assert_error(1, &[&format!("the nearest are +{:#x} and +{:#x}", pair[0], pair[1])]);
}

/// Some of these are pushes of one byte, which the breakpoint's own byte seems to be past.
#[cfg(target_arch = "x86_64")]
#[test]
fn each_instruction_of_a_prologue_has_its_callers() {
    let (hits, _) = probe_with(&[], &program("probes/system"), &["kernel:vfs_write:+?"]);
    assert!(hits.len() >= 50, "{}", hits.len());
    for hit in hits {
        let [.., caller, _] = &hit.kernel[..] else { panic!("{}", hit.sample) };
        assert!(caller.contains("sys_write") && hit.has_kernel(SYSTEM_CALL), "{}", hit.sample);
    }
}

/// Each of these runs again because of the walk that its hit asks for.
#[test]
fn probes_on_the_way_back_to_user_mode_let_the_thread_out() {
    let specs =
        ["kernel:task_work_run:entry", "kernel:task_work_run:return", "kernel:vfs_write:entry"];
    let (hits, _) = probe_with(&[], &program("probes/system"), &specs);
    let writes = of(&hits, "vfs_write:entry");
    assert_eq!(writes.len(), 10);
    writes.iter().for_each(|hit| hit.assert_chain(&format!("{MAIN};write_often;**")));
    assert!(hits.len() < 2000, "{}", hits.len());
}

#[test]
fn another_kernel_s_debug_information_is_refused() {
    let system = program("probes/system");
    let refused = run(command(&system, &["kernel:vfs_write:entry count"])
        .arg("--vmlinux")
        .args([&system; 2]));
    refused.assert_error(1, &["not the kernel that is running"]);
}

/// No test kernel has a module that could be probed, so kallsyms is made to say that one has `vfs_write`.
#[test]
fn arguments_from_a_module_s_btf() {
    let kernel = std::env::var("RUST_UNWIND_KERNEL").unwrap();
    if kernel.contains("-stock-") {
        return println!("skipped: the module's BTF is made for a test kernel");
    }
    let folder = scratch();
    for (made, name) in [("btf", "vmlinux"), ("module.btf", "planted")] {
        std::fs::copy(program(&format!("probes/{kernel}.{made}")), folder.path().join(name))
            .unwrap();
    }
    let symbols = std::fs::read_to_string("/proc/kallsyms").unwrap();
    let listing = folder.path().join("kallsyms");
    std::fs::write(&listing, symbols.replace(" vfs_write\n", " vfs_write\t[planted]\n")).unwrap();
    run(Command::new("mount").arg("--bind").arg(listing).arg("/proc/kallsyms")).success();
    let _undo = Undo("umount /proc/kallsyms".into());

    let (btf, spec) = (
        folder.path().join("vmlinux"),
        "kernel:vfs_write:entry size_in_module at->offset_in_module",
    );
    let (hits, _) =
        probe_with(&["--btf".as_ref(), btf.as_ref()], &program("probes/system"), &[spec]);
    let expected = (1..=10).map(|size| json!({"size_in_module": size, "at->offset_in_module": 0}));
    assert_eq!(Vec::from_iter(hits.iter().map(|hit| hit.args().clone())), Vec::from_iter(expected));
}
