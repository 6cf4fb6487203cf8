// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Reads the text of a probe.

use std::str::FromStr;

use super::{Access, ArgumentSpec, Site, Source, Spec, SyntaxError, Type, KERNEL};

/// How deep `+0(+0(...))` may nest.
const MAX_NESTING: usize = 16;
const SITES: &str = "expected entry, return, +OFFSET or +GLOB";
const TYPES: &str =
    "expected a type: u8 to u64, s8 to s64, x8 to x64, string, ustring or bWIDTH@SHIFT/CONTAINER";

type Result<T> = std::result::Result<T, SyntaxError>;

struct Parser<'a> {
    text: &'a str,
    position: usize,
}

impl FromStr for Spec {
    type Err = SyntaxError;

    fn from_str(text: &str) -> Result<Self> {
        let mut parser = Parser { text, position: 0 };
        parser.take_while(char::is_whitespace);
        let start = parser.position;
        let (object, function, site) = parser.place()?;
        let name = text[start..parser.position].to_owned();

        let mut arguments: Vec<ArgumentSpec> = Vec::new();
        loop {
            parser.take_while(char::is_whitespace);
            if parser.rest().is_empty() {
                let (object, function) = (object.to_owned(), function.to_owned());
                return Ok(Spec { name, object, function, site, arguments });
            }
            let start = parser.position;
            let wanted = parser.argument(object == KERNEL, &site)?;
            if arguments.iter().any(|earlier| earlier.name == wanted.name) {
                return parser
                    .fail_at(start, "an earlier argument has this name; give one a NAME=");
            }
            arguments.push(wanted);
        }
    }
}

fn is_name_character(character: char) -> bool {
    character.is_alphanumeric() || character == '_'
}

fn starts_with_digit(text: &str) -> bool {
    text.starts_with(|first: char| first.is_ascii_digit())
}

fn number(text: &str) -> Option<u64> {
    let (digits, radix) = text.strip_prefix("0x").map_or((text, 10), |digits| (digits, 16));
    u64::from_str_radix(digits, radix).ok().filter(|_| !digits.starts_with('+'))
}

impl<'a> Parser<'a> {
    fn rest(&self) -> &'a str {
        &self.text[self.position..]
    }

    fn fail<T>(&self, problem: &str) -> Result<T> {
        self.fail_at(self.position, problem)
    }

    fn fail_at<T>(&self, position: usize, problem: &str) -> Result<T> {
        Err(SyntaxError { text: self.text.to_owned(), position, problem: problem.to_owned() })
    }

    fn eat(&mut self, token: &str) -> bool {
        let is_next = self.rest().starts_with(token);
        self.position += if is_next { token.len() } else { 0 };
        is_next
    }

    fn expect(&mut self, token: &str) -> Result<()> {
        if self.eat(token) {
            return Ok(());
        }
        self.fail(&format!("expected {token}"))
    }

    fn take_while(&mut self, wanted: impl Fn(char) -> bool) -> &'a str {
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

    fn number<T: TryFrom<u64>>(&mut self) -> Result<T> {
        let start = self.position;
        match number(self.take_while(is_name_character)).map(T::try_from) {
            Some(Ok(number)) => Ok(number),
            Some(Err(_)) => self.fail_at(start, "this number is too large"),
            None => self.fail_at(start, "expected a number, in decimal or with 0x"),
        }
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

    fn argument(&mut self, is_kernel: bool, site: &Site) -> Result<ArgumentSpec> {
        let start = self.position;
        let word = self.take_while(is_name_character);
        let given = (!word.is_empty() && self.eat("=")).then_some(word);
        if given.is_none() {
            self.position = start;
        }
        let source_start = self.position;
        let source = self.source(site, 0)?;
        let name = given.unwrap_or(&self.text[source_start..self.position]).to_owned();
        if matches!(source, Source::Parameters | Source::Variables) {
            if given.is_some() {
                return self.fail_at(start, "each variable keeps its own name");
            }
            if self.rest().starts_with(':') {
                return self.fail("each variable keeps its own type");
            }
        }
        let kind = self.eat(":").then(|| self.kind()).transpose()?;

        let suffix_start = self.position;
        let is_user = match self.word() {
            "" => false,
            "@user" if is_kernel => true,
            "@user" => {
                let problem = "@user is for kernel probes; all that this one reads is user memory";
                return self.fail_at(suffix_start, problem);
            }
            other if other.starts_with('@') => {
                return self.fail_at(suffix_start, "the only suffix is @user, and it comes last");
            }
            _ => return self.fail_at(suffix_start, "expected the end of the argument"),
        };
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
                (_, Some(position @ 1..)) if *site == Site::Entry => {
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
