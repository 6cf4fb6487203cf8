// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The attributes of a profile, under OpenTelemetry's names.

use std::collections::BTreeMap;

use anyhow::{ensure, Context, Result};
use percent_encoding::percent_decode_str;
use runwind_profile::text::printable;
use runwind_recorder::CGROUP_ATTRIBUTE;

use crate::cgroup::Cgroup;
use crate::owners::{file_name, Owner, Program};
use crate::pods::{Pods, LOG_FOLDER};
use crate::Environment;

pub(crate) const SERVICE: &str = "service.name";

const VARIABLE: &str = "OTEL_RESOURCE_ATTRIBUTES";
/// Pyroscope takes 30 labels. Ours, those of samples and its own need the rest.
const MOST_GIVEN: usize = 12;
/// Pyroscope's limits, in bytes.
const LONGEST_NAME: usize = 1024;
const LONGEST_VALUE: usize = 2048;

/// Attributes by name. None is empty.
pub(crate) type Resource = BTreeMap<String, String>;

/// What this machine adds to the attributes of its profiles.
pub struct Host {
    attributes: Resource,
    pods: Pods,
}

impl Host {
    /// Its name, and whatever `OTEL_RESOURCE_ATTRIBUTES` adds or replaces.
    pub fn find(environment: Environment) -> Result<Self> {
        let name = printable(rustix::system::uname().nodename().to_bytes());
        let mut attributes = Resource::from([("host.name".into(), name)]);
        let given = pairs(&environment(VARIABLE).unwrap_or_default()).context(VARIABLE)?;
        ensure!(given.len() <= MOST_GIVEN, "{VARIABLE}: back ends take only {MOST_GIVEN} more");
        for (name, value) in given {
            ensure!(name.len() <= LONGEST_NAME, "{VARIABLE}: a name has over {LONGEST_NAME} bytes");
            attributes.insert(printable(name.as_bytes()), printable(&value));
        }
        Ok(Self { attributes, pods: Pods::new(LOG_FOLDER.into()) })
    }

    /// As back ends will show it.
    pub fn name(&self) -> &str {
        &self.attributes["host.name"]
    }

    /// What is known of a process replaces what was given for the whole machine.
    pub(crate) fn resource(&mut self, owner: &Owner) -> Resource {
        let (cgroup, path) = (owner.cgroup.as_ref(), owner.program.path());
        let pod_uid = cgroup.and_then(Cgroup::pod);
        let pod = pod_uid.as_ref().and_then(|uid| self.pods.find(uid));
        let build_id = match &owner.program {
            Program::File { build_id, .. } => build_id.as_deref(),
            Program::Kernel | Program::Unknown { .. } => None,
        };
        let own = [
            (SERVICE, Some(owner.service())),
            ("process.executable.name", path.map(file_name)),
            ("process.executable.path", path),
            ("process.executable.build_id.gnu", build_id),
            (CGROUP_ATTRIBUTE, cgroup.map(Cgroup::line)),
            ("systemd.unit.name", cgroup.and_then(Cgroup::unit)),
            ("container.id", cgroup.and_then(Cgroup::container)),
            ("k8s.pod.uid", pod_uid.as_deref()),
            ("k8s.pod.name", pod.map(|pod| &*pod.name)),
            ("k8s.namespace.name", pod.map(|pod| &*pod.namespace)),
        ];
        let own = own.into_iter().filter_map(|(name, value)| Some((name, value?)));
        let all =
            self.attributes.iter().map(|(name, value)| (name.as_str(), value.as_str())).chain(own);
        let filled = all.filter(|(_, value)| !value.is_empty());
        filled.map(|(name, value)| (name.to_owned(), cut(value).to_owned())).collect()
    }
}

fn cut(value: &str) -> &str {
    let end = (0..=LONGEST_VALUE.min(value.len())).rfind(|&end| value.is_char_boundary(end));
    &value[..end.unwrap_or(0)]
}

/// OpenTelemetry's `NAME=VALUE,NAME=VALUE`, with percent-encoded values. An error quotes nothing,
/// as headers have this form too.
pub(crate) fn pairs(list: &str) -> Result<Vec<(String, Vec<u8>)>> {
    let items = (1..).zip(list.split(',')).filter(|(_, item)| !item.trim().is_empty());
    let pair = |(number, item): (u32, &str)| {
        let parts = item.split_once('=').filter(|(name, _)| !name.trim().is_empty());
        let (name, value) = parts.with_context(|| format!("item {number} is not NAME=VALUE"))?;
        Ok((name.trim().to_owned(), percent_decode_str(value.trim()).collect()))
    };
    items.map(pair).collect()
}
