// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Debug files from servers on the loopback interface.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::process::Command;
use std::time::{Duration, Instant};

use crate::debug_info::Built;

const ID: &str = "0123456789abcdef";

/// The same lines in each process.
fn stripped(id: &str) -> Built {
    Built::c(&format!("-Wl,--build-id=0x{id}")).split()
}

/// Serves `body` for one build ID, and nothing for others.
fn serve(id: &str, body: Vec<u8>) -> String {
    let path = format!("/buildid/{id}/debuginfo");
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            let lines = BufReader::new(&client).lines().map_while(Result::ok);
            let request: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
            let is_known = request[0].split(' ').nth(1) == Some(&path);
            let (status, body) =
                if is_known { ("200 OK", &body[..]) } else { ("404 Not Found", &[][..]) };
            write!(
                client,
                "HTTP/1.1 {status}\r\nContent-Length: {}\r\nConnection: close\r\n\r\n",
                body.len()
            )
            .unwrap();
            client.write_all(body).unwrap();
        }
    });
    url
}

/// What is expected, in a process of its own.
fn check(case: &str) {
    match case {
        "found" => stripped(ID).assert_found("debuginfod"),
        "unknown" => assert_eq!(stripped(ID).assert_unnamed(), [""; 0]),
        dead_server => {
            let warnings = stripped("aaaaaaaaaaaaaaaa").assert_unnamed();
            assert!(warnings[0].contains(&format!("debuginfod: {dead_server}: ")), "{warnings:?}");
            stripped(ID).assert_found("after a failure");

            // The dead server would take more than DEBUGINFOD_MAXTIME.
            let (unknown, start) = (stripped("bbbbbbbbbbbbbbbb"), Instant::now());
            assert_eq!(unknown.assert_unnamed(), [""; 0]);
            assert!(start.elapsed() < Duration::from_secs(2));
        }
    }
}

/// The variable belongs to the whole process, so each case runs this test again in a new one.
#[test]
fn debuginfod_is_asked_and_a_dead_server_costs_no_other() {
    if let Ok(case) = std::env::var("DEBUGINFOD_CASE") {
        return check(&case);
    }
    let built = stripped(ID);
    let [right, wrong] =
        ["prog.debug", "/bin/true"].map(|name| std::fs::read(built.root.path(name)).unwrap());
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let silent = format!("http://{}", listener.local_addr().unwrap());
    let start = |case: &str, urls: &str, cache: &str| {
        Command::new(std::env::current_exe().unwrap())
            .arg("debuginfod_is_asked")
            .envs([("DEBUGINFOD_CASE", case), ("DEBUGINFOD_URLS", urls), ("no_proxy", "*")])
            .envs([("DEBUGINFOD_RETRY_LIMIT", "0"), ("DEBUGINFOD_MAXTIME", "1")])
            .env("DEBUGINFOD_CACHE_PATH", built.root.path(cache))
            .stdout(std::process::Stdio::piped())
            .spawn()
            .unwrap()
    };
    let finish = |child: std::process::Child| {
        let output = String::from_utf8(child.wait_with_output().unwrap().stdout).unwrap();
        assert!(output.contains("ok. 1 passed"), "{output}");
    };
    finish(start("found", &serve(ID, right.clone()), "filled"));
    finish(start("unknown", &serve("00", right.clone()), "other"));
    finish(start("unknown", &serve(ID, wrong), "wrong"));
    finish(start("unknown", "", "filled"));
    let beside_another = start(&silent, &format!("{silent} {}", serve(ID, right)), "empty");
    let beside_the_cache = start(&silent, &silent, "filled");
    [beside_another, beside_the_cache].into_iter().for_each(finish);
}
