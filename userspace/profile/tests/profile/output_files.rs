// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What happens to the path that an output is given.

use std::fs;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{symlink, FileTypeExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::process::Command;

use runwind_profile::recording::Reader;
use runwind_profile::{Format, Output};

use crate::support::Profile;

fn profile() -> Profile {
    Profile::of(&[("main", 1)])
}

#[test]
fn an_unfinished_output_leaves_the_folder_as_it_was() {
    // Enough to overflow any buffer.
    let profile = Profile::of(&[("main", 20_000)]);
    for (extension, _) in Format::ALL {
        let folder = tempfile::tempdir().unwrap();
        let old = folder.path().join("old").with_extension(extension);
        fs::write(&old, "precious").unwrap();
        for path in [&old, &folder.path().join("new").with_extension(extension)] {
            profile.write_to(&mut Output::create(path).unwrap());
        }
        assert_eq!(fs::read_to_string(&old).unwrap(), "precious");
        assert_eq!(fs::read_dir(&folder).unwrap().count(), 1);
    }
}

#[test]
fn every_output_is_private() {
    for (extension, format) in Format::ALL {
        let folder = tempfile::tempdir().unwrap();
        let [new, old] =
            ["new", "old"].map(|name| folder.path().join(name).with_extension(extension));
        fs::write(&old, "old").unwrap();
        fs::set_permissions(&old, fs::Permissions::from_mode(0o644)).unwrap();
        for path in [new, old] {
            profile().save(&path, format);
            assert_eq!(fs::metadata(&path).unwrap().permissions().mode() & 0o777, 0o600);
        }
    }
}

#[test]
fn a_recording_is_readable_after_each_flush() {
    for (old, written) in [(None, "out"), (Some(""), "out"), (Some("precious"), "out.partial")] {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("out");
        old.inspect(|old| fs::write(&path, old).unwrap());
        let mut profile = profile();
        let mut output = Output::create(&path).unwrap();
        for round in 1..=3 {
            profile.lost = round * 10;
            profile.write_to(&mut output);
            output.flush().unwrap();

            let mut reader =
                Reader::new(fs::File::open(folder.path().join(written)).unwrap()).unwrap();
            let samples = std::iter::from_fn(|| reader.next_sample().unwrap()).count() as u64;
            assert_eq!((samples, reader.lost(), reader.is_cut()), (round, round * 10, true));
        }
        output.finish(&profile.tables).unwrap();
        assert!(fs::read(&path).unwrap().starts_with(b"RUNWIND"));
        assert_eq!(fs::read_dir(&folder).unwrap().count(), 1);
    }
}

#[test]
fn failed_runs_harm_neither_the_old_file_nor_each_other() {
    let folder = tempfile::tempdir().unwrap();
    let at = |name: &str| folder.path().join(name);
    fs::write(at("a.jsonl"), "precious").unwrap();
    symlink("a.jsonl", at("link.jsonl")).unwrap();
    for (name, count) in [("a.jsonl", 1), ("link.jsonl", 2)] {
        let mut output = Output::create(&at(name)).unwrap();
        Profile::of(&[("main", count)]).write_to(&mut output);
        output.flush().unwrap();
    }
    assert_eq!(fs::read_to_string(at("a.jsonl")).unwrap(), "precious");
    let lines = |name| fs::read_to_string(at(name)).unwrap().lines().count();
    assert_eq!(["a.jsonl.partial", "a.jsonl.partial2"].map(lines), [1, 2]);
}

#[test]
fn an_open_file_is_filled_only_at_the_end() {
    let mut file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, "longer than what replaces it").unwrap();
    let path = PathBuf::from(format!("/dev/fd/{}", file.as_raw_fd()));
    Profile::of(&[("main", 20_000)]).write_to(&mut Output::create(&path).unwrap());
    assert_eq!(fs::read_to_string(&file).unwrap(), "longer than what replaces it");
    profile().save(&path, Format::Folded);
    assert_eq!(std::io::read_to_string(&mut file).unwrap(), "prog;main 1\n");
}

#[test]
fn a_fifo_is_written_through() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("pipe");
    assert!(Command::new("mkfifo").arg(&path).status().unwrap().success());
    std::thread::scope(|scope| {
        let reader = scope.spawn(|| fs::read_to_string(&path).unwrap());
        profile().save(&path, Format::Folded);
        assert_eq!(reader.join().unwrap(), "prog;main 1\n");
    });
    assert!(fs::metadata(&path).unwrap().file_type().is_fifo());
}

#[test]
fn a_link_is_written_through_once_there_is_something_to_write() {
    let folder = tempfile::tempdir().unwrap();
    let (link, target) = (folder.path().join("link"), folder.path().join("target"));
    symlink(&target, &link).unwrap();
    drop(Output::create(&link).unwrap());
    assert!(!target.exists());
    fs::write(&target, "longer than what replaces it").unwrap();
    drop(Output::create(&link).unwrap());
    assert_eq!(fs::read_to_string(&target).unwrap(), "longer than what replaces it");
    profile().save(&link, Format::Folded);
    assert_eq!(fs::read_to_string(&target).unwrap(), "prog;main 1\n");
    assert!(link.is_symlink());
}

#[test]
fn a_path_that_cannot_be_written_fails_at_once() {
    let folder = tempfile::tempdir().unwrap();
    for path in [folder.path(), &folder.path().join("missing/out.svg")] {
        let error = Output::create(path).err().unwrap();
        assert_eq!(error.to_string(), format!("cannot write {}", path.display()));
    }
}

#[test]
fn a_full_disk_is_an_error() {
    let profile = profile();
    for (_, format) in Format::ALL {
        let mut output = Output::with_format(Path::new("/dev/full"), format).unwrap();
        profile.write_to(&mut output);
        let error = output.finish(&profile.tables).unwrap_err();
        let cause = std::error::Error::source(&error).unwrap().to_string();
        assert!(cause.contains("No space left"), "{cause}");
    }
}
