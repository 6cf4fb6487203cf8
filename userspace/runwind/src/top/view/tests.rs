// SPDX-License-Identifier: GPL-2.0 OR MIT

use ratatui::backend::TestBackend;
use ratatui::style::Modifier;
use ratatui::Terminal;
use runwind_profile::{
    CodeAddress, Context, FrameKind, Interval, Metadata, Method, RawSample, Sample, Scratch,
    StackId, Tables,
};

use super::*;

/// The TID, the stack and the weight of each sample. A function in capitals is the library's.
type Samples<'a> = &'a [(u32, &'a str, u64)];

const BUSY: Samples =
    &[(1, "main;parse;ALLOC", 6), (1, "main;draw;ALLOC", 2), (2, "main;draw;draw", 2)];

/// Each interval has tables of its own, as after the recorder has started afresh.
fn add(view: &mut View, samples: Samples) {
    let (mut tables, mut interval) = (Tables::default(), Interval::new(&Scratch::default()));
    for &(tid, names, weight) in samples {
        let stack = names.split(';').fold(StackId::EMPTY, |callers, name| {
            let object = if name.starts_with(char::is_uppercase) { "/lib" } else { "/app" };
            let [function, object] =
                [name, object].map(|name| Some(tables.add_name(name.as_bytes())));
            let blank = runwind_profile::Frame::new(
                FrameKind::Native,
                CodeAddress::Return(1),
                Some(Method::Table),
            );
            let frame = tables.add_frame(runwind_profile::Frame { function, object, ..blank });
            tables.add_stack(callers, frame)
        });
        let raw = RawSample { tid, weight, ..RawSample::BLANK };
        let sample = Sample::new(&raw, tables.add_name(b"\x1bapp"), StackId::EMPTY, stack);
        interval.add(&tables, &sample).unwrap();
    }
    let totals = interval.totals(Context { tables: &tables, metadata: &Metadata::default() });
    view.add(totals.unwrap(), &Summary::default());
}

fn view_of(samples: Samples) -> View {
    let mut view = View::new(&Description::default().with_target("\x1b[2J"), 2);
    add(&mut view, samples);
    view
}

/// The lines that are drawn, with single spaces, and with `>` before the cursor's.
fn screen(view: &mut View, width: u16, height: u16) -> Vec<String> {
    let mut terminal = Terminal::new(TestBackend::new(width, height)).unwrap();
    let drawn = terminal.draw(|frame| view.draw(frame)).unwrap();
    let lines = drawn.buffer.content().chunks(usize::from(width).max(1)).map(|cells| {
        let text = String::from_iter(cells.iter().map(|cell| cell.symbol()));
        let mark = if cells[0].modifier.contains(Modifier::REVERSED) { ">" } else { "" };
        mark.to_owned() + &Vec::from_iter(text.split_whitespace()).join(" ")
    });
    lines.filter(|line| !line.is_empty()).collect()
}

/// The heading and the rows of the table, after these keys.
fn table(view: &mut View, keys: &[Key]) -> Vec<String> {
    keys.iter().for_each(|&key| view.press(key));
    let lines = screen(view, 80, 10);
    lines[2..lines.len() - 1].to_vec()
}

#[test]
fn functions_are_sorted_by_either_share_and_a_recursion_counts_once() {
    let view = &mut view_of(BUSY);
    let by_self = [
        "*self total object function",
        ">80.0% 80.0% lib ALLOC",
        "20.0% 40.0% app draw",
        "0.0% 100.0% app main",
        "0.0% 60.0% app parse",
    ];
    assert_eq!(table(view, &[]), by_self);
    assert_eq!(
        table(view, &[Key::Sort])[..2],
        ["self *total object function", ">0.0% 100.0% app main"]
    );
    assert_eq!(table(view, &[Key::Sort]), by_self);
}

#[test]
fn grouping_goes_through_objects_and_threads() {
    let view = &mut view_of(BUSY);
    assert_eq!(
        table(view, &[Key::Group]),
        ["*self total object", ">80.0% 80.0% lib", "20.0% 100.0% app"]
    );
    assert_eq!(
        table(view, &[Key::Group]),
        ["total thread", r">80.0% \x1bapp (1)", r"20.0% \x1bapp (2)"]
    );
    assert_eq!(table(view, &[Key::Callers, Key::Group])[0], "*self total object function");
}

#[test]
fn callers_share_the_function_between_them() {
    let view = &mut view_of(BUSY);
    let of_alloc = ["total object caller of ALLOC", ">75.0% app parse", "25.0% app draw"];
    assert_eq!(table(view, &[Key::Callers]), of_alloc);
    let of_draw = ["total object caller of draw", ">50.0% app draw", "50.0% app main"];
    assert_eq!(table(view, &[Key::Down, Key::Callers]), of_draw);
    assert_eq!(table(view, &[Key::Back])[2], ">20.0% 40.0% app draw");
}

#[test]
fn only_the_window_is_kept() {
    let view = &mut view_of(BUSY);
    for number in 0..100 {
        add(view, &[(number, &format!("f{number}"), 1)]);
    }
    assert_eq!(table(view, &[])[1..], [">50.0% 50.0% app f98", "50.0% 50.0% app f99"]);
    assert_eq!(view.intervals.len(), 2);
}

#[test]
fn the_cursor_follows_its_function() {
    let view = &mut view_of(&[(1, "a", 3), (1, "b", 2), (1, "c", 1)]);
    view.press(Key::Down);
    add(view, &[(1, "c", 4)]);
    assert_eq!(table(view, &[])[3], ">20.0% 20.0% app b");
}

#[test]
fn a_pause_holds_the_rows_and_is_no_part_of_the_next_window() {
    let view = &mut view_of(BUSY);
    let held = table(view, &[Key::Pause]);
    add(view, &[(1, "missed", 100)]);
    assert_eq!(table(view, &[]), held);
    assert_eq!(screen(view, 80, 10)[0], r"last 1 s, paused: samples of \x1b[2J");
    view.press(Key::Pause);
    add(view, &[(1, "fresh", 1)]);
    assert_eq!(table(view, &[])[1..], [">100.0% 100.0% app fresh"]);
}

#[test]
fn a_long_list_scrolls_and_stops_at_its_ends() {
    let names = Vec::from_iter((10..40).map(|number| format!("f{number}")));
    let view = &mut view_of(&Vec::from_iter(names.iter().map(|name| (1, &**name, 1))));
    assert_eq!(table(view, &[Key::Up])[1], ">3.3% 3.3% app f10");
    assert_eq!(table(view, &[Key::PageDown])[6], ">3.3% 3.3% app f16");
    assert_eq!(table(view, &[Key::PageDown; 9])[6], ">3.3% 3.3% app f39");
    assert_eq!(table(view, &[Key::PageUp; 9])[1], ">3.3% 3.3% app f10");
}

#[test]
fn no_samples_and_no_room_are_no_trouble() {
    let view = &mut view_of(&[]);
    assert_eq!(table(view, &[Key::Down, Key::Callers]), ["*self total object function"]);
    add(view, &[(1, "\x1b[2J\u{202e}", 1)]);
    assert_eq!(table(view, &[])[1], r">100.0% 100.0% app \x1b[2J\xe2\x80\xae");
    for (width, height) in [(0, 0), (1, 1), (3, 40), (200, 2)] {
        assert!(screen(view, width, height).len() <= height.into());
    }
}
