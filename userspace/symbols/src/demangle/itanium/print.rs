// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Spells out a parsed symbol.
//!
//! A type has a part before the name that it declares and a part after it, as `int (*` and `)()`.

use super::tree::{Node, Part, Tree, NOTHING};

/// Substitutions let a tree be deeper than its symbol nests.
const DEEPEST_NESTING: usize = 512;
/// Empty packs print nothing, so the limit on the name does not bound the work.
const STEPS_PER_BYTE: usize = 8;

/// What template parameters mean at some place.
#[derive(Clone, Copy, Default)]
struct Context<'c, 'a> {
    /// The arguments of the function template that is being printed, and the context of those.
    template: Option<(&'c [Part<'a>], &'c Context<'c, 'a>)>,
    /// In a lambda's signature: the parameters that it declares. Further ones are `auto`.
    lambda: Option<&'c [Part<'a>]>,
    /// In a pack expansion: the element that is being printed.
    element: Option<usize>,
}

/// A part, with the context that it is to be printed in.
type Bound<'c, 'a> = (Part<'a>, Context<'c, 'a>);

impl<'c, 'a> Context<'c, 'a> {
    /// The context in a template that has `arguments`.
    fn within(&'c self, arguments: &'c [Part<'a>]) -> Self {
        Self { template: Some((arguments, self)), ..Self::default() }
    }
}

struct Printer<'t, 'a> {
    tree: &'t Tree<'a>,
    text: Vec<u8>,
    limit: usize,
    steps_left: usize,
    depth: usize,
    /// How many more lists of template arguments may be opened within each other.
    templates_left: usize,
    /// The length of the pack that the current expansion has met.
    pack_length: Option<usize>,
}

/// `None` if it takes more than `limit` bytes.
pub(super) fn spell<'a>(
    tree: &Tree<'a>,
    root: Part<'a>,
    template_depth: usize,
    limit: usize,
) -> Option<Vec<u8>> {
    let mut printer = Printer {
        tree,
        text: Vec::new(),
        limit,
        steps_left: STEPS_PER_BYTE * limit,
        depth: 0,
        templates_left: template_depth,
        pack_length: None,
    };
    printer.whole(root, Context::default())?;
    Some(printer.text)
}

impl<'a> Printer<'_, 'a> {
    fn write(&mut self, text: impl AsRef<[u8]>) -> Option<()> {
        if self.text.len() + text.as_ref().len() > self.limit {
            return None;
        }
        self.text.extend_from_slice(text.as_ref());
        Some(())
    }

    fn step(&mut self) -> Option<()> {
        self.steps_left = self.steps_left.checked_sub(1)?;
        Some(())
    }

    fn nested(&mut self, print: impl FnOnce(&mut Self) -> Option<()>) -> Option<()> {
        if self.depth == DEEPEST_NESTING {
            return None;
        }
        self.step()?;
        self.depth += 1;
        print(self)?;
        self.depth -= 1;
        Some(())
    }

    /// The argument that `part` stands for, if it is a template parameter, and the context of that.
    fn resolve<'c>(&mut self, mut part: Part<'a>, mut context: Context<'c, 'a>) -> Bound<'c, 'a> {
        while let (Some(&Node::Parameter(index)), None) = (self.tree.node(part), context.lambda) {
            let Some((arguments, outer)) = context.template else { break };
            let Some(&argument) = arguments.get(index) else { break };
            part = argument;
            if let (Some(Node::Pack(elements)), Some(element)) =
                (self.tree.node(part), context.element)
            {
                self.pack_length.get_or_insert(elements.len());
                part = elements.get(element).copied().unwrap_or(NOTHING);
            }
            context = *outer;
        }
        (part, context)
    }

    /// The type that a pointer or a reference is to, and its sign. References to references collapse.
    fn indirection<'c>(
        &mut self,
        node: &Node<'a>,
        mut context: Context<'c, 'a>,
    ) -> Option<(Part<'a>, Context<'c, 'a>, &'static str)> {
        let (mut inner, mut is_rvalue) = match *node {
            Node::Pointer(inner) => return Some((inner, context, "*")),
            Node::MemberPointer { member, .. } => return Some((member, context, "::*")),
            Node::Reference { inner, is_rvalue } => (inner, is_rvalue),
            _ => return None,
        };
        loop {
            self.step()?;
            (inner, context) = self.resolve(inner, context);
            let Some(&Node::Reference { inner: next, is_rvalue: too }) = self.tree.node(inner)
            else {
                return Some((inner, context, if is_rvalue { "&&" } else { "&" }));
            };
            (inner, is_rvalue) = (next, is_rvalue && too);
        }
    }

    /// What opens the parentheses that a pointer to `part` needs, if it needs any.
    fn opening(&mut self, (mut part, mut context): Bound<'_, 'a>) -> Option<&'static str> {
        loop {
            self.step()?;
            (part, context) = self.resolve(part, context);
            match *self.tree.node(part)? {
                Node::Qualified { inner, .. } => part = inner,
                Node::Array { .. } => return Some(" ("),
                Node::Function { .. } => return Some("("),
                _ => return None,
            }
        }
    }

    fn whole(&mut self, part: Part<'a>, context: Context<'_, 'a>) -> Option<()> {
        self.before(part, context)?;
        self.after(part, context)
    }

    fn before(&mut self, part: Part<'a>, context: Context<'_, 'a>) -> Option<()> {
        let (part, context) = self.resolve(part, context);
        let tree = self.tree;
        self.nested(|printer| match part {
            Part::Text(text) => printer.write(text),
            Part::Number(number) => printer.write(number.to_string()),
            Part::Node(_) => printer.node_before(tree.node(part)?, context),
        })
    }

    fn node_before(&mut self, node: &Node<'a>, context: Context<'_, 'a>) -> Option<()> {
        match *node {
            Node::Sequence(ref parts) => {
                parts.iter().try_for_each(|&part| self.whole(part, context))
            }
            Node::List(ref parts) | Node::Pack(ref parts) => self.list(parts, context).map(drop),
            Node::Scoped { scope, name } => {
                self.whole(scope, context)?;
                self.write("::")?;
                self.whole(name, context)
            }
            Node::Template { name, ref arguments } => self.template(name, arguments, context),
            Node::Tagged { name, tag } => {
                self.whole(name, context)?;
                self.whole(tag, context)
            }
            Node::Module(part) | Node::Structor(part) | Node::Primary(part) => {
                self.whole(part, context)
            }
            Node::Conversion(target) => {
                self.write("operator ")?;
                self.whole(target, context)
            }
            Node::Closure { ref declared, signature } => {
                self.whole(signature, Context { lambda: Some(declared), ..Context::default() })
            }
            Node::Encoding { result, name, parameters, .. } => {
                let own = self.tree.arguments_of(name).map_or(context, |own| context.within(own));
                if let Some(result) = result {
                    self.result_before(result, own)?;
                }
                self.whole(name, context)?;
                self.whole(parameters, own)?;
                self.after(result.unwrap_or(NOTHING), own)
            }
            Node::Parameter(index) => match context.lambda.and_then(|declared| declared.get(index))
            {
                Some(&name) => self.whole(name, context),
                None => self.write(format!("auto:{}", index + 1)),
            },
            Node::Expansion(pattern) => self.expansion(pattern, context),
            Node::PackSize(pack) => {
                let (pack, _) = self.resolve(pack, Context { element: None, ..context });
                match self.tree.node(pack) {
                    Some(Node::Pack(elements)) => self.write(elements.len().to_string()),
                    _ => self.write("sizeof...()"),
                }
            }
            Node::Qualified { inner, qualifier } => {
                self.before(inner, context)?;
                // The type that a parameter stands for may have the qualifier already.
                match self.tree.node(self.resolve(inner, context).0) {
                    Some(&Node::Qualified { qualifier: own, .. }) if own == qualifier => Some(()),
                    _ => self.whole(qualifier, context),
                }
            }
            Node::Pointer(_) | Node::Reference { .. } | Node::MemberPointer { .. } => {
                let (inner, inner_context, sign) = self.indirection(node, context)?;
                self.before(inner, inner_context)?;
                let opening = self.opening((inner, inner_context));
                self.write(opening.unwrap_or_default())?;
                if let Node::MemberPointer { class, .. } = *node {
                    self.write(if opening.is_some() { "" } else { " " })?;
                    self.whole(class, context)?;
                }
                self.write(sign)
            }
            Node::Array { element, .. } => self.before(element, context),
            Node::Function { result, .. } => self.result_before(result, context),
        }
    }

    fn after(&mut self, part: Part<'a>, context: Context<'_, 'a>) -> Option<()> {
        let (part, context) = self.resolve(part, context);
        let Some(node) = self.tree.node(part) else { return Some(()) };
        self.nested(|printer| match *node {
            Node::Qualified { inner, .. } => printer.after(inner, context),
            Node::Pointer(_) | Node::Reference { .. } | Node::MemberPointer { .. } => {
                let (inner, context, _) = printer.indirection(node, context)?;
                if printer.opening((inner, context)).is_some() {
                    printer.write(")")?;
                }
                printer.after(inner, context)
            }
            Node::Array { element, length } => {
                printer.write(if printer.text.ends_with(b"]") { "[" } else { " [" })?;
                printer.whole(length, context)?;
                printer.write("]")?;
                printer.after(element, context)
            }
            Node::Function { result, parameters } => {
                printer.whole(parameters, context)?;
                printer.after(result, context)
            }
            _ => Some(()),
        })
    }

    /// A space follows a function's result, unless that encloses the rest.
    fn result_before(&mut self, result: Part<'a>, context: Context<'_, 'a>) -> Option<()> {
        self.before(result, context)?;
        let length = self.text.len();
        self.after(result, context)?;
        let encloses = self.text.len() > length;
        self.text.truncate(length);
        self.write(if encloses { "" } else { " " })
    }

    fn template(
        &mut self,
        name: Part<'a>,
        arguments: &[Part<'a>],
        context: Context<'_, 'a>,
    ) -> Option<()> {
        // The type of a conversion operator refers to the arguments that follow it.
        let last = self.tree.node(self.tree.unqualified(name));
        let is_conversion = matches!(last, Some(Node::Conversion(_)));
        self.whole(name, if is_conversion { context.within(arguments) } else { context })?;
        self.write(if self.text.ends_with(b"<") { " <" } else { "<" })?;
        if self.templates_left == 0 {
            return self.write("...>");
        }
        self.templates_left -= 1;
        let ends_empty = self.list(arguments, context)?;
        self.templates_left += 1;
        self.write(if self.text.ends_with(b">") && !ends_empty { " >" } else { ">" })
    }

    /// Returns whether the last part was an empty pack.
    fn list(&mut self, parts: &[Part<'a>], context: Context<'_, 'a>) -> Option<bool> {
        let (start, mut is_empty) = (self.text.len(), false);
        for &part in parts {
            let before_comma = self.text.len();
            self.write(if before_comma > start { ", " } else { "" })?;
            let after_comma = self.text.len();
            self.whole(part, context)?;
            is_empty = self.text.len() == after_comma;
            if is_empty {
                self.text.truncate(before_comma);
            }
        }
        Some(is_empty)
    }

    /// Printing the first element shows how many there are.
    fn expansion(&mut self, pattern: Part<'a>, context: Context<'_, 'a>) -> Option<()> {
        let (start, outer_length) = (self.text.len(), self.pack_length.take());
        self.whole(pattern, Context { element: Some(0), ..context })?;
        match self.pack_length {
            None if self.tree.is_primary(pattern) => self.write("...")?,
            None => {
                self.text.insert(start, b'(');
                self.write(")...")?;
            }
            Some(0) => self.text.truncate(start),
            Some(length) => {
                for element in 1..length {
                    self.write(", ")?;
                    self.whole(pattern, Context { element: Some(element), ..context })?;
                }
            }
        }
        self.pack_length = outer_length;
        Some(())
    }
}
