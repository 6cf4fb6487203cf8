// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The text after `if`.

use super::parser::{is_name_character, starts_with_digit, Parser, Result, MAX_NESTING};
use super::{ArgumentSpec, Source, Spec};

/// More would not fit a probe's steps.
const MAX_OPERATORS: usize = 64;

/// What must hold for there to be a hit.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Condition {
    /// What it reads.
    pub operands: Vec<ArgumentSpec>,
    /// It holds unless this is 0.
    pub test: Term,
}

/// A part of a condition.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Term {
    /// The operand with this index.
    Operand(usize),
    /// A number, from `i64::MIN` to `u64::MAX`.
    Number(i128),
    /// `"TEXT"`
    Text(String),
    /// `!TERM`
    Not(Box<Term>),
    /// `LEFT OPERATOR RIGHT`
    Binary(Operator, Box<[Term; 2]>),
}

/// What joins two terms.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "each has its sign in `LEVELS`")]
pub enum Operator {
    Or,
    And,
    Equal,
    NotEqual,
    AtMost,
    AtLeast,
    Less,
    Greater,
    StartsWith,
    Mask,
}

/// From the loosest to the tightest. Unlike in C, `flags & 4 == 0` means what it seems to.
const LEVELS: [&[(&str, Operator)]; 4] = {
    use Operator::*;
    [
        &[("||", Or)],
        &[("&&", And)],
        &[
            ("==", Equal),
            ("!=", NotEqual),
            ("<=", AtMost),
            (">=", AtLeast),
            ("<", Less),
            (">", Greater),
            ("^=", StartsWith),
        ],
        &[("&", Mask)],
    ]
};
/// The level at which operators do not chain.
const COMPARISONS: usize = 2;
/// What people write in the place of an operator.
const SLIPS: [(&str, &str); 7] = [
    ("=>", ">="),
    ("=<", "<="),
    ("=", "=="),
    ("and", "&&"),
    ("or", "||"),
    ("|", "||"),
    ("~", "^="),
];

struct Reader<'a, 'p> {
    parser: &'a mut Parser<'p>,
    spec: &'a Spec,
    operands: Vec<ArgumentSpec>,
    operator_count: usize,
}

impl Parser<'_> {
    /// Reads the rest of the text. It may name the arguments that `spec` has.
    pub(super) fn condition(&mut self, spec: &Spec) -> Result<Condition> {
        let mut reader = Reader { parser: self, spec, operands: Vec::new(), operator_count: 0 };
        let test = reader.terms(0, 0)?;
        if !reader.parser.rest().is_empty() {
            return reader.fail_for_lack_of("the end");
        }
        Ok(Condition { operands: reader.operands, test })
    }
}

impl Reader<'_, '_> {
    fn fail_for_lack_of<T>(&self, end: &str) -> Result<T> {
        let slip = SLIPS.iter().find(|(slip, _)| self.parser.rest().starts_with(slip));
        let hint = slip.map_or(String::new(), |(_, meant)| format!("; the nearest is {meant}"));
        self.parser.fail(&format!("expected ==, !=, <, <=, >, >=, ^=, &, &&, || or {end}{hint}"))
    }

    /// Terms that are joined by the operators of `level`, within `depth` others.
    fn terms(&mut self, level: usize, depth: usize) -> Result<Term> {
        let Some(operators) = LEVELS.get(level) else { return self.term(depth) };
        let (mut left, mut is_joined) = (self.terms(level + 1, depth)?, false);
        loop {
            self.parser.take_while(char::is_whitespace);
            let rest = self.parser.rest();
            let is_next = |sign| rest.starts_with(sign) && !(sign == "&" && rest.starts_with("&&"));
            let Some(&(sign, operator)) = operators.iter().find(|(sign, _)| is_next(*sign)) else {
                return Ok(left);
            };
            self.operator_count += 1;
            if is_joined && level == COMPARISONS {
                return self.parser.fail("comparisons do not chain; join two with &&");
            }
            if self.operator_count > MAX_OPERATORS {
                return self.parser.fail("the condition is too long");
            }
            self.parser.eat(sign);
            let right = self.terms(level + 1, depth)?;
            (left, is_joined) = (Term::Binary(operator, Box::new([left, right])), true);
        }
    }

    fn term(&mut self, depth: usize) -> Result<Term> {
        self.parser.take_while(char::is_whitespace);
        let rest = self.parser.rest();
        if depth == MAX_NESTING {
            return self.parser.fail("this is nested too deeply");
        }
        if self.parser.eat("!") {
            return Ok(Term::Not(Box::new(self.term(depth + 1)?)));
        }
        if self.parser.eat("(") {
            let inner = self.terms(0, depth + 1)?;
            return if self.parser.eat(")") { Ok(inner) } else { self.fail_for_lack_of(")") };
        }
        if self.parser.eat("\"") {
            return self.text();
        }
        // `-8(%sp)` is a source.
        let digits = rest.strip_prefix('-').unwrap_or(rest);
        if starts_with_digit(digits)
            && !digits.trim_start_matches(is_name_character).starts_with('(')
        {
            return self.number();
        }
        if !rest.starts_with(|first| is_name_character(first) || "%@$+-~".contains(first)) {
            return self.parser.fail("expected an argument, a number or a \"string\"");
        }
        self.operand()
    }

    fn number(&mut self) -> Result<Term> {
        let start = self.parser.position;
        let sign = if self.parser.eat("-") { -1 } else { 1 };
        match sign * i128::from(self.parser.number::<u64>()?) {
            number if number < i64::MIN.into() => {
                self.parser.fail_at(start, "this number is too large")
            }
            number => Ok(Term::Number(number)),
        }
    }

    fn text(&mut self) -> Result<Term> {
        let mut text = String::new();
        loop {
            text += self.parser.take_while(|character| !matches!(character, '"' | '\\'));
            if self.parser.eat("\"") {
                return Ok(Term::Text(text));
            }
            let escapes = [("\\\"", '"'), ("\\\\", '\\'), ("\\n", '\n'), ("\\t", '\t')];
            match escapes.iter().find(|(escape, _)| self.parser.eat(escape)) {
                Some(&(_, character)) => text.push(character),
                None if self.parser.rest().is_empty() => return self.parser.fail("expected \""),
                None => return self.parser.fail(r#"the escapes are \", \\, \n and \t"#),
            }
        }
    }

    fn operand(&mut self) -> Result<Term> {
        let start = self.parser.position;
        let mut operand = self.parser.typed_source(self.spec)?;
        if matches!(operand.source, Source::Parameters | Source::Variables) {
            return self.parser.fail_at(start, "this stands for several values; name one");
        }
        if let Some(named) = self.spec.arguments.iter().find(|own| own.name == operand.name) {
            let (kind, is_user) = (operand.kind.or(named.kind), operand.is_user || named.is_user);
            operand = ArgumentSpec { kind, is_user, ..named.clone() };
        }
        self.operands.push(operand);
        Ok(Term::Operand(self.operands.len() - 1))
    }
}
