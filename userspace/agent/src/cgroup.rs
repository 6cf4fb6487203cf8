// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What the path of a cgroup says of its processes.

const UNIFIED_ROOT: &str = "0::/";
const UNIT_SUFFIXES: [&str; 5] = [".service", ".scope", ".socket", ".mount", ".swap"];
const CONTAINER_ID_LENGTH: usize = 64;
/// A UUID, or the hash by which a static pod is known.
const POD_UID_LENGTHS: [usize; 2] = [36, 32];

/// A line of `/proc/PID/cgroup`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Cgroup(String);

impl Cgroup {
    /// Takes the unified hierarchy, unless only an older one is in use.
    pub(crate) fn from_listing(listing: &str) -> Option<Self> {
        let lines = || listing.lines().map(|line| line.trim_end_matches(" (deleted)"));
        let unified = lines().find(|line| line.starts_with("0::"));
        let older = || lines().find(|line| line.contains(":name=systemd:"));
        let line = unified.filter(|&line| line != UNIFIED_ROOT).or_else(older).or(unified)?;
        Some(Self::from_line(line.as_bytes()))
    }

    pub(crate) fn from_line(line: &[u8]) -> Self {
        Self(runwind_profile::text::printable(line))
    }

    /// Every process is there if the machine uses only older hierarchies.
    pub(crate) fn is_root(&self) -> bool {
        self.0 == UNIFIED_ROOT
    }

    pub(crate) fn line(&self) -> &str {
        &self.0
    }

    /// Innermost first.
    fn parts(&self) -> impl Iterator<Item = &str> {
        self.0.rsplit('/')
    }

    /// The innermost, so a user's service is not taken for that user's manager.
    pub(crate) fn unit(&self) -> Option<&str> {
        self.parts().find(|part| UNIT_SUFFIXES.iter().any(|suffix| part.ends_with(suffix)))
    }

    /// The unit without its instance. Above a container, it would only be the container's runtime.
    pub(crate) fn service(&self) -> Option<&str> {
        let unit = self.unit().filter(|_| self.container().is_none())?;
        unit.strip_suffix(".service")?.split('@').next().filter(|name| !name.is_empty())
    }

    /// conmon has a cgroup with the ID of the container that it watches from outside.
    pub(crate) fn container(&self) -> Option<&str> {
        let ids = self.parts().filter(|part| !part.contains("-conmon-"));
        ids.filter_map(|part| part.trim_end_matches(".scope").rsplit(['-', ':']).next()).find(
            |id| id.len() == CONTAINER_ID_LENGTH && id.bytes().all(|byte| byte.is_ascii_hexdigit()),
        )
    }

    /// In the name of a slice, the UID's hyphens are underscores.
    pub(crate) fn pod(&self) -> Option<String> {
        self.parts().filter(|_| self.0.contains("kubepods")).find_map(|part| {
            let uid = part.split(".slice").next()?.rsplit_once("pod")?.1.replace('_', "-");
            let is_uid = uid.bytes().all(|byte| byte.is_ascii_hexdigit() || byte == b'-');
            (is_uid && POD_UID_LENGTHS.contains(&uid.len())).then_some(uid)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const ID: &str = "3f4e5d6c7b8a99887766554433221100ffeeddccbbaa00112233445566778899";
    const UID: &str = "0b1c2d3e-4f50-4162-8374-95a6b7c8d9e0";

    /// The unit, the service, the container and the pod, with `-` for none.
    fn facts(path: &str) -> String {
        let path = path.replace("_UID", &UID.replace('-', "_")).replace("UID", UID);
        let cgroup = Cgroup::from_listing(&format!("0::{}\n", path.replace("ID", ID))).unwrap();
        let pod = cgroup.pod();
        let facts = [cgroup.unit(), cgroup.service(), cgroup.container(), pod.as_deref()];
        facts.map(|fact| fact.unwrap_or("-")).join(" ").replace(ID, "ID").replace(UID, "UID")
    }

    #[test]
    fn each_manager_of_cgroups_is_understood() {
        for (path, expected) in [
            ("/", "- - - -"),
            ("/system.slice/nginx.service/workers", "nginx.service nginx - -"),
            ("/system.slice/system-getty.slice/getty@tty1.service", "getty@tty1.service getty - -"),
            ("/user.slice/user@1000.service/app.slice/term.scope", "term.scope - - -"),
            ("/system.slice/docker-ID.scope", "docker-ID.scope - ID -"),
            ("/docker/ID (deleted)", "- - ID -"),
            ("/machine.slice/libpod-conmon-ID.scope", "libpod-conmon-ID.scope - - -"),
            ("/kubepods/burstable/podUID/ID", "- - ID UID"),
            ("/kubepods.slice/kubepods-pod_UID.slice/crio-ID.scope", "crio-ID.scope - ID UID"),
            (
                "/system.slice/containerd.service/kubepods-pod_UID.slice:cri-containerd:ID",
                "containerd.service - ID UID",
            ),
        ] {
            assert_eq!(facts(path), expected, "{path}");
        }
    }

    #[test]
    fn version_1_counts_only_where_version_2_is_unused() {
        let line = |listing| Cgroup::from_listing(listing).map(|cgroup| cgroup.0);
        assert_eq!(line("2:cpu:/\n1:name=systemd:/a\n0::/\n").unwrap(), "1:name=systemd:/a");
        assert_eq!(line("1:name=systemd:/a\n0::/b\n").unwrap(), "0::/b");
        assert_eq!(line(""), None);
    }
}
