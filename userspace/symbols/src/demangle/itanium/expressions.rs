// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The productions for operators and expressions.

use super::parser::{Dialect, Parser};
use super::tree::{Node, Part, NOTHING};
use super::Detail;

/// What follows an operator's code in an expression.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Form {
    Prefix,
    Infix,
    Increment,
    Call,
    Subscript,
    Conditional,
    New,
    OfType,
    Cast,
}

const OPERATORS: [(&str, (&str, Form)); 63] = [
    ("ps", ("+", Form::Prefix)),
    ("ng", ("-", Form::Prefix)),
    ("ad", ("&", Form::Prefix)),
    ("de", ("*", Form::Prefix)),
    ("co", ("~", Form::Prefix)),
    ("nt", ("!", Form::Prefix)),
    ("pl", ("+", Form::Infix)),
    ("mi", ("-", Form::Infix)),
    ("ml", ("*", Form::Infix)),
    ("dv", ("/", Form::Infix)),
    ("rm", ("%", Form::Infix)),
    ("an", ("&", Form::Infix)),
    ("or", ("|", Form::Infix)),
    ("eo", ("^", Form::Infix)),
    ("aS", ("=", Form::Infix)),
    ("pL", ("+=", Form::Infix)),
    ("mI", ("-=", Form::Infix)),
    ("mL", ("*=", Form::Infix)),
    ("dV", ("/=", Form::Infix)),
    ("rM", ("%=", Form::Infix)),
    ("aN", ("&=", Form::Infix)),
    ("oR", ("|=", Form::Infix)),
    ("eO", ("^=", Form::Infix)),
    ("ls", ("<<", Form::Infix)),
    ("rs", (">>", Form::Infix)),
    ("lS", ("<<=", Form::Infix)),
    ("rS", (">>=", Form::Infix)),
    ("eq", ("==", Form::Infix)),
    ("ne", ("!=", Form::Infix)),
    ("lt", ("<", Form::Infix)),
    ("gt", (">", Form::Infix)),
    ("le", ("<=", Form::Infix)),
    ("ge", (">=", Form::Infix)),
    ("ss", ("<=>", Form::Infix)),
    ("aa", ("&&", Form::Infix)),
    ("oo", ("||", Form::Infix)),
    ("cm", (",", Form::Infix)),
    ("pm", ("->*", Form::Infix)),
    ("ds", (".*", Form::Infix)),
    ("pt", ("->", Form::Infix)),
    ("dt", (".", Form::Infix)),
    ("pp", ("++", Form::Increment)),
    ("mm", ("--", Form::Increment)),
    ("cl", ("()", Form::Call)),
    ("ix", ("[]", Form::Subscript)),
    ("qu", ("?", Form::Conditional)),
    ("nw", ("new", Form::New)),
    ("na", ("new[]", Form::New)),
    ("dl", ("delete ", Form::Prefix)),
    ("da", ("delete[] ", Form::Prefix)),
    ("aw", ("co_await ", Form::Prefix)),
    ("sz", ("sizeof ", Form::Prefix)),
    ("az", ("alignof ", Form::Prefix)),
    ("tw", ("throw ", Form::Prefix)),
    ("te", ("typeid ", Form::Prefix)),
    ("nx", ("noexcept ", Form::Prefix)),
    ("st", ("sizeof ", Form::OfType)),
    ("at", ("alignof ", Form::OfType)),
    ("ti", ("typeid ", Form::OfType)),
    ("sc", ("static_cast", Form::Cast)),
    ("dc", ("dynamic_cast", Form::Cast)),
    ("cc", ("const_cast", Form::Cast)),
    ("rc", ("reinterpret_cast", Form::Cast)),
];

/// The integer types whose literals have a suffix in place of a cast.
const LITERAL_SUFFIXES: [(&str, &str); 6] =
    [("i", ""), ("j", "u"), ("l", "l"), ("m", "ul"), ("x", "ll"), ("y", "ull")];

impl<'a> Parser<'a> {
    pub(super) fn operator_name(&mut self) -> Option<Part<'a>> {
        if self.eat("cv") {
            let was_in_conversion = std::mem::replace(&mut self.is_in_conversion, true);
            let target = self.type_()?;
            self.is_in_conversion = was_in_conversion;
            return Some(self.tree.add(Node::Conversion(target)));
        }
        if self.eat("li") {
            return Some(sequence!(self, "operator\"\" ", self.source_name()?));
        }
        let (symbol, _) = self.eat_one_of(&OPERATORS)?;
        let space = if symbol.starts_with(char::is_alphabetic) { " " } else { "" };
        Some(sequence!(self, "operator", space, symbol.trim_end()))
    }

    pub(super) fn expression(&mut self) -> Option<Part<'a>> {
        self.nested(|parser| {
            if let Some((symbol, form)) = parser.eat_one_of(&OPERATORS) {
                return parser.operation(symbol, form);
            }
            match parser.peek() {
                _ if parser.eat("L") => parser.literal(),
                [b'T', ..] => {
                    let parameter = parser.template_parameter()?;
                    parser.with_arguments(parameter)
                }
                [b'0'..=b'9', ..] | [b'o' | b'd', b'n', ..] => parser.unresolved_name(None),
                [b'f', b'p', ..] | [b'f', b'L', b'0'..=b'9', ..] => parser.function_parameter(),
                _ if parser.eat("u") => {
                    let name = parser.source_name()?;
                    let arguments = parser.list("E", Self::template_argument)?;
                    Some(sequence!(parser, name, "(", arguments, ")"))
                }
                _ => parser.special_expression(),
            }
        })
    }

    fn operand(&mut self) -> Option<Part<'a>> {
        let expression = self.expression()?;
        Some(self.parenthesized(expression))
    }

    fn parenthesized(&mut self, expression: Part<'a>) -> Part<'a> {
        if self.tree.is_primary(expression) {
            return expression;
        }
        sequence!(self, "(", expression, ")")
    }

    /// The expressions up to `end`, in parentheses.
    pub(super) fn argument_list(&mut self, end: &str) -> Option<Part<'a>> {
        Some(sequence!(self, "(", self.list(end, Self::expression)?, ")"))
    }

    fn operation(&mut self, symbol: &'static str, form: Form) -> Option<Part<'a>> {
        Some(match form {
            Form::Prefix => {
                let mut operand = self.expression()?;
                // c++filt leaves out the parameters of a member function, unless it is `const`.
                if let ("&", Some(&Node::Encoding { name, is_qualified: false, .. })) =
                    (symbol, self.tree.node(operand))
                {
                    if matches!(self.tree.node(name), Some(Node::Scoped { .. })) {
                        operand = name;
                    }
                }
                sequence!(self, symbol, self.parenthesized(operand))
            }
            // A bare `>` would end a list of template arguments.
            Form::Infix if symbol == ">" => {
                sequence!(self, "(", self.operand()?, symbol, self.operand()?, ")")
            }
            Form::Infix => sequence!(self, self.operand()?, symbol, self.operand()?),
            Form::Increment if self.eat("_") => sequence!(self, symbol, self.operand()?),
            Form::Increment => sequence!(self, self.operand()?, symbol),
            Form::Call => {
                let mut callee = self.expression()?;
                if let Some(&Node::Encoding { name, .. }) = self.tree.node(callee) {
                    callee = name;
                }
                sequence!(self, self.parenthesized(callee), self.argument_list("E")?)
            }
            Form::Subscript => sequence!(self, self.operand()?, "[", self.expression()?, "]"),
            Form::Conditional => {
                sequence!(self, self.operand()?, "?", self.operand()?, " : ", self.operand()?)
            }
            Form::New => self.new_expression(symbol)?,
            Form::OfType => sequence!(self, symbol, "(", self.type_()?, ")"),
            Form::Cast => {
                sequence!(self, symbol, "<", self.type_()?, ">(", self.expression()?, ")")
            }
        })
    }

    fn new_expression(&mut self, symbol: &'static str) -> Option<Part<'a>> {
        let placement =
            if self.eat("_") { NOTHING } else { sequence!(self, self.argument_list("_")?, " ") };
        let class = self.type_()?;
        let initializer = if self.eat("E") {
            NOTHING
        } else if self.eat("pi") {
            self.argument_list("E")?
        } else {
            self.expression()?
        };
        Some(sequence!(self, symbol, " ", placement, class, initializer))
    }

    /// The forms that have a code of two letters, but no operator.
    fn special_expression(&mut self) -> Option<Part<'a>> {
        let code = self.take(2)?;
        Some(match code {
            b"sr" => self.qualified_name()?,
            b"gs" => sequence!(self, "::", self.expression()?),
            b"tr" => "throw".into(),
            b"sp" => {
                let pattern = self.expression()?;
                self.tree.add(Node::Expansion(pattern))
            }
            b"sZ" => {
                let pack = self.expression()?;
                self.tree.add(Node::PackSize(pack))
            }
            b"sP" => sequence!(self, "sizeof...(", self.list("E", Self::template_argument)?, ")"),
            b"cv" => {
                let target = self.type_()?;
                let value = if self.eat("_") { self.argument_list("E")? } else { self.operand()? };
                sequence!(self, "(", target, ")", value)
            }
            b"il" | b"tl" => {
                let class = if code == b"tl" { self.type_()? } else { NOTHING };
                let braced = sequence!(self, class, "{", self.list("E", Self::expression)?, "}");
                self.tree.add(Node::Primary(braced))
            }
            b"di" => sequence!(self, ".", self.source_name()?, "=", self.operand()?),
            b"dx" => sequence!(self, "[", self.expression()?, "]=", self.operand()?),
            b"dX" => {
                let (first, last) = (self.expression()?, self.expression()?);
                sequence!(self, "[", first, " ... ", last, "]=", self.operand()?)
            }
            [b'f', side] => self.fold_expression(*side)?,
            b"rq" | b"rQ" => self.requires_expression(code == b"rQ")?,
            // A subobject, and a converted pointer to a member: what follows only says where it is.
            b"so" | b"mc" => {
                self.type_()?;
                let whole = self.expression()?;
                self.take_while(|&byte| byte != b'E');
                self.expect("E")?;
                whole
            }
            _ => return None,
        })
    }

    fn fold_expression(&mut self, side: u8) -> Option<Part<'a>> {
        let (symbol, _) = self.eat_one_of(&OPERATORS)?;
        let first = self.operand()?;
        Some(match side {
            b'l' => sequence!(self, "(...", symbol, first, ")"),
            b'r' => sequence!(self, "(", first, symbol, "...)"),
            b'L' | b'R' => sequence!(self, "(", first, symbol, "...", symbol, self.operand()?, ")"),
            _ => return None,
        })
    }

    fn requires_expression(&mut self, has_parameters: bool) -> Option<Part<'a>> {
        if has_parameters {
            self.until("_", Self::type_)?;
        }
        self.until("E", |parser| match parser.take(1)? {
            b"T" => parser.type_(),
            b"Q" => parser.expression(),
            b"X" => {
                let expression = parser.expression()?;
                parser.eat("N");
                if parser.eat("R") {
                    parser.name()?;
                }
                Some(expression)
            }
            _ => None,
        })?;
        Some("requires {...}".into())
    }

    fn function_parameter(&mut self) -> Option<Part<'a>> {
        if self.eat("fpT") {
            return Some("this".into());
        }
        if self.eat("fL") {
            self.digits();
        } else {
            self.expect("f")?;
        }
        self.expect("p")?;
        self.cv_qualifiers();
        let name = sequence!(self, "{parm#", Part::Number(self.index(10)? + 1), "}");
        Some(self.tree.add(Node::Primary(name)))
    }

    /// What follows `sr`.
    fn qualified_name(&mut self) -> Option<Part<'a>> {
        if !self.sees_digit() || self.dialect == Dialect::Gcc {
            let scope = self.type_()?;
            return self.unresolved_name(Some(scope));
        }
        let mut scope = self.unresolved_name(None)?;
        while !self.eat("E") {
            scope = self.unresolved_name(Some(scope))?;
        }
        self.unresolved_name(Some(scope))
    }

    fn unresolved_name(&mut self, scope: Option<Part<'a>>) -> Option<Part<'a>> {
        if self.eat("dn") {
            let class = if self.sees_digit() { self.simple_id()? } else { self.type_()? };
            let name = sequence!(self, "~", class);
            return Some(scope.map_or(name, |scope| self.tree.add(Node::Scoped { scope, name })));
        }
        self.eat("on");
        let name = self.unqualified_name(scope, None)?;
        self.with_arguments(name)
    }

    /// What follows `L`.
    fn literal(&mut self) -> Option<Part<'a>> {
        let literal = if self.eat("_Z") || self.eat("Z") {
            self.encoding(Detail::ReturnType)?
        } else if let Some(truth) = self.eat_one_of(&[("b0", "false"), ("b1", "true")]) {
            sequence!(self, truth)
        } else if let Some(suffix) = self.eat_one_of(&LITERAL_SUFFIXES) {
            sequence!(self, self.value(), suffix)
        } else {
            let is_float = matches!(self.rest, [b'f' | b'd' | b'e' | b'g', ..]);
            let class = self.type_()?;
            if self.sees("E") {
                class
            } else if is_float {
                sequence!(self, "(", class, ")[", self.value(), "]")
            } else {
                sequence!(self, "(", class, ")", self.value())
            }
        };
        self.expect("E")?;
        Some(literal)
    }

    fn value(&mut self) -> Part<'a> {
        let sign = if self.eat("n") { "-" } else { "" };
        sequence!(self, sign, Part::Text(self.take_while(|&byte| byte != b'E')))
    }
}
