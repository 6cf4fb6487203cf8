// SPDX-License-Identifier: GPL-2.0 OR MIT

//! `runwind sframe dump`, on sections that binutils 2.40 to 2.46 wrote and printed.

use std::path::Path;

use crate::sframe::Shell;

/// The lines about functions and rows, as words. Older versions print a fixed RA as `u`.
fn parsed_rows(dump: &str, has_fixed_ra: bool) -> Vec<Vec<&str>> {
    let lines = dump.lines().skip_while(|line| !line.contains("Function Index"));
    let mut rows: Vec<Vec<_>> = lines.map(|line| line.split_whitespace().collect()).collect();
    for row in &mut rows {
        if let ([_, _, _, ra @ "u"], true) = (&mut row[..], has_fixed_ra) {
            *ra = "f";
        }
    }
    rows
}

#[test]
#[ignore = "needs the vectors in ../shared/sframe-vectors, which are no part of this repository"]
fn every_vector_is_dumped_as_binutils_did() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../shared/sframe-vectors");
    let entries = folder.read_dir().unwrap_or_else(|error| panic!("{}: {error}", folder.display()));
    let shell = Shell::new();
    let mut compared = 0;
    for path in entries.map(|entry| entry.unwrap().path()) {
        let name = path.file_name().unwrap().to_str().unwrap();
        if !name.ends_with(".json") {
            continue;
        }
        let mut vector: serde_json::Value =
            serde_json::from_slice(&std::fs::read(&path).unwrap()).unwrap();
        let content: Vec<u8> = serde_json::from_value(vector["content"].take()).unwrap();
        std::fs::write(shell.0.path().join("section"), content).unwrap();
        let address = vector["section_base"].as_u64().unwrap();
        let (status, dump, errors) =
            shell.try_run(&format!("runwind sframe dump section --address {address:x}"));

        let start = "Contents of the SFrame section";
        let Some((_, expected)) = vector["groundtruth"].as_str().unwrap().split_once(start) else {
            assert_eq!((status, dump.as_str()), (1, ""), "{name} has no section");
            continue;
        };
        let (_, dump) = dump.split_once(start).unwrap_or_else(|| panic!("{name}: {errors}"));
        if name.ends_with("-2.46.json") {
            assert_eq!(dump, expected, "{name}");
        } else {
            let has_fixed_ra = dump.contains("CFA fixed RA offset");
            assert_eq!(parsed_rows(dump, false), parsed_rows(expected, has_fixed_ra), "{name}");
        }
        compared += 1;
    }
    assert!(compared > 0);
}
