// SPDX-License-Identifier: GPL-2.0 OR MIT

//! TLS, with certificates from openssl, and headers.

use std::fs;
use std::path::Path;

use runwind_agent::{Credentials, Protocol, Server};
use runwind_backend::{Backend, Reply, Tls};
use runwind_recorder::Exporter;

use crate::support::*;

const CERTIFICATES: &str = "
new() { name=$1; shift; openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc \
    -subj /CN=$name -keyout $name.key -out $name.pem \"$@\"; }
new ca; new other
for pair in server:IP:127.0.0.1 client:DNS:client misnamed:DNS:elsewhere; do
    new ${pair%%:*} -CA ca.pem -CAkey ca.key -addext basicConstraints=CA:false \
        -addext subjectAltName=${pair#*:}
done";

/// The names of the authority, the certificate and the key. `-` is none.
fn credentials(home: &Path, names: [&str; 3]) -> Credentials {
    let [authorities, certificate, key] = names.map(|name| (name != "-").then(|| home.join(name)));
    Credentials { authorities, certificate, key, headers: None }
}

#[test]
fn tls_checks_both_sides() {
    let keys = tempfile::tempdir().unwrap();
    let path = |name: &str| keys.path().join(name);
    shell(keys.path(), CERTIFICATES);
    for (own, wants_client, names, trouble) in [
        ("server", false, ["ca.pem", "-", "-"], None),
        ("server", true, ["ca.pem", "client.pem", "client.key"], None),
        ("server", true, ["ca.pem", "-", "-"], Some("cannot send")),
        ("server", false, ["other.pem", "-", "-"], Some("UnknownIssuer")),
        ("server", false, ["-", "-", "-"], Some("UnknownIssuer")),
        ("misnamed", false, ["ca.pem", "-", "-"], Some("not valid for name")),
    ] {
        let [certificate, key] = ["pem", "key"].map(|ending| path(&format!("{own}.{ending}")));
        let tls = Tls::new(&certificate, &key, wants_client.then(|| path("ca.pem")).as_deref());
        let (mut machine, backend) = (Machine::new(), Backend::start(Some(tls.unwrap())));
        let files = credentials(keys.path(), names);
        let server = Server::new(Protocol::Otlp, Some(backend.url()), files, &|_| None).unwrap();
        let mut export = machine.export(server);
        machine.interval(&mut *export, "main");
        wait_until(|| machine.metric("retries_total") + machine.metric("sent_samples_total") > 0);
        export.finish(&machine.tables).unwrap();
        assert_eq!(backend.take_profiles().len(), usize::from(trouble.is_none()), "{names:?}");
        assert!(machine.log().contains(trouble.unwrap_or("")), "{names:?}: {}", machine.log());
    }

    for (names, expected) in [
        (["ca.pem", "client.pem", "server.key"], "server.key cannot be the key of"),
        (["ca.pem", "client.pem", "client.pem"], "client.pem has no key"),
        (["ca.pem", "client.pem", "-"], "must be given together"),
        (["ca.key", "-", "-"], "ca.key has no certificate"),
        (["none.pem", "-", "-"], "cannot read"),
    ] {
        let files = credentials(keys.path(), names);
        let made = Server::new(Protocol::Otlp, Some("https://localhost"), files, &|_| None);
        let error = format!("{:#}", made.err().unwrap());
        assert!(error.contains(expected), "{error}");
    }
}

#[test]
fn headers_are_sent_and_read_again_and_never_logged_or_stored() {
    let (mut machine, backend) = (Machine::new(), Backend::start(None));
    let file = machine.home.path().join("headers");
    fs::write(&file, "\u{feff}# A comment\r\n\nAuthorization: Bearer first-token\r\n").unwrap();
    let variables = [
        ("OTEL_EXPORTER_OTLP_HEADERS", "api-key=from%20variable,authorization=overridden"),
        ("RUNWIND_HEADERS", "X-Scope-OrgID=tenant"),
    ];
    let files = Credentials { headers: Some(file.clone()), ..Credentials::default() };
    let url = format!("{}/?key=in-query", backend.url());
    let server = Server::new(Protocol::Otlp, Some(&url), files, &environment(&variables)).unwrap();
    backend.reply_with([Reply::new(401, "first-token, variable and in-query are wrong")]);
    let mut export = machine.export(server);
    machine.interval(&mut *export, "main");
    wait_until(|| backend.received().len() == 1);
    fs::write(&file, "Authorization: Bearer second-token").unwrap();
    backend.always_reply(Some(Reply::new(503, "")));
    machine.interval(&mut *export, "main");
    wait_until(|| machine.metric("retries_total") > 0);
    export.finish(&machine.tables).unwrap();

    let received = backend.received();
    let sent = ["authorization", "api-key", "x-scope-orgid"].map(|name| &received[0].headers[name]);
    assert_eq!(sent, ["Bearer first-token", "from variable", "tenant"]);
    assert_eq!(received[0].target, "/v1development/profiles?key=in-query");
    assert_eq!(received[1].headers["authorization"], "Bearer second-token");
    let log = machine.log();
    assert!(log.contains("401 Unauthorized: ***, *** and *** are wrong"), "{log}");
    let stored = shell(&machine.folder(), "zcat otlp/* | strings -n 3");
    assert!(stored.contains("main") && !(stored + &log).contains("token"));
}
