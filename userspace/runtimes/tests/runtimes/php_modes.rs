// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The ways in which PHP runs its code.

use std::path::Path;
use std::process::Command;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    Plain,
    Opcache,
    TracingJit,
    FunctionJit,
}

impl Mode {
    /// `php` without its own configuration.
    pub fn command(self, php: &Path) -> Command {
        let mut command = Command::new(php);
        command.arg("-n");
        let jit = match self {
            Self::Plain => return command,
            Self::Opcache => "off",
            Self::TracingJit => "tracing",
            Self::FunctionJit => "function",
        };
        // From 8.5 on, it is built in.
        let modules = Command::new(php).args(["-n", "-m"]).output().unwrap().stdout;
        if !String::from_utf8_lossy(&modules).contains("OPcache") {
            command.arg("-dzend_extension=opcache");
        }
        command.arg(format!("-dopcache.jit={jit}"));
        let settings = ["enable_cli=1", "file_update_protection=0", "memory_consumption=16"];
        let for_jit = ["jit_buffer_size=8M", "jit_hot_func=2", "jit_hot_loop=2"];
        command.args(settings.iter().chain(&for_jit).map(|setting| format!("-dopcache.{setting}")));

        let mut asking = Command::new(php);
        asking
            .args(command.get_args())
            .args(["-r", "echo (int) opcache_get_status()['jit']['on'];"]);
        let has_jit = String::from_utf8(asking.output().unwrap().stdout).unwrap();
        assert_eq!(has_jit, if self == Self::Opcache { "0" } else { "1" }, "{asking:?}");
        command
    }
}
