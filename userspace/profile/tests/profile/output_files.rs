// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What happens to the path that an output is given.

use std::fs;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{symlink, FileTypeExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::process::Command;

use runwind_profile::recording::Reader;
use runwind_profile::{Format, Output};

use crate::support::{create_output, Profile};

fn profile() -> Profile {
    Profile::of(&[("main", 1)])
}

fn names_in(folder: &Path) -> Vec<String> {
    let entries = fs::read_dir(folder).unwrap();
    let mut names =
        Vec::from_iter(entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()));
    names.sort();
    names
}

/// A run that has begun, and has written `count` samples.
fn begin(path: &Path, count: usize) -> Output {
    let mut output = create_output(path).unwrap();
    Profile::of(&[("main", count)]).write_to(&mut output);
    output.flush().unwrap();
    output
}

fn end(output: Output) {
    output.finish(&profile().tables).unwrap();
}

/// Of a recording or of folded stacks, which must be whole.
fn samples_in(path: &Path) -> usize {
    let bytes = fs::read(path).unwrap();
    if let Some(count) = bytes.strip_prefix(b"prog;main ") {
        return String::from_utf8_lossy(count).trim().parse().unwrap();
    }
    let mut reader = Reader::new(&bytes[..]).unwrap();
    let count = std::iter::from_fn(|| reader.next_sample().unwrap()).count();
    assert_eq!(reader.metadata().flaws, Default::default());
    count
}

#[test]
fn a_recording_that_is_replaced_is_kept_and_other_formats_are_not() {
    let folder = tempfile::tempdir().unwrap();
    let at = |name: &str| folder.path().join(name);
    for count in 1..=3 {
        end(begin(&at("a.data"), count));
        end(begin(&at("a.folded"), count));
    }
    assert_eq!(names_in(folder.path()), ["a.data", "a.data.old", "a.folded"]);
    assert_eq!(["a.data", "a.data.old"].map(|name| samples_in(&at(name))), [3, 2]);
    profile().save(&at("a.data"), Format::Folded);
    assert_eq!(samples_in(&at("a.data.old")), 3);
}

#[test]
fn runs_that_overlap_all_keep_their_samples_and_the_last_has_the_name() {
    for name in ["a.data", "a.folded"] {
        for order in [[1, 2, 3], [1, 3, 2], [2, 1, 3], [2, 3, 1], [3, 1, 2], [3, 2, 1]] {
            let folder = tempfile::tempdir().unwrap();
            let path = folder.path().join(name);
            let mut runs = [1, 2, 3].map(|count| Some(begin(&path, count)));
            order.iter().for_each(|count| end(runs[count - 1].take().unwrap()));

            let names = names_in(folder.path());
            let mut counts =
                Vec::from_iter(names.iter().map(|name| samples_in(&folder.path().join(name))));
            assert_eq!(counts[0], order[2], "{names:?}");
            counts.sort();
            assert_eq!(counts, [1, 2, 3], "{order:?}: {names:?}");
            assert!(names[1..].iter().all(|name| name.contains(".old")), "{names:?}");
        }
    }
}

#[test]
fn an_output_outlasts_its_folder() {
    for extension in ["data", "folded"] {
        let root = tempfile::tempdir().unwrap();
        let folder = root.path().join("build");
        let name = format!("outlasts-{}.{extension}", std::process::id());
        let path = folder.join(&name);
        fs::create_dir(&folder).unwrap();
        let output = begin(&path, 5);
        fs::remove_dir_all(&folder).unwrap();
        fs::create_dir(&folder).unwrap();
        end(output);
        assert_eq!((samples_in(&path), names_in(&folder).len()), (5, 1));

        let mut output = create_output(&path).unwrap();
        fs::remove_dir_all(&folder).unwrap();
        profile().write_to(&mut output);
        output.flush().unwrap();
        let error = output.finish(&profile().tables).unwrap_err().to_string();
        let rescued = std::env::temp_dir().join(name + ".partial");
        assert!(error.ends_with(&format!(" are in {})", rescued.display())), "{error}");
        assert_eq!(samples_in(&rescued), 1);
        fs::remove_file(rescued).unwrap();
    }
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
            profile.write_to(&mut create_output(path).unwrap());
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
        let mut output = create_output(&path).unwrap();
        for round in 1..=3 {
            profile.losses.samples = round * 10;
            profile.write_to(&mut output);
            output.flush().unwrap();

            let mut reader =
                Reader::new(fs::File::open(folder.path().join(written)).unwrap()).unwrap();
            let samples = std::iter::from_fn(|| reader.next_sample().unwrap()).count() as u64;
            assert_eq!(
                (samples, reader.metadata().losses.samples, reader.metadata().flaws.is_cut),
                (round, round * 10, true)
            );
        }
        output.finish(&profile.tables).unwrap();
        assert!(fs::read(&path).unwrap().starts_with(b"RUNWIND"));
        let expected = if written == "out" { &["out"][..] } else { &["out", "out.old"] };
        assert_eq!(names_in(folder.path()), expected);
    }
}

#[test]
fn failed_runs_harm_neither_the_old_file_nor_each_other() {
    let folder = tempfile::tempdir().unwrap();
    let at = |name: &str| folder.path().join(name);
    fs::write(at("a.jsonl"), "precious").unwrap();
    symlink("a.jsonl", at("link.jsonl")).unwrap();
    for (name, count) in [("a.jsonl", 1), ("link.jsonl", 2)] {
        let mut output = create_output(&at(name)).unwrap();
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
    Profile::of(&[("main", 20_000)]).write_to(&mut create_output(&path).unwrap());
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
    drop(create_output(&link).unwrap());
    assert!(!target.exists());
    fs::write(&target, "longer than what replaces it").unwrap();
    drop(create_output(&link).unwrap());
    assert_eq!(fs::read_to_string(&target).unwrap(), "longer than what replaces it");
    profile().save(&link, Format::Folded);
    assert_eq!(fs::read_to_string(&target).unwrap(), "prog;main 1\n");
    assert!(link.is_symlink());
}

#[test]
fn a_path_that_cannot_be_written_fails_at_once() {
    let folder = tempfile::tempdir().unwrap();
    for path in [folder.path(), &folder.path().join("missing/out.svg")] {
        let error = create_output(path).err().unwrap();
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
