// SPDX-License-Identifier: GPL-2.0 OR MIT

//! An OTLP request, by the rules of OpenTelemetry's `profcheck` and of Pyroscope's converter.

use std::cell::Cell;
use std::collections::{BTreeMap, HashSet};

use anyhow::{bail, ensure, Context, Result};
use opentelemetry_proto::tonic::collector::profiles::v1development::ExportProfilesServiceRequest;
use opentelemetry_proto::tonic::common::v1::{any_value::Value, AnyValue};
use opentelemetry_proto::tonic::profiles::v1development as official;
use prost::Message;

use crate::{Frame, Profile, Sample};

pub(crate) fn decode(body: &[u8]) -> Result<Vec<Profile>> {
    let request = ExportProfilesServiceRequest::decode(body)?;
    // A field with a wrong number would be skipped, and make this shorter.
    ensure!(request.encoded_len() == body.len(), "the request has unknown fields");
    let tables = request.dictionary.context("there is no dictionary")?;
    ensure!(tables.link_table == [official::Link::default()], "the links are wrong");
    let dictionary = Dictionary {
        strings: Table::new("string", tables.string_table)?,
        attributes: Table::new("attribute", tables.attribute_table)?,
        mappings: Table::new("mapping", tables.mapping_table)?,
        functions: Table::new("function", tables.function_table)?,
        locations: Table::new("location", tables.location_table)?,
        stacks: Table::new("stack", tables.stack_table)?,
    };
    let (mut profiles, mut ids) = (Vec::new(), HashSet::new());
    for of_resource in request.resource_profiles {
        let pairs = of_resource.resource.context("there is no resource")?.attributes;
        let attributes = by_name(pairs.iter().map(|pair| Ok((&pair.key, &pair.value))))?;
        for profile in of_resource.scope_profiles.iter().flat_map(|scope| &scope.profiles) {
            let id = profile.profile_id.clone();
            ensure!(id.len() == 16 && id != [0; 16] && ids.insert(id), "a profile's ID is wrong");
            profiles
                .push(Profile { attributes: attributes.clone(), ..dictionary.profile(profile)? });
        }
    }
    dictionary.check_use()?;
    Ok(profiles)
}

/// Each entry, and whether anything has referred to it.
struct Table<T>(&'static str, Vec<(T, Cell<bool>)>);

impl<T: Message + Default + PartialEq> Table<T> {
    fn new(name: &'static str, entries: Vec<T>) -> Result<Self> {
        ensure!(entries.first() == Some(&T::default()), "{name} 0 is not the zero value");
        let distinct: HashSet<_> = entries.iter().map(T::encode_to_vec).collect();
        ensure!(distinct.len() == entries.len(), "a {name} is there twice");
        Ok(Self(name, entries.into_iter().map(|entry| (entry, Cell::new(false))).collect()))
    }

    fn get(&self, index: i32) -> Result<&T> {
        let (entry, is_used) = self
            .1
            .get(index as usize)
            .with_context(|| format!("there is no {} {index}", self.0))?;
        is_used.set(true);
        Ok(entry)
    }

    fn check_use(&self) -> Result<()> {
        ensure!(self.1[1..].iter().all(|(_, is_used)| is_used.get()), "a {} is unused", self.0);
        Ok(())
    }
}

struct Dictionary {
    strings: Table<String>,
    attributes: Table<official::KeyValueAndUnit>,
    mappings: Table<official::Mapping>,
    functions: Table<official::Function>,
    locations: Table<official::Location>,
    stacks: Table<official::Stack>,
}

impl Dictionary {
    fn profile(&self, profile: &official::Profile) -> Result<Profile> {
        let types =
            [self.value_type(&profile.sample_type)?, self.value_type(&profile.period_type)?];
        let (kind, factor) = match (&*types.join(":"), profile.period) {
            ("samples:count:cpu:nanoseconds", period @ 1..) => ("process_cpu", period),
            ("off_cpu:nanoseconds::", 0) => ("off_cpu", 1),
            other => bail!("Pyroscope does not know the type {other:?}"),
        };
        let sample = |sample: &official::Sample| {
            let (&[value @ (0..)], []) = (&sample.values[..], &sample.timestamps_unix_nano[..])
            else {
                bail!("a sample has the wrong shape: {sample:?}")
            };
            let mut frames = Vec::new();
            for &location in &self.stacks.get(sample.stack_index)?.location_indices {
                frames.extend(self.frames(self.locations.get(location)?)?);
            }
            let labels = self.attributes(&sample.attribute_indices)?;
            Ok(Sample { frames, labels, nanoseconds: (value * factor) as u64 })
        };
        Ok(Profile {
            kind: kind.into(),
            time: profile.time_unix_nano,
            duration: profile.duration_nano,
            samples: profile.samples.iter().map(sample).collect::<Result<_>>()?,
            ..Profile::default()
        })
    }

    fn frames(&self, location: &official::Location) -> Result<Vec<Frame>> {
        let mapping = self.mappings.get(location.mapping_index)?;
        let is_inside = (mapping.memory_start..=mapping.memory_limit).contains(&location.address);
        ensure!(location.mapping_index == 0 || is_inside, "an address is outside its mapping");
        self.strings.get(mapping.filename_strindex)?;
        let attributes = self
            .attributes(&[&location.attribute_indices[..], &mapping.attribute_indices].concat())?;
        let frame = |line: &official::Line| {
            let function = self.functions.get(line.function_index)?;
            self.strings.get(function.filename_strindex)?;
            let function = self.strings.get(function.name_strindex)?.clone();
            Ok(Frame { function, line: line.line, attributes: attributes.clone() })
        };
        location.lines.iter().map(frame).collect()
    }

    fn attributes(&self, indices: &[i32]) -> Result<BTreeMap<String, String>> {
        by_name(indices.iter().map(|&index| {
            let attribute = self.attributes.get(index)?;
            Ok((self.strings.get(attribute.key_strindex)?, &attribute.value))
        }))
    }

    fn value_type(&self, given: &Option<official::ValueType>) -> Result<String> {
        let official::ValueType { type_strindex, unit_strindex } = given.unwrap_or_default();
        Ok(format!("{}:{}", self.strings.get(type_strindex)?, self.strings.get(unit_strindex)?))
    }

    fn check_use(&self) -> Result<()> {
        self.strings.check_use()?;
        self.attributes.check_use()?;
        self.mappings.check_use()?;
        self.functions.check_use()?;
        self.locations.check_use()?;
        self.stacks.check_use()
    }
}

fn by_name<'a>(
    pairs: impl Iterator<Item = Result<(&'a String, &'a Option<AnyValue>)>>,
) -> Result<BTreeMap<String, String>> {
    let mut map = BTreeMap::new();
    for pair in pairs {
        let (name, value) = pair?;
        let text = match value.as_ref().and_then(|value| value.value.as_ref()) {
            Some(Value::StringValue(text)) => text.clone(),
            Some(Value::IntValue(number)) => number.to_string(),
            other => bail!("{name} is {other:?}"),
        };
        ensure!(map.insert(name.clone(), text).is_none(), "{name} is there twice");
    }
    Ok(map)
}
