// SPDX-License-Identifier: GPL-2.0 OR MIT

//! An unwinder that is wrong on purpose does not pass.

use runwind_oracle::{check, Answer, Report, Run, Unwinder, Userspace};

use crate::run_of;

/// Spoils one answer of a sound unwinder.
struct Spoiler {
    sound: Userspace,
    countdown: i32,
    spoil: fn(&mut Answer),
}

impl Unwinder for Spoiler {
    fn unwind(&mut self, tid: i32) -> anyhow::Result<Answer> {
        let mut answer = self.sound.unwind(tid)?;
        self.countdown -= 1;
        if self.countdown == 0 {
            (self.spoil)(&mut answer);
        }
        Ok(answer)
    }
}

fn spoiled(spoil: fn(&mut Answer)) -> Report {
    let run = Run { budget: Some(200), ..run_of("calls") };
    check(&run, &mut Spoiler { sound: Userspace::finisher(), countdown: 100, spoil }).unwrap()
}

#[test]
fn one_wrong_answer_is_caught() {
    let spoilers: [fn(&mut Answer); 5] = [
        |answer| _ = answer.callers.remove(0),
        |answer| _ = answer.callers.pop(),
        |answer| answer.callers.insert(0, answer.callers[0]),
        |answer| answer.callers[1] += 1,
        |answer| answer.callers.clear(),
    ];
    for spoil in spoilers {
        let report = spoiled(spoil);
        assert_eq!((report.instructions, report.complete, report.wrong), (200, 199, 1));
    }
}

#[test]
fn a_wrong_topmost_frame_is_caught() {
    assert_eq!(spoiled(|answer| answer.pc += 1).wrong, 1);
}

#[test]
fn an_incomplete_stack_must_be_true_as_far_as_it_goes() {
    fn give_up(answer: &mut Answer, change: fn(&mut Vec<u64>)) {
        answer.incomplete = Some("tired".into());
        change(&mut answer.callers);
    }
    assert_eq!(spoiled(|answer| give_up(answer, |callers| _ = callers.remove(0))).wrong, 1);
    assert_eq!(spoiled(|answer| give_up(answer, |callers| callers.push(callers[0]))).wrong, 1);
    assert_eq!(spoiled(|answer| give_up(answer, |callers| callers.truncate(1))).wrong, 0);
    assert_eq!(spoiled(|answer| give_up(answer, |callers| callers[0] = Answer::GAP)).wrong, 0);
}

#[test]
fn a_complete_stack_has_no_gap() {
    assert_eq!(spoiled(|answer| answer.callers[0] = Answer::GAP).wrong, 1);
}

#[test]
fn giving_up_is_counted_by_its_reason() {
    let report = spoiled(|answer| answer.incomplete = Some("tired".into()));
    assert_eq!((report.complete, report.incomplete["tired"], report.wrong), (199, 1, 0));
}

#[test]
fn a_missing_program_is_an_error() {
    let unmarked = Run { command: vec!["/nonexistent".into()], ..Run::default() };
    let error = check(&unmarked, &mut Userspace::finisher()).unwrap_err();
    assert!(error.to_string().contains("before the first step"), "{error}");
}
