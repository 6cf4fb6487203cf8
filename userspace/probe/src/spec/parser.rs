// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Reads the text of a probe.

use std::str::FromStr;

use super::{Access, ArgumentSpec, Site, Source, Spec, SyntaxError, Type, Usage, KERNEL};

/// How deep `+0(+0(...))` and the parts of a condition may nest.
pub(super) const MAX_NESTING: usize = 16;
const SITES: &str = "expected entry, return, +OFFSET or +GLOB";
const TYPES: &str =
    "expected a type: u8 to u64, s8 to s64, x8 to x64, string, ustring or bWIDTH@SHIFT/CONTAINER";

pub(super) type Result<T> = std::result::Result<T, SyntaxError>;

pub(super) struct Parser<'a> {
    text: &'a str,
    pub(super) position: usize,
}

impl FromStr for Spec {
    type Err = SyntaxError;

    fn from_str(text: &str) -> Result<Self> {
        let mut parser = Parser { text, position: 0 };
        parser.take_while(char::is_whitespace);
        let start = parser.position;
        let (object, function, site) = match parser.tracepoint()? {
            Some((object, name)) => (object, name, Site::Tracepoint),
            None => parser.place()?,
        };
        let mut spec = Spec {
            text: text.trim().to_owned(),
            name: text[start..parser.position].to_owned(),
            object: object.to_owned(),
            function: function.to_owned(),
            site,
            arguments: Vec::new(),
            condition: None,
            usage: Usage::default(),
        };
        loop {
            parser.take_while(char::is_whitespace);
            let start = parser.position;
            if parser.rest().is_empty() {
                return Ok(spec);
            }
            if parser.take_while(is_name_character) == "if" && !parser.rest().starts_with('=') {
                spec.condition = Some(parser.condition(&spec)?);
                return Ok(spec);
            }
            parser.position = start;
            let wanted = parser.argument(&spec)?;
            if spec.arguments.iter().any(|earlier| earlier.name == wanted.name) {
                return parser
                    .fail_at(start, "an earlier argument has this name; give one a NAME=");
            }
            spec.arguments.push(wanted);
        }
    }
}

/// Reads `text` as one more argument of `spec`.
pub(super) fn only_argument(text: &str, spec: &Spec) -> Result<ArgumentSpec> {
    let mut parser = Parser { text, position: 0 };
    let argument = parser.argument(spec)?;
    if !parser.rest().is_empty() {
        return parser.fail("expected the end of the argument");
    }
    Ok(argument)
}

pub(super) fn is_name_character(character: char) -> bool {
    character.is_alphanumeric() || character == '_'
}

pub(super) fn starts_with_digit(text: &str) -> bool {
    text.starts_with(|first: char| first.is_ascii_digit())
}

/// A number in decimal, or with `0x`.
pub fn number(text: &str) -> Option<u64> {
    let (digits, radix) = text.strip_prefix("0x").map_or((text, 10), |digits| (digits, 16));
    u64::from_str_radix(digits, radix).ok().filter(|_| !digits.starts_with('+'))
}

impl<'a> Parser<'a> {
    pub(super) fn rest(&self) -> &'a str {
        &self.text[self.position..]
    }

    pub(super) fn fail<T>(&self, problem: &str) -> Result<T> {
        self.fail_at(self.position, problem)
    }

    pub(super) fn fail_at<T>(&self, position: usize, problem: &str) -> Result<T> {
        Err(SyntaxError { text: self.text.to_owned(), position, problem: problem.to_owned() })
    }

    pub(super) fn eat(&mut self, token: &str) -> bool {
        let is_next = self.rest().starts_with(token);
        self.position += if is_next { token.len() } else { 0 };
        is_next
    }

    pub(super) fn expect(&mut self, token: &str) -> Result<()> {
        if self.eat(token) {
            return Ok(());
        }
        self.fail(&format!("expected {token}"))
    }

    pub(super) fn take_while(&mut self, wanted: impl Fn(char) -> bool) -> &'a str {
        let rest = self.rest();
        let length = rest.find(|character| !wanted(character)).unwrap_or(rest.len());
        self.position += length;
        &rest[..length]
    }

    fn word(&mut self) -> &'a str {
        self.take_while(|character| !character.is_whitespace())
    }

    fn name(&mut self, what: &str) -> Result<String> {
        match self.take_while(is_name_character) {
            "" => self.fail(&format!("expected {what}")),
            name => Ok(name.to_owned()),
        }
    }

    pub(super) fn number<T: TryFrom<u64>>(&mut self) -> Result<T> {
        let start = self.position;
        match number(self.take_while(is_name_character)).map(T::try_from) {
            Some(Ok(number)) => Ok(number),
            Some(Err(_)) => self.fail_at(start, "this number is too large"),
            None => self.fail_at(start, "expected a number, in decimal or with 0x"),
        }
    }

    /// The object and the name of `tracepoint:GROUP:NAME` or `usdt:OBJECT:PROVIDER:NAME`.
    fn tracepoint(&mut self) -> Result<Option<(&'a str, &'a str)>> {
        let rest = self.rest();
        let first_word = |text: &'a str| text.split(char::is_whitespace).next().unwrap_or_default();
        let is_name = |name: &str| {
            let parts = name.split_once(':').filter(|(_, last)| !last.contains(':'));
            parts.is_some_and(|(first, last)| !first.is_empty() && !last.is_empty())
        };
        // A program may be called like either.
        let site = first_word(rest).split(':').nth(2).unwrap_or_default();
        if matches!(site, "entry" | "return") || site.starts_with('+') {
            return Ok(None);
        }
        if self.eat("tracepoint:") {
            if !is_name(first_word(self.rest())) {
                return self.fail("expected GROUP:NAME, such as sched:sched_switch");
            }
            return Ok(Some((KERNEL, self.word())));
        }
        if !self.eat("usdt:") {
            return Ok(None);
        }
        let rest = self.rest();
        let mut colons = rest.match_indices(':').map(|(at, _)| at);
        let Some(colon) = colons.find(|&at| at > 0 && is_name(first_word(&rest[at + 1..]))) else {
            return self.fail("expected OBJECT:PROVIDER:NAME, such as python3:python:gc__start");
        };
        self.position += colon + 1;
        Ok(Some((&rest[..colon], self.word())))
    }

    /// A path may have colons, so it ends at the first that a function and a site follow.
    fn place(&mut self) -> Result<(&'a str, &'a str, Site)> {
        let start = self.position;
        let mut first_error = None;
        loop {
            self.take_while(|character| character != ':');
            let object = &self.text[start..self.position];
            if object.is_empty() || !self.eat(":") {
                return match first_error {
                    Some(error) => Err(error),
                    None => self.fail("expected OBJECT:FUNCTION:SITE, such as libc:malloc:entry"),
                };
            }
            let after_colon = self.position;
            match self.function().and_then(|function| Ok((object, function, self.site()?))) {
                Err(error) if object.contains('/') => first_error = first_error.or(Some(error)),
                other => return other,
            }
            self.position = after_colon;
        }
    }

    /// A C++ name has colons and blanks of its own, but no colon that stands alone outside brackets.
    fn function(&mut self) -> Result<&'a str> {
        let rest = self.rest();
        let stands_alone = |&at: &usize| {
            !rest[..at].ends_with(':')
                && !rest[at + 1..].starts_with(':')
                && !rest[..at].ends_with("[abi")
        };
        let colon = rest.match_indices(':').map(|(at, _)| at).find(stands_alone);
        // Without a site, the first colon would be that of an argument's type.
        let is_type =
            |&at: &usize| rest[..at].contains(['=', '%', '$', '@']) && !rest.contains("operator");
        match colon.filter(|at| !is_type(at) || !rest[..*at].contains(' ')) {
            Some(0) => self.fail("expected a function"),
            Some(colon) => {
                self.position += colon + 1;
                Ok(&rest[..colon])
            }
            None => {
                self.word();
                self.fail("expected a colon and a site: entry, return, +OFFSET or +GLOB")
            }
        }
    }

    fn site(&mut self) -> Result<Site> {
        let start = self.position;
        let word = self.word();
        let Some(offset) = word.strip_prefix('+') else {
            return match word {
                "entry" => Ok(Site::Entry),
                "return" => Ok(Site::Return),
                _ => self.fail_at(start, SITES),
            };
        };
        let digits = offset.strip_prefix("0x").unwrap_or(offset);
        let is_glob = digits.contains(['*', '?'])
            && digits.chars().all(|digit| digit.is_ascii_hexdigit() || matches!(digit, '*' | '?'));
        match number(offset) {
            Some(offset) => Ok(Site::Offset(offset)),
            None if is_glob => Ok(Site::Offsets(digits.to_ascii_lowercase())),
            None => {
                self.fail_at(start + 1, "expected an offset, such as 0x1c, or a glob, such as *")
            }
        }
    }

    fn argument(&mut self, spec: &Spec) -> Result<ArgumentSpec> {
        let start = self.position;
        let word = self.take_while(is_name_character);
        let given = (!word.is_empty() && self.eat("=")).then_some(word);
        if given.is_none() {
            self.position = start;
        }
        let mut argument = self.typed_source(spec)?;
        if let Some(name) = given {
            if matches!(argument.source, Source::Parameters | Source::Variables) {
                return self.fail_at(start, "each variable keeps its own name");
            }
            argument.name = name.to_owned();
        }
        match self.rest().chars().next() {
            Some(next) if !next.is_whitespace() => self.fail("expected the end of the argument"),
            _ => Ok(argument),
        }
    }

    /// `SOURCE[:TYPE][@user]`, which is named after the text of its source.
    pub(super) fn typed_source(&mut self, spec: &Spec) -> Result<ArgumentSpec> {
        let start = self.position;
        let source = self.source(&spec.site, 0)?;
        let name = self.text[start..self.position].to_owned();
        if matches!(source, Source::Parameters | Source::Variables) && self.rest().starts_with(':')
        {
            return self.fail("each variable keeps its own type");
        }
        let kind = self.eat(":").then(|| self.kind()).transpose()?;

        let suffix_start = self.position;
        let is_user = self.eat("@");
        if is_user
            && (self.take_while(is_name_character) != "user" || self.rest().starts_with([':', '@']))
        {
            return self.fail_at(suffix_start, "the only suffix is @user, and it comes last");
        }
        if is_user && !spec.is_kernel() {
            let problem = "@user is for kernel probes; all that this one reads is user memory";
            return self.fail_at(suffix_start, problem);
        }
        Ok(ArgumentSpec { name, source, kind, is_user })
    }

    fn source(&mut self, site: &Site, depth: usize) -> Result<Source> {
        let start = self.position;
        if self.eat("%") {
            return Ok(Source::Register(self.name("a register")?));
        }
        if self.eat("@") {
            if starts_with_digit(self.rest()) {
                return Ok(Source::Address(self.number()?));
            }
            return Ok(Source::Symbol(self.name("a symbol")?, self.path()?));
        }
        if self.eat("$") {
            let word = self.take_while(is_name_character);
            let position = word.strip_prefix("arg").and_then(|digits| digits.parse::<u8>().ok());
            return match (word, position) {
                ("retval", _) if *site == Site::Return => Ok(Source::Result(self.path()?)),
                ("retval", _) => self.fail_at(start, "$retval is known only at the site return"),
                ("params", _) if depth == 0 => Ok(Source::Parameters),
                ("vars", _) if depth == 0 => Ok(Source::Variables),
                (_, Some(position @ 1..)) if matches!(site, Site::Entry | Site::Tracepoint) => {
                    Ok(Source::Position(usize::from(position) - 1))
                }
                (_, Some(1..)) => self.fail_at(start, "$argN is known only at the site entry"),
                _ => self.fail_at(start, "expected $retval, $params, $vars or $argN"),
            };
        }
        let is_negative = self.eat("-");
        if is_negative || self.eat("+") {
            if depth == MAX_NESTING {
                return self.fail_at(start, "this is nested too deeply");
            }
            let (is_user, distance) = (self.eat("u"), self.number::<i64>()?);
            self.expect("(")?;
            let base = Box::new(self.source(site, depth + 1)?);
            self.expect(")")?;
            let offset = if is_negative { -distance } else { distance };
            return Ok(Source::Memory { base, offset, is_user });
        }
        // Go calls the results that have no name ~r0, ~r1 and so on.
        if self.eat("~") {
            let name = format!("~{}", self.name("a result, such as r1")?);
            return Ok(Source::Variable(name, self.path()?));
        }
        let name = self.name("a variable, $retval, %REGISTER, @SYMBOL or +OFFSET(...)")?;
        if starts_with_digit(&name) {
            return self.fail_at(start, "a variable's name does not start with a digit");
        }
        Ok(Source::Variable(name, self.path()?))
    }

    fn path(&mut self) -> Result<Vec<Access>> {
        let mut path = Vec::new();
        loop {
            path.push(if self.eat(".") {
                Access::Member(self.name("a member")?)
            } else if self.eat("->") {
                Access::Pointee(self.name("a member")?)
            } else if self.eat("[") {
                let index = self.number()?;
                self.expect("]")?;
                Access::Index(index)
            } else {
                return Ok(path);
            });
        }
    }

    fn kind(&mut self) -> Result<Type> {
        let start = self.position;
        let word = self.take_while(is_name_character);
        let (letter, digits) = word.split_at_checked(1).unwrap_or_default();
        let is_size = |bits: u8| matches!(bits, 8 | 16 | 32 | 64);
        match (word, letter, digits.parse()) {
            ("string", ..) => Ok(Type::String),
            ("ustring", ..) => Ok(Type::UserString),
            (_, "u", Ok(bits)) if is_size(bits) => Ok(Type::Unsigned(bits)),
            (_, "s", Ok(bits)) if is_size(bits) => Ok(Type::Signed(bits)),
            (_, "x", Ok(bits)) if is_size(bits) => Ok(Type::Hexadecimal(bits)),
            (_, "b", Ok(width @ 1..)) => {
                self.expect("@")?;
                let shift: u8 = self.number()?;
                self.expect("/")?;
                match self.number()? {
                    container if is_size(container) && width.saturating_add(shift) <= container => {
                        Ok(Type::Bits { width, shift, container })
                    }
                    _ => self.fail_at(start, "these bits do not lie within 8, 16, 32 or 64"),
                }
            }
            _ => self.fail_at(start, TYPES),
        }
    }
}
