// SPDX-License-Identifier: GPL-2.0 OR MIT

//! A recording for each interval, in a folder that stays within its bounds.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use runwind_profile::recording::{folder, DEFAULT_PATH};
use runwind_profile::{
    text, Attribute, Format, Losses, Output, Rotation, Sample, Tables, Timestamp, Value,
};
use runwind_recorder::Exporter;
use rustc_hash::FxHashMap;

use crate::owners::{Owner, Owners};
use crate::retention::{Retention, StoredFile};
use crate::{Folder, Host, Metrics, Settings};

/// Keeps recordings for `runwind report FOLDER`.
pub struct Recordings {
    output: Output,
    rotation: Rotation,
    /// When the open interval began, since 1970.
    began: Duration,
    host: Host,
    owners: Owners,
    /// What was known of each owner when it last had a sample, and the attributes that say so.
    attributes: FxHashMap<usize, (Owner, Vec<Attribute>)>,
    retention: Retention,
    metrics: Arc<Metrics>,
    _folder: Folder,
}

impl Recordings {
    /// The recordings of earlier runs count towards the bounds. Other files are left alone.
    pub fn start(settings: Settings, host: Host) -> Result<Self> {
        let Settings { description, interval, folder, bounds, metrics, .. } = settings;
        let mut retention = Retention::new(bounds);
        let earlier = folder::list(folder.path())
            .with_context(|| format!("cannot read {}", text::path(folder.path())))?;
        for (second, path) in earlier {
            retention.add(stored(path, Duration::from_secs(second)));
        }
        // A full disk must not keep the agent from making room on it.
        let began = Duration::from_nanos(Timestamp::now().wall);
        keep_within_bounds(&mut retention, began, &metrics);
        let path = folder.path().join(DEFAULT_PATH);
        let (rotation, output) = Rotation::start(&path, Format::Recording, interval)?;
        let (output, (owners, attributes)) = (output.described(description), Default::default());
        Ok(Self {
            output,
            rotation,
            began,
            host,
            owners,
            attributes,
            retention,
            metrics,
            _folder: folder,
        })
    }
}

impl Exporter for Recordings {
    fn add(&mut self, tables: &mut Tables, sample: &mut Sample) -> Result<()> {
        self.metrics.count(sample);
        let (number, owner) = self.owners.of(tables, sample);
        if self.attributes.get(&number).is_none_or(|(known, _)| known != owner) {
            let attributes = self.host.resource(owner).into_iter().map(|(name, value)| {
                // A recording refers to a value that is a name, and would repeat any other.
                tables.add_name(value.as_bytes());
                let value = Value::String(value.as_bytes().into());
                Attribute { name: tables.add_name(name.as_bytes()), value }
            });
            self.attributes.insert(number, (owner.clone(), attributes.collect()));
        }
        sample.attributes.extend_from_slice(&self.attributes[&number].1);
        Ok(self.output.write(tables, sample)?)
    }

    fn is_due(&self, now: Timestamp) -> bool {
        self.rotation.is_due(now)
    }

    fn end_interval(&mut self, tables: &Tables, now: Timestamp) -> Result<()> {
        let path = self.output.path().to_owned();
        self.rotation.rotate(&mut self.output, tables, now)?;
        self.owners.end_interval();
        self.attributes.clear();
        self.metrics.intervals.add(1);
        let now = Duration::from_nanos(now.wall);
        self.retention.add(stored(path, std::mem::replace(&mut self.began, now)));
        keep_within_bounds(&mut self.retention, now, &self.metrics);
        Ok(())
    }

    fn flush(&mut self, losses: Losses) -> Result<()> {
        self.metrics.set_losses(losses);
        self.output.set_losses(losses);
        Ok(self.output.flush()?)
    }

    fn stop(&mut self, end: Option<u64>) {
        self.output.metadata().end = end;
    }

    fn finish(self: Box<Self>, tables: &Tables) -> Result<()> {
        Ok(self.output.finish(tables)?)
    }
}

fn stored(path: PathBuf, began: Duration) -> StoredFile {
    let bytes = path.symlink_metadata().map_or(0, |status| status.len());
    StoredFile { path, began, bytes, samples: 0 }
}

fn keep_within_bounds(retention: &mut Retention, now: Duration, metrics: &Metrics) {
    while retention.remove_excess(now).is_some() {
        metrics.removed_recordings.add(1);
    }
    metrics.stored_bytes.set(retention.bytes());
}
