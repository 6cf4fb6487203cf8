// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The text of a probe.

use runwind_probe::spec::{Access, ArgumentSpec, Site, Source, Type};
use runwind_probe::Spec;

fn argument(text: &str) -> ArgumentSpec {
    format!("kernel:f:entry {text}").parse::<Spec>().unwrap().arguments.remove(0)
}

#[test]
fn objects_functions_and_sites() {
    for (text, object, function, site) in [
        ("libc:malloc:entry", "libc", "malloc", Site::Entry),
        ("./my prog:parse_*:return", "./my prog", "parse_*", Site::Return),
        ("a:std::map<int, long>::find:+0x1c", "a", "std::map<int, long>::find", Site::Offset(28)),
        ("./12:30/a::b:c:ns::f:entry", "./12:30/a::b:c", "ns::f", Site::Entry),
        ("tracepoint:sched:sched_*", "kernel", "sched:sched_*", Site::Tracepoint),
        ("usdt:./a b:c:python:gc__start", "./a b:c", "python:gc__start", Site::Tracepoint),
        ("usdt:main:entry", "usdt", "main", Site::Entry),
        ("./a:entry:return", "./a", "entry", Site::Return),
        ("a:operator new:+28", "a", "operator new", Site::Offset(28)),
        ("a:name[abi:cxx11]:+*", "a", "name[abi:cxx11]", Site::Offsets("*".into())),
        (
            "a:T::operator=(T const&):+0x1?",
            "a",
            "T::operator=(T const&)",
            Site::Offsets("1?".into()),
        ),
    ] {
        let spec: Spec = format!(" {text}  x:u8 ").parse().unwrap();
        assert_eq!(
            (&*spec.name, &*spec.object, &*spec.function, spec.site),
            (text, object, function, site)
        );
        assert_eq!(spec.arguments.len(), 1);
    }
}

#[test]
fn arguments() {
    let wanted = |name: &str, source, kind, is_user| ArgumentSpec {
        name: name.into(),
        source,
        kind,
        is_user,
    };
    let filename = Source::Variable("filename".into(), vec![]);
    assert_eq!(
        argument("path=filename:string@user"),
        wanted("path", filename, Some(Type::String), true)
    );
    let path = vec![Access::Pointee("v".into()), Access::Member("a".into()), Access::Index(2)];
    assert_eq!(
        argument("job->v.a[2]@user"),
        wanted("job->v.a[2]", Source::Variable("job".into(), path), None, true)
    );
    let memory = |base, offset, is_user| Source::Memory { base: Box::new(base), offset, is_user };
    let nested = memory(memory(Source::Register("di".into()), -16, false), 8, true);
    assert_eq!(
        argument("+u8(-0x10(%di)):s16"),
        wanted("+u8(-0x10(%di))", nested, Some(Type::Signed(16)), false)
    );
    let (flags, bits) =
        (Source::Symbol("user".into(), vec![]), Type::Bits { width: 3, shift: 4, container: 32 });
    assert_eq!(argument("@user:b3@4/32@user"), wanted("@user", flags, Some(bits), true));
    assert_eq!(argument("$arg2").source, Source::Position(1));
    assert_eq!(argument("$params").source, Source::Parameters);
}

/// `|` marks the place of the mistake.
#[test]
fn a_mistake_is_named_and_pointed_at() {
    for (marked, words) in [
        ("malloc|", "OBJECT:FUNCTION:SITE"),
        ("libc:malloc|", "a colon and a site"),
        ("libc:malloc| n=%di:u8", "a colon and a site"),
        ("libc:|:entry", "expected a function"),
        ("libc:malloc:|enter", "entry, return"),
        ("./a:f:|enter n:u8", "entry, return"),
        ("libc:malloc:+|0xg", "an offset"),
        ("libc:mallöc:entry size:|u63", "u8 to u64"),
        ("kernel:f:entry name|@usr", "the only suffix is @user"),
        ("kernel:f:entry name|@userspace", "the only suffix is @user"),
        ("kernel:f:entry name|@user:string", "comes last"),
        ("libc:f:entry name:string|@user", "for kernel probes"),
        ("libc:f:entry |$retval", "only at the site return"),
        ("libc:f:return |$arg1", "only at the site entry"),
        ("libc:f:entry |$arg0", "$argN"),
        ("libc:f:entry +8(%di|", "expected )"),
        ("libc:f:entry v.a[|i]", "a number"),
        ("libc:f:entry job->|", "a member"),
        ("libc:f:entry x:|b8@30/32", "do not lie within"),
        ("libc:f:entry x |x:u8", "an earlier argument"),
        ("libc:f:entry x|,y", "the end of the argument"),
        ("libc:f:entry if x |= 1", "the nearest is =="),
        ("libc:f:entry if x > 1 |and y", "the nearest is &&"),
        ("libc:f:entry if 1 < x |< 3", "do not chain"),
        ("libc:f:entry if (x > 1|", "or )"),
        ("libc:f:entry if x >|", "expected an argument"),
        ("libc:f:entry if x == \"a|", "expected \""),
        ("libc:f:entry if |$params", "several values"),
        ("tracepoint:|sched_switch", "GROUP:NAME"),
        ("usdt:|python3:gc__start", "OBJECT:PROVIDER:NAME"),
    ] {
        let text = marked.replace('|', "");
        let error = text.parse::<Spec>().unwrap_err();
        let before = marked.split('|').next().unwrap().chars().count();
        assert_eq!(error.column(), before + 1, "{error}");
        assert!(error.problem.contains(words), "{error}");
        assert!(
            error.to_string().ends_with(&format!("\n  {text}\n  {}^", " ".repeat(before))),
            "{error}"
        );
    }
}

#[test]
fn any_text_is_parsed_or_refused_at_a_column_within_it() {
    let pieces =
        "kernel : : :entry :return + - u 8 0x ( ) % @ user $ retval vars = . -> [ ] b / é x string if && ! < \" \\";
    let pieces: Vec<_> = pieces.split(' ').chain([" ", "\n"]).collect();
    let (mut random, mut parsed) = (fastrand::Rng::with_seed(6), 0);
    for round in 0..50_000 {
        let tail: String =
            (0..random.usize(..8)).map(|_| *random.choice(&pieces).unwrap()).collect();
        let text = if round % 2 == 0 { tail } else { format!("kernel:f:return {tail}") };
        match text.parse::<Spec>() {
            Ok(_) => parsed += 1,
            Err(error) => assert!(error.column() <= text.chars().count() + 1, "{error}"),
        }
    }
    assert!(parsed > 1000);
}
