// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Whether the loaded module can do what the probes ask.

use anyhow::{ensure, Result};
use runwind_client::uapi;
use runwind_core::fetch::Operation;
use runwind_probe::spec::Site;
use runwind_probe::{Probe, Spec};

use super::Planned;

pub(super) fn check(features: u64, specs: &[Spec], planned: &[Planned]) -> Result<()> {
    let has = |feature: u32| features & u64::from(feature) != 0;
    for Planned { spec, plan, .. } in planned {
        let spec = spec.map(|spec| &specs[spec]);
        let is_kernel = spec.is_some_and(Spec::is_kernel);
        let (feature, option) = match spec {
            Some(Spec { site: Site::Tracepoint, .. }) if is_kernel => {
                (uapi::RUST_UNWIND_FEATURE_TRACEPOINTS, "CONFIG_EVENT_TRACING")
            }
            _ if is_kernel => (uapi::RUST_UNWIND_FEATURE_KERNEL_PROBES, "CONFIG_KRETPROBES"),
            _ => (uapi::RUST_UNWIND_FEATURE_USER_PROBES, "CONFIG_UPROBES"),
        };
        let mut steps = plan.probes.iter().flat_map(|probe| &probe.steps);
        let reads_user = spec.into_iter().flat_map(Spec::sources).any(|argument| argument.is_user)
            || steps
                .any(|step| matches!(step.operation, Operation::LoadUser | Operation::UserString));
        ensure!(
            !(feature == uapi::RUST_UNWIND_FEATURE_KERNEL_PROBES && reads_user)
                || has(uapi::RUST_UNWIND_FEATURE_USER_READS),
            "the loaded module is too old for @user, +u and ustring; load a newer one"
        );
        ensure!(
            has(feature),
            "the loaded module is too old for probes, or its kernel lacks {option}"
        );
        let is_new = |probe: &Probe| {
            probe.semaphore.is_some()
                || probe.steps.iter().any(|step| step.operation as u32 > Operation::Require as u32)
        };
        ensure!(
            !plan.probes.iter().any(is_new) || has(uapi::RUST_UNWIND_FEATURE_PROBE_STORE),
            "the loaded module is too old for this probe; load a newer one"
        );
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn refusal(features: u64, text: &str) -> Option<String> {
        let planned = Planned { spec: Some(0), ..Planned::default() };
        check(features, &[text.parse().unwrap()], &[planned]).err().map(|error| error.to_string())
    }

    #[test]
    fn an_older_module_is_named_as_the_cause() {
        const WITHOUT_PROBES: u64 = 0x1f;
        const WITHOUT_USER_READS: u64 = 0x7f;
        assert!(refusal(WITHOUT_PROBES, "libc:free:entry").unwrap().contains("too old for probes"));
        assert!(refusal(WITHOUT_PROBES, "kernel:f:entry").unwrap().contains("CONFIG_KRETPROBES"));
        let reads_user = "kernel:f:entry name:string@user";
        assert!(refusal(WITHOUT_USER_READS, reads_user).unwrap().contains("too old for @user"));
        assert_eq!(refusal(WITHOUT_USER_READS, "kernel:f:entry name:string"), None);
        assert_eq!(refusal(0xff, reads_user), None);
    }
}
