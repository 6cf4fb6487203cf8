// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Profiles made from names, and samples made from frames.

use runwind_core::trace;
use runwind_profile::recording::Reader;
use runwind_profile::{
    pack_frame, text, CodeAddress, Context, Description, Detail, End, Format, Frame, FrameKind,
    Losses, Metadata, Method, ObjectId, Output, OutputError, Overview, PackedFrame, RawSample,
    Sample, Scratch, StackEnd, StackId, Summary, Symbolizer, Tables,
};

#[derive(Default)]
pub struct Profile {
    pub tables: Tables,
    pub samples: Vec<Sample>,
    pub losses: Losses,
    pub description: Description,
    pub detail: Detail,
}

impl Profile {
    /// Complete samples of `prog`, from stacks such as `main;work` and their counts.
    pub fn of(stacks: &[(&str, usize)]) -> Self {
        let mut profile = Self::default();
        for &(stack, count) in stacks {
            let user = profile.stack("/bin/prog", Method::Table, stack.split(';'));
            profile.add(count, "prog", user, StackId::EMPTY, End::Outermost);
        }
        profile
    }

    /// `functions` starts with the outermost.
    pub fn stack(
        &mut self,
        object: impl AsRef<[u8]>,
        method: Method,
        functions: impl IntoIterator<Item = impl AsRef<[u8]>>,
    ) -> StackId {
        self.stack_like(native(CodeAddress::Return(0x48), method), object.as_ref(), functions)
    }

    pub fn kernel_stack<const N: usize>(&mut self, functions: [&str; N]) -> StackId {
        let blank = Frame::new(FrameKind::Kernel, CodeAddress::Return(0x48), None);
        self.stack_like(blank, b"[kernel]", functions)
    }

    fn stack_like(
        &mut self,
        blank: Frame,
        object: &[u8],
        functions: impl IntoIterator<Item = impl AsRef<[u8]>>,
    ) -> StackId {
        let object = Some(self.tables.add_name(object));
        functions.into_iter().fold(StackId::EMPTY, |callers, name| {
            let name = name.as_ref();
            let function = (name != b"?").then(|| self.tables.add_name(name));
            let frame = Frame { function, object, function_start: 0x40, ..blank };
            let frame = self.tables.add_frame(frame);
            self.tables.add_stack(callers, frame)
        })
    }

    pub fn add(
        &mut self,
        count: usize,
        process: impl AsRef<[u8]>,
        user: StackId,
        kernel: StackId,
        end: impl Into<StackEnd>,
    ) {
        let process = self.tables.add_name(process.as_ref());
        let raw = RawSample { time: 5, pid: 6, tid: 7, cpu: 8, end: end.into(), ..BLANK };
        let sample = Sample::new(&raw, process, kernel, user);
        self.samples.extend(std::iter::repeat_n(sample, count));
    }

    pub fn write_to(&self, output: &mut Output) {
        for sample in &self.samples {
            output.write(&self.tables, sample).unwrap();
        }
        output.set_losses(self.losses);
    }

    pub fn save(&self, path: &std::path::Path, format: Format) {
        let mut output = Output::with_format(path, format)
            .unwrap()
            .described(self.description.clone())
            .with_detail(self.detail);
        self.write_to(&mut output);
        output.finish(&self.tables).unwrap();
    }

    pub fn bytes(&self, format: Format) -> Vec<u8> {
        let file = tempfile::NamedTempFile::new().unwrap();
        self.save(file.path(), format);
        std::fs::read(file.path()).unwrap()
    }

    pub fn text(&self, format: Format) -> String {
        String::from_utf8(self.bytes(format)).unwrap()
    }

    /// What a recording of it holds.
    pub fn read_back(&self) -> Self {
        let bytes = self.bytes(Format::Recording);
        let mut reader = Reader::new(&bytes[..]).unwrap();
        let samples = Vec::from_iter(std::iter::from_fn(|| reader.next_sample().unwrap()));
        let Metadata { description, losses, .. } = reader.metadata().clone();
        Self { tables: reader.into_tables(), samples, losses, description, ..Self::default() }
    }

    pub fn summary(&self) -> String {
        let mut summary = Summary::default();
        self.samples.iter().for_each(|sample| summary.add(&self.tables, sample));
        summary.description = self.description.clone();
        summary.losses = self.losses;
        summary.to_string()
    }

    pub fn overview(&self) -> String {
        let mut overview = Overview::new(&Scratch::default());
        let (description, detail) = (self.description.clone(), self.detail);
        let metadata = &Metadata { description, detail, ..Metadata::default() };
        self.samples.iter().for_each(|sample| overview.add(&self.tables, sample).unwrap());
        let mut text = Vec::new();
        overview.write(Context { tables: &self.tables, metadata }, 20, 1.0, &mut text).unwrap();
        String::from_utf8(text).unwrap()
    }
}

/// The extension picks the format; any other is a recording.
pub fn create_output(path: &std::path::Path) -> Result<Output, OutputError> {
    Output::with_format(path, Format::of_path(path).unwrap_or(Format::Recording))
}

/// The tooltips of a flame graph's boxes, sorted.
pub fn svg_titles(svg: &str) -> Vec<String> {
    let options = roxmltree::ParsingOptions { allow_dtd: true, ..Default::default() };
    let document = roxmltree::Document::parse_with_options(svg, options).unwrap();
    assert_eq!(document.root_element().tag_name().name(), "svg");
    let titles = document.descendants().filter(|node| node.has_tag_name("title"));
    let mut titles: Vec<_> = titles.map(|node| node.text().unwrap().to_owned()).collect();
    titles.sort();
    titles
}

pub const BLANK: RawSample<'static> =
    RawSample { pid: 42, tid: 42, process: b"prog\0left over", ..RawSample::BLANK };

pub fn object_id(number: u32) -> ObjectId {
    ObjectId::new(number).unwrap()
}

pub fn native(address: CodeAddress, method: Method) -> Frame {
    Frame::new(FrameKind::Native, address, Some(method))
}

pub fn interrupted(object: u32, offset: u64) -> PackedFrame {
    pack_frame(trace::Frame { offset, object, method: Method::Registers, interrupted: true })
}

pub fn returning(object: u32, offset: u64) -> PackedFrame {
    pack_frame(trace::Frame { offset, object, method: Method::Table, interrupted: false })
}

/// The names of a sample's frames, innermost first.
pub fn names(symbolizer: &mut Symbolizer, raw: RawSample<'_>) -> Vec<String> {
    let sample = symbolizer.symbolize(&raw);
    let tables = symbolizer.tables();
    assert_eq!(tables.name(sample.process), b"prog");
    tables.frames_of(&sample).map(|frame| text::frame_name(tables, frame)).collect()
}
