// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The names of this machine's pods, which the kubelet shows in the folders of their logs.

use std::fs;
use std::path::PathBuf;

use runwind_profile::text::printable;
use rustc_hash::FxHashMap;

pub(crate) const LOG_FOLDER: &str = "/var/log/pods";

pub(crate) struct Pod {
    pub(crate) namespace: String,
    pub(crate) name: String,
}

pub(crate) struct Pods {
    folder: PathBuf,
    by_uid: FxHashMap<String, Pod>,
}

impl Pods {
    pub(crate) fn new(folder: PathBuf) -> Self {
        Self { folder, by_uid: FxHashMap::default() }
    }

    /// A UID that is not known has the folder listed again, which also forgets the pods that are gone.
    pub(crate) fn find(&mut self, uid: &str) -> Option<&Pod> {
        if !self.by_uid.contains_key(uid) {
            let entries = fs::read_dir(&self.folder).into_iter().flatten().flatten();
            let names = entries.map(|entry| printable(entry.file_name().as_encoded_bytes()));
            self.by_uid = names.filter_map(|name| parse(&name)).collect();
        }
        self.by_uid.get(uid)
    }
}

/// `NAMESPACE_NAME_UID`. Kubernetes allows no underscore in any of them.
fn parse(folder: &str) -> Option<(String, Pod)> {
    let [namespace, name, uid] = Vec::from_iter(folder.split('_')).try_into().ok()?;
    Some((uid.to_owned(), Pod { namespace: namespace.to_owned(), name: name.to_owned() }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pod_that_comes_later_is_found() {
        let folder = tempfile::tempdir().unwrap();
        let mut pods = Pods::new(folder.path().into());
        fs::create_dir(folder.path().join("stray")).unwrap();
        assert!(pods.find("0b1c-2d3e").is_none());
        fs::create_dir(folder.path().join("kube-system_coredns-7d8.x_0b1c-2d3e")).unwrap();
        let pod = pods.find("0b1c-2d3e").unwrap();
        assert_eq!([&pod.namespace, &pod.name], ["kube-system", "coredns-7d8.x"]);
    }
}
