// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Which file an OBJECT means in a running process. Other roots are tested in the guest.

use std::fs;
use std::io::Read;
use std::process::{Command, Stdio};

use runwind_probe::Libraries;

use crate::support::build_in_folder;

#[test]
fn a_process_whose_main_thread_has_exited_still_has_its_libraries() {
    let (folder, ..) = build_in_folder(
        r#"echo 'void tick(void) {}' | gcc -xc -shared - -o libtick.so.1.0; ln -s libtick.so.1.0 libtick.so.1
        echo '#include <pthread.h>
              #include <unistd.h>
              void tick(void);
              void *work(void *main) { char byte; pthread_join((pthread_t)main, 0); tick(); write(1, "", 1); read(0, &byte, 1); _exit(0); }
              int main(void) { pthread_t thread; pthread_create(&thread, 0, work, (void *)pthread_self()); pthread_exit(0); }' >main.c
        gcc -w main.c "$PWD/libtick.so.1" -o out; mkdir later; cp libtick.so.1.0 later/liblater.so"#,
    );
    let mut command = Command::new(folder.path().join("out"));
    command.env("LD_LIBRARY_PATH", folder.path().join("later"));
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    child.stdout.take().unwrap().read_exact(&mut [0]).unwrap();
    while !fs::read(format!("/proc/{}/maps", child.id())).unwrap().is_empty() {
        std::thread::yield_now();
    }
    let mut libraries = Libraries::default();
    libraries.add_process(child.id());

    let link = folder.path().join("libtick.so.1");
    for object in ["libtick", link.to_str().unwrap()] {
        let [found] = &libraries.find(object).unwrap()[..] else { panic!("{object}") };
        assert!(libraries.is_used(found));
        assert_eq!(fs::read(found).unwrap(), fs::read(&link).unwrap());
    }
    let later = libraries.find("liblater").unwrap();
    assert!(later[0].ends_with("later/liblater.so") && !libraries.is_used(&later[0]));
    drop(child.stdin.take());
    assert!(child.wait().unwrap().success());
}
