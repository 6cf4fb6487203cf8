// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The productions for names.

use super::parser::Parser;
use super::tree::{Node, Part, NOTHING};
use super::Detail;

/// What a special name is about.
#[derive(Clone, Copy)]
enum Subject {
    Type,
    Name,
    Function,
    /// A function, after this many adjustments of a pointer.
    Thunk(usize),
    Argument,
    Module,
}

const SPECIAL_NAMES: [(&str, (&str, Subject)); 13] = [
    ("TV", ("vtable for ", Subject::Type)),
    ("TT", ("VTT for ", Subject::Type)),
    ("TI", ("typeinfo for ", Subject::Type)),
    ("TS", ("typeinfo name for ", Subject::Type)),
    ("TH", ("TLS init function for ", Subject::Name)),
    ("TW", ("TLS wrapper function for ", Subject::Name)),
    ("TA", ("template parameter object for ", Subject::Argument)),
    ("Tc", ("covariant return thunk to ", Subject::Thunk(2))),
    ("GV", ("guard variable for ", Subject::Name)),
    ("GA", ("hidden alias for ", Subject::Function)),
    ("GTt", ("transaction clone for ", Subject::Function)),
    ("GTn", ("non-transaction clone for ", Subject::Function)),
    ("GI", ("initializer for module ", Subject::Module)),
];

const STRING_ARGUMENTS: &str = "char, std::char_traits<char>, std::allocator<char> ";
const STREAM_ARGUMENTS: &str = "char, std::char_traits<char> ";
/// Names in `std` with a code of their own. Some are aliases, of a template with these arguments.
type Abbreviation = (&'static str, Option<(&'static str, &'static str)>);
const ABBREVIATIONS: [(&str, Abbreviation); 6] = [
    ("Sa", ("allocator", None)),
    ("Sb", ("basic_string", None)),
    ("Ss", ("string", Some(("basic_string", STRING_ARGUMENTS)))),
    ("Si", ("istream", Some(("basic_istream", STREAM_ARGUMENTS)))),
    ("So", ("ostream", Some(("basic_ostream", STREAM_ARGUMENTS)))),
    ("Sd", ("iostream", Some(("basic_iostream", STREAM_ARGUMENTS)))),
];

pub(super) struct Name<'a> {
    pub(super) part: Part<'a>,
    /// The name is a substitution and no more, so it is not remembered again.
    pub(super) is_substitution: bool,
    /// What follows a member function's parameters.
    qualifiers: Part<'a>,
    has_explicit_object: bool,
}

impl<'a> From<Part<'a>> for Name<'a> {
    fn from(part: Part<'a>) -> Self {
        Self { part, is_substitution: false, qualifiers: NOTHING, has_explicit_object: false }
    }
}

impl<'a> Parser<'a> {
    /// All that follows `_Z`. If only the name is wanted, the rest is not looked at.
    pub(super) fn symbol(&mut self, detail: Detail) -> Option<Part<'a>> {
        let mut parts = vec![self.encoding(detail)?];
        while detail != Detail::Name && !self.rest.is_empty() {
            let suffix = self.rest.strip_prefix(b".")?;
            let is_next = |pair: &[u8]| pair[0] == b'.' && !pair[1].is_ascii_digit();
            let length = suffix.windows(2).position(is_next).unwrap_or(suffix.len());
            parts.extend([" [clone ".into(), Part::Text(self.take(1 + length)?), "]".into()]);
        }
        Some(self.tree.add(Node::Sequence(parts)))
    }

    pub(super) fn encoding(&mut self, detail: Detail) -> Option<Part<'a>> {
        self.nested(|parser| {
            if parser.sees("T") || parser.sees("G") {
                return parser.special_name(detail);
            }
            let name = parser.name()?;
            if detail == Detail::Name || matches!(parser.rest, [] | [b'E' | b'.', ..]) {
                return Some(name.part);
            }
            parser.function_with(&name, detail)
        })
    }

    fn function_with(&mut self, name: &Name<'a>, detail: Detail) -> Option<Part<'a>> {
        if self.eat("Ua9enable_if") {
            self.template_arguments()?;
        }
        let last = self.tree.node(self.tree.unqualified(name.part));
        let has_result = self.tree.arguments_of(name.part).is_some()
            && !matches!(last, Some(Node::Structor(_) | Node::Conversion(_)));
        let result = if has_result { Some(self.type_()?) } else { None };
        let this = if name.has_explicit_object { "this " } else { "" };
        let parameters = sequence!(self, "(", this, self.parameters()?, ")", name.qualifiers);
        self.requires_clause()?;
        let result = result.filter(|_| detail == Detail::ReturnType);
        let (name, is_qualified) = (name.part, name.qualifiers != NOTHING);
        Some(self.tree.add(Node::Encoding { result, name, parameters, is_qualified }))
    }

    fn special_name(&mut self, detail: Detail) -> Option<Part<'a>> {
        if self.eat("TC") {
            let derived = self.type_()?;
            self.index(10)?;
            let base = self.type_()?;
            return Some(sequence!(self, "construction vtable for ", base, "-in-", derived));
        }
        let (title, subject) = match self.peek() {
            [b'T', b'h', ..] if self.eat("T") => ("non-virtual thunk to ", Subject::Thunk(1)),
            [b'T', b'v', ..] if self.eat("T") => ("virtual thunk to ", Subject::Thunk(1)),
            _ => self.eat_one_of(&SPECIAL_NAMES)?,
        };
        let subject = match subject {
            Subject::Type => self.type_()?,
            Subject::Name => self.name()?.part,
            Subject::Function => self.encoding(detail)?,
            Subject::Thunk(adjustments) => {
                for _ in 0..adjustments {
                    for _ in 0..self.eat_one_of(&[("h", 1), ("v", 2)])? {
                        self.take_while(|&byte| byte != b'_');
                        self.expect("_")?;
                    }
                }
                self.encoding(detail)?
            }
            Subject::Argument => self.template_argument()?,
            Subject::Module => self.module_name(None)??,
        };
        Some(sequence!(self, title, subject))
    }

    pub(super) fn name(&mut self) -> Option<Name<'a>> {
        if self.eat("N") {
            return self.nested(Self::nested_name);
        }
        if self.eat("Z") {
            return self.nested(Self::local_name);
        }
        let scope = self.eat("St").then(|| Part::from("std"));
        let substitution = if self.sees("S") { Some(self.substitution()?) } else { None };
        let (name, is_substitution) = match substitution {
            Some(known) if !self.is_module(known) => (known, true),
            module => (self.unqualified_name(scope, module)?, false),
        };
        if !self.sees("I") {
            return Some(Name { is_substitution, ..name.into() });
        }
        if !is_substitution {
            self.remember(name);
        }
        Some(self.with_arguments(name)?.into())
    }

    fn nested_name(&mut self) -> Option<Name<'a>> {
        let has_explicit_object = self.eat("H");
        let mut qualifiers = self.cv_qualifiers();
        qualifiers.extend(self.eat_one_of(&[("R", " &"), ("O", " &&")]).map(Part::from));
        let qualifiers =
            if qualifiers.is_empty() { NOTHING } else { self.tree.add(Node::Sequence(qualifiers)) };
        let (mut prefix, mut module) = (None, None);
        loop {
            let part = match self.peek() {
                _ if self.eat("St") => {
                    prefix = Some("std".into());
                    continue;
                }
                [b'S', ..] => {
                    let known = self.substitution()?;
                    *if self.is_module(known) { &mut module } else { &mut prefix } = Some(known);
                    continue;
                }
                // A lambda in the initializer of a variable follows.
                _ if self.eat("M") => continue,
                [b'I', ..] => self.with_arguments(prefix?)?,
                [b'T', ..] => self.template_parameter()?,
                [b'D', b't' | b'T', ..] => self.decltype()?,
                _ => self.unqualified_name(prefix, module.take())?,
            };
            if self.eat("E") {
                return Some(Name { qualifiers, has_explicit_object, ..part.into() });
            }
            prefix = Some(self.remember(part));
        }
    }

    fn local_name(&mut self) -> Option<Name<'a>> {
        let mut scope = self.encoding(Detail::Parameters)?;
        self.expect("E")?;
        if self.eat("d") {
            scope =
                sequence!(self, scope, "::{default arg#", Part::Number(self.index(10)? + 1), "}");
        }
        let is_string = matches!(self.rest, [b's'] | [b's', b'_' | b'E' | b'.', ..]);
        let entity = if is_string && self.eat("s") {
            Part::from("string literal").into()
        } else {
            self.name()?
        };
        self.discriminator();
        let part = self.tree.add(Node::Scoped { scope, name: entity.part });
        Some(Name { part, is_substitution: false, ..entity })
    }

    /// A discriminator tells apart the local entities of one name, and is not printed.
    fn discriminator(&mut self) {
        if let [b'_', b'0'..=b'9', rest @ ..] = self.rest {
            self.rest = rest;
        } else if self.eat("__") {
            self.index(10);
        }
    }

    pub(super) fn unqualified_name(
        &mut self,
        scope: Option<Part<'a>>,
        module: Option<Part<'a>>,
    ) -> Option<Part<'a>> {
        let module = self.module_name(module)?;
        let is_friend = self.eat("F");
        let mut name = match self.peek() {
            [b'0'..=b'9', ..] => self.source_name()?,
            _ if self.eat("L") => {
                let internal = self.source_name()?;
                self.discriminator();
                internal
            }
            _ if self.eat("Ut") => {
                sequence!(self, "{unnamed type#", Part::Number(self.index(10)? + 1), "}")
            }
            _ if self.eat("Ul") => self.closure()?,
            _ if self.eat("DC") => sequence!(self, "[", self.list("E", Self::source_name)?, "]"),
            [b'C' | b'D', ..] => self.structor(scope?)?,
            _ => self.operator_name()?,
        };
        let mut tags = Vec::from_iter(module.into_iter().flat_map(|module| ["@".into(), module]));
        while self.eat("B") {
            tags.extend(["[abi:".into(), self.source_name()?, "]".into()]);
        }
        tags.extend(is_friend.then(|| Part::from("[friend]")));
        if !tags.is_empty() {
            let tag = self.tree.add(Node::Sequence(tags));
            name = self.tree.add(Node::Tagged { name, tag });
        }
        Some(scope.map_or(name, |scope| self.tree.add(Node::Scoped { scope, name })))
    }

    pub(super) fn source_name(&mut self) -> Option<Part<'a>> {
        let length = self.number(10).filter(|&length| length > 0)?;
        match self.take(length)? {
            name if name.starts_with(b"_GLOBAL__N") => Some("(anonymous namespace)".into()),
            name => Some(Part::Text(name)),
        }
    }

    /// The module that the next name is attached to, if any. It may extend an earlier `module`.
    fn module_name(&mut self, mut module: Option<Part<'a>>) -> Option<Option<Part<'a>>> {
        while let Some(separator) = self.eat_one_of(&[("WP", ":"), ("W", ".")]) {
            let mut name = self.source_name()?;
            if let Some(parent) = module {
                name = sequence!(self, parent, separator, name);
            }
            let name = self.tree.add(Node::Module(name));
            module = Some(self.remember(name));
        }
        Some(module)
    }

    fn is_module(&self, part: Part<'a>) -> bool {
        matches!(self.tree.node(part), Some(Node::Module(_)))
    }

    fn structor(&mut self, mut class: Part<'a>) -> Option<Part<'a>> {
        let (sign, is_inherited) =
            self.eat_one_of(&[("CI", ("", true)), ("C", ("", false)), ("D", ("~", false))])?;
        self.take(1).filter(|variant| variant[0].is_ascii_digit())?;
        if is_inherited {
            class = self.type_()?;
        }
        let name = sequence!(self, sign, self.tree.unqualified(class));
        Some(self.tree.add(Node::Structor(name)))
    }

    fn closure(&mut self) -> Option<Part<'a>> {
        let (mut declared, mut declarations) = (Vec::new(), Vec::new());
        while self.sees_parameter_declaration() {
            let (kind, sigil) = self.parameter_declaration()?;
            let name = sequence!(self, sigil, Part::Number(declared.len()));
            declarations.push(sequence!(self, kind, " ", name));
            declared.push(name);
        }
        let mut head = NOTHING;
        if !declarations.is_empty() {
            head = sequence!(self, "<", self.tree.add(Node::List(declarations)), ">");
        }
        self.requires_clause()?;
        let parameters = self.parameters()?;
        self.requires_clause()?;
        self.expect("E")?;
        let number = Part::Number(self.index(10)? + 1);
        let signature = sequence!(self, "{lambda", head, "(", parameters, ")#", number, "}");
        Some(self.tree.add(Node::Closure { declared, signature }))
    }

    pub(super) fn substitution(&mut self) -> Option<Part<'a>> {
        let Some((short, full)) = self.eat_one_of(&ABBREVIATIONS) else {
            self.expect("S")?;
            let index = self.index(36)?;
            return self.substitutions.get(index).copied();
        };
        // An alias has no constructor of its name.
        let name = match full.filter(|_| matches!(self.rest, [b'C' | b'D', b'0'..=b'9', ..])) {
            Some((name, arguments)) => self
                .tree
                .add(Node::Template { name: name.into(), arguments: vec![arguments.into()] }),
            None => short.into(),
        };
        Some(self.tree.add(Node::Scoped { scope: "std".into(), name }))
    }
}
