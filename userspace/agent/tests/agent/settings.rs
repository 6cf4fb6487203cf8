// SPDX-License-Identifier: GPL-2.0 OR MIT

//! URLs, variables and folders, right and wrong.

use runwind_agent::{Credentials, Folder, Host, Protocol, Server};
use runwind_backend::Backend;

use crate::support::*;

const ENDPOINT: &str = "OTEL_EXPORTER_OTLP_ENDPOINT";
const OWN_ENDPOINT: &str = "OTEL_EXPORTER_OTLP_PROFILES_ENDPOINT";

#[test]
fn the_url_comes_from_the_option_or_the_most_specific_variable() {
    let backend = Backend::start(None);
    let [a, b, c] =
        ["a/", "b/v1development/profiles", "c"].map(|path| format!("{}/{path}", backend.url()));
    let plain = ("OTEL_EXPORTER_OTLP_COMPRESSION", "none");
    let headers = ("OTEL_EXPORTER_OTLP_HEADERS", "key=for-otlp");
    for (protocol, url, variables, expected) in [
        (Protocol::Otlp, None, &[(ENDPOINT, &*a)][..], "/a/v1development/profiles gzip"),
        (
            Protocol::Otlp,
            None,
            &[(ENDPOINT, &a), (OWN_ENDPOINT, &b)],
            "/b/v1development/profiles gzip",
        ),
        (Protocol::Otlp, Some(&*c), &[(OWN_ENDPOINT, &b), plain], "/c/v1development/profiles "),
        (Protocol::Otlp, Some(&b), &[], "/b/v1development/profiles gzip"),
        (Protocol::Pyroscope, Some(&c), &[plain, headers], "/c/push.v1.PusherService/Push gzip"),
    ] {
        let server = Server::new(protocol, url, Credentials::default(), &environment(variables));
        let mut machine = Machine::new();
        let mut export = machine.export(server.unwrap());
        machine.interval(&mut *export, "main");
        machine.drain(export);
        let mut request = backend.received().remove(0);
        let encoding = request.headers.remove("content-encoding").unwrap_or_default();
        assert_eq!(format!("{} {encoding}", request.target), expected);
        assert!(!request.headers.contains_key("key") && backend.take_profiles().len() == 1);
    }
}

#[test]
fn a_wrong_setting_is_named_and_not_quoted() {
    let local = Some("http://localhost");
    for (url, name, value, expected) in [
        (None, "", "", "give --otlp a URL"),
        (Some("localhost:4318"), "", "", "--otlp: expected a URL"),
        (Some("http://localhost:99999"), "", "", "host or port is wrong"),
        (Some("https://me:secret@localhost"), "", "", "use --headers-file"),
        (None, "ENDPOINT", "secret here", "OTLP_ENDPOINT: expected a URL"),
        (local, "PROTOCOL", "grpc", "only http/protobuf"),
        (local, "PROFILES_COMPRESSION", "zstd", "PROFILES_COMPRESSION: expected gzip or none"),
        (local, "TIMEOUT", "10s", "TIMEOUT: expected milliseconds"),
        (local, "HEADERS", "a=b,secret", "HEADERS: item 2 is not NAME=VALUE"),
        (local, "HEADERS", "a=secret%0A", "HEADERS: item 1 cannot be a header"),
    ] {
        let variables = [(&*format!("OTEL_EXPORTER_OTLP_{name}"), value)];
        let made =
            Server::new(Protocol::Otlp, url, Credentials::default(), &environment(&variables));
        let error = format!("{:#}", made.err().expect(expected));
        assert!(error.contains(expected) && !error.contains("secret"), "{error}");
    }
    let many = Vec::from_iter((0..13).map(|number| format!("a{number}=b"))).join(",");
    let error = Host::find(&environment(&[("OTEL_RESOURCE_ATTRIBUTES", &many)])).err().unwrap();
    assert!(error.to_string().contains("only 12 more"), "{error}");
}

#[test]
fn a_folder_must_be_the_agents_alone() {
    let home = tempfile::tempdir().unwrap();
    shell(home.path(), "mkdir -m 777 open; touch file");
    let _held = Folder::open(&home.path().join("a/b")).unwrap();
    for (name, expected) in
        [("a/b", "another agent uses"), ("open", "another user can write"), ("file", "cannot use")]
    {
        let error = Folder::open(&home.path().join(name)).err().unwrap().to_string();
        assert!(error.contains(expected), "{error}");
    }
}
