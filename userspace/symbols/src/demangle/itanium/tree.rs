// SPDX-License-Identifier: GPL-2.0 OR MIT

//! A parsed symbol. Substitutions share nodes, so it is small even where the name is huge.

/// A leaf, or a node of the [`Tree`].
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Part<'a> {
    Text(&'a [u8]),
    Number(usize),
    Node(usize),
}

pub(super) const NOTHING: Part = Part::Text(b"");

impl<'a> From<&'a str> for Part<'a> {
    fn from(text: &'a str) -> Self {
        Self::Text(text.as_bytes())
    }
}

pub(super) enum Node<'a> {
    /// Parts that follow each other.
    Sequence(Vec<Part<'a>>),
    /// Parts with commas between them.
    List(Vec<Part<'a>>),

    /// `scope::name`.
    Scoped { scope: Part<'a>, name: Part<'a> },
    /// `name<arguments>`.
    Template { name: Part<'a>, arguments: Vec<Part<'a>> },
    /// A name with an ABI tag or the like.
    Tagged { name: Part<'a>, tag: Part<'a> },
    /// The name of a C++20 module, which is attached to the next name.
    Module(Part<'a>),
    /// A constructor or a destructor.
    Structor(Part<'a>),
    /// `operator TYPE`.
    Conversion(Part<'a>),
    /// A lambda's type. It has the names of the template parameters that it declares.
    Closure { declared: Vec<Part<'a>>, signature: Part<'a> },
    /// A function with its type, in which template parameters are those of `name`.
    Encoding { result: Option<Part<'a>>, name: Part<'a>, parameters: Part<'a>, is_qualified: bool },

    /// A template parameter, by its index. It means another argument wherever it is substituted.
    Parameter(usize),
    /// The arguments of a variadic template parameter.
    Pack(Vec<Part<'a>>),
    /// A pattern that is repeated for each element of the pack in it.
    Expansion(Part<'a>),
    /// `sizeof...` of a pack.
    PackSize(Part<'a>),

    /// A type with `const` or the like.
    Qualified { inner: Part<'a>, qualifier: Part<'a> },
    /// `inner*`.
    Pointer(Part<'a>),
    /// `inner&` or `inner&&`.
    Reference { inner: Part<'a>, is_rvalue: bool },
    /// `member class::*`.
    MemberPointer { class: Part<'a>, member: Part<'a> },
    /// `element [length]`.
    Array { element: Part<'a>, length: Part<'a> },
    /// A function type. `parameters` has the parentheses, and all that follows them.
    Function { result: Part<'a>, parameters: Part<'a> },

    /// An expression that needs no parentheses as an operand.
    Primary(Part<'a>),
}

#[derive(Default)]
pub(super) struct Tree<'a>(Vec<Node<'a>>);

impl<'a> Tree<'a> {
    pub(super) fn add(&mut self, node: Node<'a>) -> Part<'a> {
        self.0.push(node);
        Part::Node(self.0.len() - 1)
    }

    pub(super) fn node(&self, part: Part<'a>) -> Option<&Node<'a>> {
        match part {
            Part::Node(index) => Some(&self.0[index]),
            Part::Text(_) | Part::Number(_) => None,
        }
    }

    /// The template arguments that `name` ends with.
    pub(super) fn arguments_of(&self, mut name: Part<'a>) -> Option<&[Part<'a>]> {
        loop {
            match self.node(name)? {
                Node::Scoped { name: inner, .. } => name = *inner,
                Node::Template { arguments, .. } => return Some(arguments),
                _ => return None,
            }
        }
    }

    /// `name` without its scope, template arguments and tags.
    pub(super) fn unqualified(&self, mut name: Part<'a>) -> Part<'a> {
        while let Some(
            Node::Scoped { name: inner, .. }
            | Node::Template { name: inner, .. }
            | Node::Tagged { name: inner, .. },
        ) = self.node(name)
        {
            name = *inner;
        }
        name
    }

    /// Whether `part` can be an operand without parentheses.
    pub(super) fn is_primary(&self, part: Part<'a>) -> bool {
        matches!(self.node(part), None | Some(Node::Scoped { .. } | Node::Primary(_)))
    }
}
