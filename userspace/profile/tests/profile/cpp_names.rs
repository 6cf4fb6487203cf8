// SPDX-License-Identifier: GPL-2.0 OR MIT

//! C++ names, against c++filt.

use runwind_symbols::{demangle, demangle_with_parameters};

use crate::program::Root;

/// Each symbol that `list` prints, with our name for it and that of `c++filt FLAGS`.
fn both(root: &Root, list: &str, flags: &str) -> Vec<[String; 3]> {
    let symbols = root.run(&format!("({list}) | sed -n 's/@.*//; /^_Z/p' | sort -u | tee symbols"));
    let truth = root.run(&format!("c++filt -i {flags} <symbols"));
    let ours = if flags.is_empty() { demangle_with_parameters } else { demangle };
    let row = |(symbol, truth): (&str, &str)| {
        [symbol, &String::from_utf8_lossy(&ours(symbol.as_bytes())), truth].map(str::to_owned)
    };
    symbols.lines().zip(truth.lines()).map(row).collect()
}

fn assert_names_agree(rows: Vec<[String; 3]>, least: usize) {
    assert!(rows.len() >= least, "{} symbols", rows.len());
    for [symbol, ours, truth] in rows {
        assert_ne!(ours, symbol);
        let is_thunk = truth.contains(" thunk to ") || truth.contains(" clone for ");
        if is_thunk {
            // c++filt keeps the parameters of these.
            assert!(
                truth.contains(ours.split_once(" to ").or(ours.split_once(" for ")).unwrap().1),
                "{symbol}"
            );
        } else if truth != symbol && !truth.contains(" requires ") {
            // c++filt has a comma for an empty pack.
            assert_eq!(ours, truth.replace(", , ", ", ").replace("<, ", "<"), "{symbol}");
        }
    }
}

#[test]
fn the_names_of_a_cpp20_program_are_those_of_cppfilt() {
    let root = Root::with(&[("a.cc", include_str!("../data/cpp20.cc"))]);
    for compiler in ["g++", "clang++"] {
        let list = format!("{compiler} -std=c++20 -w -c a.cc; nm -j a.o");
        assert_names_agree(both(&root, &list, "-p"), 300);
    }
}

#[test]
fn the_names_and_parameters_in_libraries_are_those_of_cppfilt() {
    let root = Root::with(&[]);
    let list = "nm -Dj $(g++ -print-file-name=libstdc++.so) /usr/lib/*/libclang-cpp.so.*";
    assert_names_agree(both(&root, list, "-p"), 20_000);
    let rows = both(&root, list, "");
    // A function template has its return type there.
    let differing: Vec<_> = rows
        .iter()
        .filter(|[symbol, ours, truth]| truth != symbol && !truth.contains(ours))
        .collect();
    assert!(differing.len() * 1000 < rows.len(), "{} differ: {:#?}", differing.len(), differing[0]);
}

#[test]
fn rare_productions_are_read_as_by_cppfilt() {
    let symbols = "_ZW4coreW2io4readv _ZN5shapeW3geo6Circle4areaEv _ZW3geoWP4part1fS0_1A _ZGIW3geo
        _ZNH1A3getERS_ _ZN1AIiEFeqERKS0_S2_ _ZDC1a1bE _ZN1AcvT_IiEEv _ZN1BCI21AEi _Zli2_xy _ZN1AawEv
        _Z1fPA3_A4_iRA2_KcPFPFvcEiEM1AKFvvOEM1AiPDoFvvE _Z1fDv4_fDF16_DuCd _ZZ1fvEd_NKUlvE_clEv
        _ZZ1fILd3ff8000000000000EEvvE1x_0 _ZZ1fIiEvDTplfp_Li1EEDTcvT__EEDTquLb1EngLi2EstS1_EE1x
        _Z1fv.constprop.0.cold _ZTC1B8_1A _ZTcv0_n24_h8_N1A1fEv _ZTHN1A1xE _ZZ4mainENKUlTnivE_clILi1EEEDav";
    let root = Root::with(&[]);
    let list = format!("printf '%s\\n' {}", symbols.replace('\n', " "));
    for [symbol, ours, truth] in both(&root, &list, "") {
        assert!(ours != symbol && truth.ends_with(&ours), "{symbol}:\n{ours}\n{truth}");
    }
}

#[test]
fn a_name_that_doubles_with_each_substitution_is_shortened() {
    let digits = ('0'..='9').chain('A'..='Z');
    let pairs: String = digits.skip(1).map(|last| format!("S0_IS{last}_S{last}_E")).collect();
    let symbol = format!("_Z1fI1PIiiE{pairs}Evv");
    let name = String::from_utf8(demangle(symbol.as_bytes()).into_owned()).unwrap();
    assert!(name.starts_with("f<P<int, int>, P<P<int, int>, P<int, int> >, P<P<P<...>"), "{name}");
}

#[test]
fn no_symbol_overflows_the_stack_or_takes_long() {
    for unit in ["P", "N1aI", "J", "Xng", "Z1fI", "Tp", "PFv", "Dk1aI", "Dp", "XL_Z1fI", "NUl"] {
        let symbol = format!("_Z1fI{}", unit.repeat(100_000));
        assert_eq!(demangle_with_parameters(symbol.as_bytes()), symbol.as_bytes());
    }
    let long_scope = format!("_ZN{}E", "1a".repeat(30_000));
    assert_eq!(demangle(long_scope.as_bytes()), long_scope.as_bytes());

    let whole =
        b"_ZZN1A1fIJiRT_EEEvDpOT_DTsrS1_1xEENKUlTyT_E_clIXadL_ZNS_cvT_IiEEvEEEEDaSt1aIA2_PFvS0_EE";
    let mut random = fastrand::Rng::with_seed(3);
    for _ in 0..20_000 {
        let mut symbol = whole.to_vec();
        for _ in 0..random.usize(1..4) {
            symbol[random.usize(2..whole.len())] = whole[random.usize(..whole.len())];
        }
        assert!(demangle_with_parameters(&symbol).len() <= 16 << 10);
    }
}
