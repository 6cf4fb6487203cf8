// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Each bad argument or section gets its own errno, and nothing is logged.

use std::process::Command;

use runwind_client::{uapi, Config, Content, Errno, Segment, Session, Target};
use runwind_core::arch::Arch;
use runwind_core::sframe::{Abi, Header};
use runwind_elf::encode::{Encoder, Format};

use super::{raw, refusal, stub};
use crate::support::run;

const SEGMENTS: [Segment; 1] = [Segment { file_offset: 0, size: 1, section_offset: 0 }];

fn kernel_log() -> String {
    run(&mut Command::new("dmesg")).success().stdout
}

#[test]
fn sizes_and_flags_are_checked() {
    let session = Session::open().unwrap();
    let query = |size: u32, flags: u32, unknown_field: u32| {
        let mut words = [0u32; 2048];
        (words[0], words[1], words[20]) = (size, flags, unknown_field);
        raw(&session, uapi::RUST_UNWIND_QUERY, &mut words).map(|()| (words[0], words[2]))
    };
    assert_eq!(query(40, 0, 0), Ok((40, 1)));
    assert_eq!(query(128, 0, 0), Ok((128, 1)));
    assert_eq!(query(128, 0, 1), Err(Errno::E2BIG));
    assert_eq!(query(8192, 0, 0), Err(Errno::E2BIG));
    assert_eq!(query(36, 0, 0), Err(Errno::EINVAL));
    assert_eq!(query(40, 1, 0), Err(Errno::EINVAL));
    assert_eq!(raw(&session, 0xbdff, &mut [8u32, 0]), Err(Errno::ENOTTY));
    for command in uapi::RUST_UNWIND_QUERY..=uapi::RUST_UNWIND_FORGET_OBJECT {
        assert_eq!(raw(&session, command, std::ptr::null_mut::<u8>()), Err(Errno::EFAULT));
    }
}

/// Programs that were built against the first release send exactly these.
#[test]
fn the_first_release_s_commands_and_sizes_are_accepted() {
    let session = Session::open().unwrap();
    let sizes = [40, 24, 40, 40, 32, 40, 48, 48, 48, 32, 24, 16, 8, 32, 96];
    for (command, size) in (0xbd00..).zip(sizes) {
        let mut words = [0u32; 32];
        words[0] = size;
        // An empty range is the one thing here that is refused as an invalid argument.
        words[4] = u32::from(command == 0xbd02);
        let result = raw(&session, command, &mut words);
        assert!(
            !matches!(result, Err(Errno::EINVAL | Errno::E2BIG | Errno::ENOTTY)),
            "{command:#x}"
        );
    }
}

#[test]
fn each_kind_of_malformed_section_has_its_errno() {
    let session = Session::open().unwrap();
    let (object, _) = session.find_object(stub::text().start).unwrap();
    let good = stub::section(0);
    let with = |offset: usize, byte: u8| {
        let mut section = good.clone();
        section[offset] = byte;
        section
    };
    let first_function_info = 28 + 32 + 2;
    let cases = [
        (with(0, 0), Errno::ENOEXEC),
        (with(2, 9), Errno::EPROTONOSUPPORT),
        (with(3, 0x80), Errno::EPROTONOSUPPORT),
        (with(4, 99), Errno::EMEDIUMTYPE),
        (good[..good.len() - 1].to_vec(), Errno::ENODATA),
        (good[..10].to_vec(), Errno::ENODATA),
        (with(first_function_info, 0x0f), Errno::EBADMSG),
    ];

    let log = kernel_log();
    for (section, errno) in &cases {
        assert_eq!(refusal(session.register_range(stub::text(), section)), *errno);
        assert_eq!(refusal(session.register_section(object, &SEGMENTS, section, 0)), *errno);
        assert_eq!(refusal(session.upload_table(object, &SEGMENTS, section)), *errno);
    }
    let new_lines = kernel_log().lines().count() - log.lines().count();
    assert!(new_lines < cases.len(), "the refusals were logged");
    session.upload_table(object, &SEGMENTS, &good).unwrap();
}

#[test]
fn only_an_uploaded_table_may_be_extended() {
    let session = Session::open().unwrap();
    let (object, _) = session.find_object(stub::text().start).unwrap();
    let mut section = stub::section(0);
    section[3] |= Header::EXTENDED;
    let errno = Errno::EPROTONOSUPPORT;
    assert_eq!(refusal(session.register_range(stub::text(), &section)), errno);
    assert_eq!(refusal(session.register_section(object, &SEGMENTS, &section, 0)), errno);
    session.upload_table(object, &SEGMENTS, &section).unwrap();
}

#[test]
fn a_section_of_each_other_abi_is_refused_as_such() {
    let session = Session::open().unwrap();
    let (object, _) = session.find_object(stub::text().start).unwrap();
    for abi in [Abi::Amd64, Abi::Aarch64Little, Abi::Aarch64Big, Abi::S390x] {
        let section = Encoder::new(Format::new(abi)).finish(0).unwrap();
        for result in [
            session.register_range(stub::text(), &section),
            session.register_section(object, &SEGMENTS, &section, 0),
            session.upload_table(object, &SEGMENTS, &section),
        ] {
            assert_eq!(result.is_ok(), abi == stub::Native::ABI, "{abi:?}: {result:?}");
            let Err(error) = result else { continue };
            assert_eq!(error.errno(), Some(Errno::EMEDIUMTYPE), "{abi:?}");
            assert!(error.to_string().ends_with("is for another architecture"), "{error}");
        }
    }
}

#[test]
fn limits_are_enforced() {
    let session = Session::open().unwrap();
    let info = session.info().unwrap();
    let configure =
        |depth, ring_size| session.configure(Config { depth, ring_size, ..Config::default() });
    assert_eq!(configure(0, 0).unwrap().depth, 1024);
    assert_eq!(refusal(configure(info.max_depth + 1, 0)), Errno::ERANGE);
    assert_eq!(refusal(configure(0, info.max_ring_size + 1)), Errno::ERANGE);
    assert_eq!(refusal(configure(0, 8)), Errno::ERANGE);
    for frequency in [0, info.max_frequency + 1] {
        assert_eq!(refusal(session.start(Target::AllCpus, frequency)), Errno::ERANGE);
    }
    let huge = vec![0; info.max_section_size as usize + 1];
    assert_eq!(refusal(session.upload_table(1, &SEGMENTS, &huge)), Errno::EFBIG);
    assert_eq!(refusal(session.upload_table(1, &[], &stub::section(0))), Errno::ERANGE);

    session.start(Target::AllCpus, 1).unwrap();
    assert_eq!(refusal(session.start(Target::AllCpus, 1)), Errno::EEXIST);
    assert_eq!(refusal(configure(1, 0)), Errno::EBUSY);
    assert_eq!(refusal(session.unwind_thread(i32::MAX as u32)), Errno::ESRCH);
}

#[test]
fn an_object_is_a_mapped_file_and_is_handed_over_once() {
    let session = Session::open().unwrap();
    assert_eq!(refusal(session.find_object(0)), Errno::EFAULT);
    assert_eq!(refusal(session.find_object(stub::Pages::anonymous(1).address + 1)), Errno::ENOENT);
    assert_eq!(refusal(session.open_object(1)), Errno::ENOENT);

    let (id, _) = session.find_object(stub::text().start).unwrap();
    assert_eq!(refusal(session.unregister_section(id)), Errno::ENOENT);
    let object = session.open_object(id).unwrap();
    assert_eq!(object.name, std::env::current_exe().unwrap());
    let Content::File(file) = object.content else { panic!("{:?}", object.content) };
    assert_eq!(file.metadata().unwrap().len(), object.name.metadata().unwrap().len());
    assert!(file.set_len(0).is_err(), "the descriptor is writable");
    assert_eq!(refusal(session.open_object(id)), Errno::EALREADY);
}
