// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The productions for types and templates.

use super::parser::Parser;
use super::tree::{Node, Part, NOTHING};

const BUILTIN_TYPES: [(&str, &str); 32] = [
    ("v", "void"),
    ("w", "wchar_t"),
    ("b", "bool"),
    ("c", "char"),
    ("a", "signed char"),
    ("h", "unsigned char"),
    ("s", "short"),
    ("t", "unsigned short"),
    ("i", "int"),
    ("j", "unsigned int"),
    ("l", "long"),
    ("m", "unsigned long"),
    ("x", "long long"),
    ("y", "unsigned long long"),
    ("n", "__int128"),
    ("o", "unsigned __int128"),
    ("f", "float"),
    ("d", "double"),
    ("e", "long double"),
    ("g", "__float128"),
    ("z", "..."),
    ("Da", "auto"),
    ("Dc", "decltype(auto)"),
    ("Dn", "decltype(nullptr)"),
    ("Du", "char8_t"),
    ("Ds", "char16_t"),
    ("Di", "char32_t"),
    ("Dh", "half"),
    ("Df", "decimal32"),
    ("Dd", "decimal64"),
    ("De", "decimal128"),
    ("DF16b", "std::bfloat16_t"),
];

impl<'a> Parser<'a> {
    pub(super) fn type_(&mut self) -> Option<Part<'a>> {
        if let Some(builtin) = self.eat_one_of(&BUILTIN_TYPES) {
            return Some(builtin.into());
        }
        if self.eat("DF") {
            let bits = self.digits();
            let extended = self.eat_one_of(&[("_", ""), ("x", "x")])?;
            return Some(sequence!(self, "_Float", bits, extended));
        }
        if let Some(placeholder) = self.eat_one_of(&[("Dk", "auto"), ("DK", "decltype(auto)")]) {
            return Some(sequence!(self, self.nested(Self::name)?.part, " ", placeholder));
        }
        let is_elaborated = self.eat("Ts") || self.eat("Tu") || self.eat("Te");
        let part = if is_elaborated
            || matches!(self.rest, [b'N' | b'Z' | b'S' | b'W' | b'0'..=b'9', ..])
        {
            let name = self.nested(Self::name)?;
            if name.is_substitution {
                return Some(name.part);
            }
            name.part
        } else {
            self.nested(Self::compound_type)?
        };
        Some(self.remember(part))
    }

    fn compound_type(&mut self) -> Option<Part<'a>> {
        let qualifiers = self.cv_qualifiers();
        if matches!(self.rest, [b'F', ..] | [b'D', b'o' | b'O' | b'w' | b'x', ..]) {
            return self.function_type(qualifiers);
        }
        if !qualifiers.is_empty() {
            let inner = self.type_()?;
            let qualify = |inner, qualifier| self.tree.add(Node::Qualified { inner, qualifier });
            return Some(qualifiers.into_iter().fold(inner, qualify));
        }
        let node = match self.peek() {
            [b'T', ..] => {
                let parameter = self.template_parameter()?;
                if !self.sees("I") || self.is_in_conversion {
                    return Some(parameter);
                }
                self.remember(parameter);
                return self.with_arguments(parameter);
            }
            [b'D', b't' | b'T', ..] => return self.decltype(),
            [b'D', ..] => match self.take(2)?[1] {
                b'p' => Node::Expansion(self.type_()?),
                b'v' => {
                    let length = if self.eat("_") { self.expression()? } else { self.digits() };
                    self.expect("_")?;
                    return Some(sequence!(self, self.type_()?, " __vector(", length, ")"));
                }
                sign @ (b'B' | b'U') => {
                    let sign = if sign == b'U' { "unsigned " } else { "" };
                    return Some(sequence!(self, sign, "_BitInt(", self.dimension()?, ")"));
                }
                _ => return None,
            },
            _ => match self.take(1)?[0] {
                b'P' => Node::Pointer(self.type_()?),
                b'R' => Node::Reference { inner: self.type_()?, is_rvalue: false },
                b'O' => Node::Reference { inner: self.type_()?, is_rvalue: true },
                b'C' => Node::Qualified { inner: self.type_()?, qualifier: " _Complex".into() },
                b'G' => Node::Qualified { inner: self.type_()?, qualifier: " _Imaginary".into() },
                b'M' => Node::MemberPointer { class: self.type_()?, member: self.type_()? },
                b'A' => Node::Array { length: self.dimension()?, element: self.type_()? },
                b'U' => {
                    let qualifier = sequence!(self, " ", self.simple_id()?);
                    Node::Qualified { qualifier, inner: self.type_()? }
                }
                b'u' => return self.simple_id(),
                _ => return None,
            },
        };
        Some(self.tree.add(node))
    }

    fn dimension(&mut self) -> Option<Part<'a>> {
        let is_literal = self.sees_digit() || self.sees("_");
        let length = if is_literal { self.digits() } else { self.expression()? };
        self.expect("_")?;
        Some(length)
    }

    /// The qualifiers, in the order in which they are printed.
    pub(super) fn cv_qualifiers(&mut self) -> Vec<Part<'a>> {
        let mut qualifiers = Vec::new();
        for (code, qualifier) in [("r", " restrict"), ("V", " volatile"), ("K", " const")] {
            if self.eat(code) {
                qualifiers.insert(0, qualifier.into());
            }
        }
        qualifiers
    }

    fn function_type(&mut self, qualifiers: Vec<Part<'a>>) -> Option<Part<'a>> {
        let exceptions = if self.eat("Do") {
            " noexcept".into()
        } else if self.eat("DO") {
            sequence!(self, " noexcept", self.argument_list("E")?)
        } else if self.eat("Dw") {
            sequence!(self, " throw(", self.list("E", Self::type_)?, ")")
        } else {
            NOTHING
        };
        let safety = if self.eat("Dx") { " transaction_safe" } else { "" };
        self.expect("F")?;
        self.eat("Y");
        let (result, list) = (self.type_()?, self.parameters()?);
        let reference = self.eat_one_of(&[("E", ""), ("RE", " &"), ("OE", " &&")])?;
        let qualifiers = self.tree.add(Node::Sequence(qualifiers));
        let parameters = sequence!(self, "(", list, ")", safety, exceptions, qualifiers, reference);
        Some(self.tree.add(Node::Function { result, parameters }))
    }

    /// The types of a function's parameters.
    pub(super) fn parameters(&mut self) -> Option<Part<'a>> {
        let mut types = vec![self.type_()?];
        while !matches!(self.rest, [] | [b'E' | b'.' | b'Q', ..] | [b'R' | b'O', b'E', ..]) {
            types.push(self.type_()?);
        }
        Some(if types == ["void".into()] { NOTHING } else { self.tree.add(Node::List(types)) })
    }

    pub(super) fn decltype(&mut self) -> Option<Part<'a>> {
        self.take(2)?;
        Some(sequence!(self, "decltype ", self.argument_list("E")?))
    }

    /// Only constraints and lambdas name a level of templates, so that is not kept.
    pub(super) fn template_parameter(&mut self) -> Option<Part<'a>> {
        self.expect("T")?;
        if self.eat("L") {
            self.index(10)?;
        }
        let index = self.index(10)?;
        Some(self.tree.add(Node::Parameter(index)))
    }

    /// An identifier, and any template arguments.
    pub(super) fn simple_id(&mut self) -> Option<Part<'a>> {
        let name = self.source_name()?;
        self.with_arguments(name)
    }

    /// `name` with the template arguments that come next, if any do.
    pub(super) fn with_arguments(&mut self, name: Part<'a>) -> Option<Part<'a>> {
        if !self.sees("I") {
            return Some(name);
        }
        let arguments = self.template_arguments()?;
        Some(self.tree.add(Node::Template { name, arguments }))
    }

    pub(super) fn template_arguments(&mut self) -> Option<Vec<Part<'a>>> {
        self.expect("I")?;
        let was_in_conversion = std::mem::take(&mut self.is_in_conversion);
        let mut arguments = Vec::new();
        while !self.eat("E") {
            arguments.push(self.template_argument()?);
            self.requires_clause()?;
        }
        self.is_in_conversion = was_in_conversion;
        Some(arguments)
    }

    pub(super) fn template_argument(&mut self) -> Option<Part<'a>> {
        if self.sees_parameter_declaration() {
            self.parameter_declaration()?;
        }
        if self.eat("X") {
            let expression = self.expression()?;
            self.expect("E")?;
            Some(expression)
        } else if self.sees("L") {
            self.expression()
        } else if self.eat("J") || self.eat("I") {
            let elements = self.nested(|parser| parser.until("E", Self::template_argument))?;
            Some(self.tree.add(Node::Pack(elements)))
        } else {
            self.type_()
        }
    }

    pub(super) fn sees_parameter_declaration(&self) -> bool {
        matches!(self.rest, [b'T', b'y' | b'k' | b'n' | b't' | b'p', ..])
    }

    /// The kind of a template parameter, and what its made-up name begins with.
    pub(super) fn parameter_declaration(&mut self) -> Option<(Part<'a>, &'static str)> {
        self.nested(|parser| match parser.take(2)? {
            b"Ty" => Some(("typename".into(), "$T")),
            b"Tk" => Some((parser.name()?.part, "$T")),
            b"Tn" => Some((parser.type_()?, "$N")),
            b"Tt" => {
                let inner = parser.list("E", |parser| {
                    let (kind, _) = parser.parameter_declaration()?;
                    parser.requires_clause()?;
                    Some(kind)
                })?;
                Some((sequence!(parser, "template<", inner, "> class"), "$TT"))
            }
            b"Tp" => {
                let (kind, sigil) = parser.parameter_declaration()?;
                Some((sequence!(parser, kind, "..."), sigil))
            }
            _ => None,
        })
    }

    /// Skips a `requires` clause, if one comes next.
    pub(super) fn requires_clause(&mut self) -> Option<()> {
        if self.eat("Q") {
            self.expression()?;
        }
        Some(())
    }
}
