// SPDX-License-Identifier: GPL-2.0 OR MIT

//! From pprof's profiles, which each have their own tables, to an OTLP request with one dictionary.

use std::hash::Hash;

use indexmap::IndexSet;
use runwind_profile::{pprof, FrameKind, Language, Piece};
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::otlp_messages::{self as otlp, AnyValue, Attribute};
use crate::resource::{Resource, BUILD_ID};

/// pprof's labels that OpenTelemetry has a name for.
const LABEL_NAMES: [(&str, &str); 3] =
    [("thread", "thread.name"), ("pid", "process.pid"), ("tid", "thread.id")];

pub(super) fn request<'a>(pieces: &'a [Piece], resources: &[Resource]) -> otlp::Request {
    let mut tables = Tables::default();
    let of_group = |pieces: &'a [Piece]| {
        let attributes = resources[pieces[0].group].iter().map(|(key, value)| otlp::KeyValue {
            key: key.clone(),
            value: Some(text_value(value)),
        });
        let (name, version) = ("runwind".into(), env!("CARGO_PKG_VERSION").into());
        otlp::ResourceProfiles {
            resource: Some(otlp::Resource { attributes: attributes.collect() }),
            scope_profiles: vec![otlp::ScopeProfiles {
                scope: Some(otlp::Scope { name, version }),
                profiles: pieces.iter().map(|piece| tables.profile(piece)).collect(),
            }],
        }
    };
    let resource_profiles =
        pieces.chunk_by(|one, next| one.group == next.group).map(of_group).collect();
    otlp::Request { resource_profiles, dictionary: Some(tables.into_dictionary()) }
}

/// Distinct entries, of which the first is the zero value.
struct Table<T>(IndexSet<T, FxBuildHasher>);

impl<T: Default + Eq + Hash> Default for Table<T> {
    fn default() -> Self {
        Self(IndexSet::from_iter([T::default()]))
    }
}

impl<T: Eq + Hash> Table<T> {
    fn index(&mut self, entry: T) -> i32 {
        self.0.insert_full(entry).0 as i32
    }

    fn into_list(self) -> Vec<T> {
        self.0.into_iter().collect()
    }
}

/// Entries are added only as they are referred to, since a dictionary must have no others.
#[derive(Default)]
struct Tables<'a> {
    strings: Table<&'a str>,
    attributes: Table<Attribute>,
    mappings: Table<otlp::Mapping>,
    functions: Table<otlp::Function>,
    locations: Table<otlp::Location>,
    stacks: Table<otlp::Stack>,
}

impl<'a> Tables<'a> {
    fn profile(&mut self, piece: &'a Piece) -> otlp::Profile {
        let from = &piece.profile;
        let mappings = Vec::from_iter(from.mapping.iter().map(|entry| self.mapping(from, entry)));
        let functions =
            Vec::from_iter(from.function.iter().map(|entry| self.function(from, entry)));
        let mut frame_types = FxHashMap::default();
        let locations = from.location.iter().zip(&piece.frame_kinds).map(|(location, &kind)| {
            let lines = location.line.iter().map(|line| otlp::Line {
                function: by_id(&functions, line.function_id),
                line: line.line,
            });
            let kind = *frame_types.entry(kind).or_insert_with(|| {
                frame_type(kind).map(|name| self.attribute("profile.frame.type", text_value(name)))
            });
            self.locations.index(otlp::Location {
                mapping: by_id(&mappings, location.mapping_id),
                address: location.address,
                lines: lines.collect(),
                attributes: kind.into_iter().collect(),
            })
        });
        let locations = Vec::from_iter(locations);
        let samples = from.sample.iter().map(|sample| {
            let stack = sample.location_id.iter().map(|&id| by_id(&locations, id)).collect();
            otlp::Sample {
                stack: self.stacks.index(otlp::Stack { locations: stack }),
                attributes: sample.label.iter().filter_map(|one| self.label(from, one)).collect(),
                values: vec![sample.value[0].saturating_add(from.period / 2) / from.period.max(1)],
            }
        });
        let mut profile = otlp::Profile {
            samples: samples.collect(),
            time_unix_nano: from.time_nanos as u64,
            duration_nano: from.duration_nanos as u64,
            id: fastrand::u128(1..).to_be_bytes().into(),
            ..otlp::Profile::default()
        };
        // Back ends know the two kinds by these types, and waits only if they have no period.
        if piece.off_cpu {
            profile.sample_type = Some(self.value_type("off_cpu", "nanoseconds"));
        } else {
            profile.sample_type = Some(self.value_type("samples", "count"));
            profile.period_type = Some(self.value_type("cpu", "nanoseconds"));
            profile.period = from.period;
        }
        profile
    }

    fn mapping(&mut self, from: &'a pprof::Profile, mapping: &pprof::Mapping) -> i32 {
        let build_id = Some(string(from, mapping.build_id)).filter(|id| !id.is_empty());
        let build_id = build_id.map(|id| self.attribute(BUILD_ID, text_value(id)));
        self.mappings.index(otlp::Mapping {
            memory_start: mapping.memory_start,
            memory_limit: mapping.memory_limit,
            file_offset: mapping.file_offset,
            filename: self.strings.index(string(from, mapping.filename)),
            attributes: build_id.into_iter().collect(),
        })
    }

    fn function(&mut self, from: &'a pprof::Profile, function: &pprof::Function) -> i32 {
        self.functions.index(otlp::Function {
            name: self.strings.index(string(from, function.name)),
            filename: self.strings.index(string(from, function.filename)),
            start_line: function.start_line,
        })
    }

    /// As in pprof, a label that has neither text nor a number is none.
    fn label(&mut self, from: &'a pprof::Profile, label: &pprof::Label) -> Option<i32> {
        let value = match (label.str, label.num, label.num_unit) {
            (0, 0, 0) => return None,
            (0, number, _) => AnyValue { text: None, number: Some(number) },
            (text, ..) => text_value(string(from, text)),
        };
        let name = string(from, label.key);
        let known = LABEL_NAMES.iter().find(|&&(ours, _)| ours == name);
        Some(self.attribute(known.map_or(name, |&(_, theirs)| theirs), value))
    }

    fn attribute(&mut self, name: &'a str, value: AnyValue) -> i32 {
        self.attributes.index(Attribute { key: self.strings.index(name), value: Some(value) })
    }

    fn value_type(&mut self, kind: &'a str, unit: &'a str) -> otlp::ValueType {
        otlp::ValueType { kind: self.strings.index(kind), unit: self.strings.index(unit) }
    }

    fn into_dictionary(self) -> otlp::Dictionary {
        otlp::Dictionary {
            mappings: self.mappings.into_list(),
            locations: self.locations.into_list(),
            functions: self.functions.into_list(),
            links: vec![otlp::Link {}],
            strings: self.strings.0.into_iter().map(str::to_owned).collect(),
            attributes: self.attributes.into_list(),
            stacks: self.stacks.into_list(),
        }
    }
}

fn string(profile: &pprof::Profile, index: i64) -> &str {
    &profile.string_table[index as usize]
}

/// pprof's ids count from 1, and 0 stands for none in both formats.
fn by_id(indices: &[i32], id: u64) -> i32 {
    id.checked_sub(1).map_or(0, |place| indices[place as usize])
}

fn text_value(text: &str) -> AnyValue {
    AnyValue { text: Some(text.to_owned()), number: None }
}

fn frame_type(kind: FrameKind) -> Option<&'static str> {
    match kind {
        FrameKind::Native | FrameKind::Generated => Some("native"),
        FrameKind::Kernel => Some("kernel"),
        FrameKind::Interpreted(language) => language.map(|language| match language {
            Language::Python => "cpython",
            Language::Ruby => "ruby",
            Language::Php => "php",
            Language::JavaScript => "v8js",
            Language::Java => "jvm",
        }),
        FrameKind::Gap | FrameKind::Omission(..) => None,
    }
}
