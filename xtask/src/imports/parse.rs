//! Reads a crate into what each of its modules defines, imports and mentions.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use proc_macro2::{Ident, TokenStream, TokenTree};
use syn::punctuated::Punctuated;
use syn::visit::{self, Visit};
use syn::{Attribute, Expr, Item, Lit, Meta, Token, Type, UseTree, Visibility};

use crate::Result;

/// The text of each file.
pub type Sources = BTreeMap<PathBuf, String>;

/// The names that lead from the crate's root to a module.
pub type ModulePath = Vec<String>;

/// Modules of one name under different `cfg`s are merged.
#[derive(Default)]
pub struct Crate {
    pub modules: BTreeMap<ModulePath, Module>,
    /// The modules that have files below them.
    folders: BTreeSet<ModulePath>,
}

#[derive(Default)]
pub struct Module {
    pub items: BTreeSet<String>,
    /// Those inside functions too.
    pub uses: Vec<Use>,
    /// Every path outside a `use`.
    pub mentions: Vec<Mention>,
    pub inherent_impls: Vec<Mention>,
}

pub struct Use {
    /// The name that it brings into scope, or `None` for a glob.
    pub name: Option<String>,
    pub target: Mention,
    pub is_reexport: bool,
}

/// A path as it is written, with its file and line.
pub struct Mention {
    pub path: Vec<String>,
    pub place: String,
}

impl Crate {
    pub fn parse(sources: &Sources, root: &Path) -> Result<Self> {
        let mut krate = Self::default();
        krate.add_file(sources, root, &root.with_file_name(""), &[])?;
        Ok(krate)
    }

    /// The innermost folder of a module. `None` for the files beside the crate's root.
    pub fn folder_of(&self, module: &[String]) -> Option<&ModulePath> {
        (1..=module.len()).rev().find_map(|depth| self.folders.get(&module[..depth]))
    }

    /// `folder` holds the files of the module's children.
    fn add_file(&mut self, sources: &Sources, file: &Path, folder: &Path, at: &[String]) -> Result {
        let text = sources.get(file).ok_or_else(|| format!("{} is missing", file.display()))?;
        let syntax = syn::parse_file(text).map_err(|error| {
            format!("{}:{}: {error}", file.display(), error.span().start().line)
        })?;
        let depth = at.len().saturating_sub(usize::from(!file.ends_with("mod.rs")));
        self.folders.insert(at[..depth].to_vec());
        self.add_items(sources, file, folder, at, &syntax.items)
    }

    fn add_items(
        &mut self,
        sources: &Sources,
        file: &Path,
        folder: &Path,
        at: &[String],
        items: &[Item],
    ) -> Result {
        let module = self.modules.entry(at.to_vec()).or_default();
        module.items.extend(items.iter().filter_map(defined_name).map(Ident::to_string));
        let mut collector = Collector { module, file, locals: BTreeSet::new() };
        items.iter().for_each(|item| collector.visit_item(item));

        for item in items {
            let Item::Mod(child) = item else { continue };
            if is_test_only(&child.attrs) {
                continue;
            }
            let name = child.ident.to_string();
            let (folder, at) = (folder.join(&name), [at, &[name]].concat());
            if let Some((_, items)) = &child.content {
                self.add_items(sources, file, &folder, &at, items)?;
            } else if let Some(path) = path_attribute(&child.attrs) {
                let file = file.with_file_name(path);
                self.add_file(sources, &file, &file.with_file_name(""), &at)?;
            } else {
                let flat = folder.with_extension("rs");
                let file = if sources.contains_key(&flat) { flat } else { folder.join("mod.rs") };
                self.add_file(sources, &file, &folder, &at)?;
            }
        }
        Ok(())
    }
}

fn defined_name(item: &Item) -> Option<&Ident> {
    match item {
        Item::Const(item) => Some(&item.ident),
        Item::Enum(item) => Some(&item.ident),
        Item::Fn(item) => Some(&item.sig.ident),
        Item::Macro(item) => item.ident.as_ref(),
        Item::Static(item) => Some(&item.ident),
        Item::Struct(item) => Some(&item.ident),
        Item::Trait(item) => Some(&item.ident),
        Item::Type(item) => Some(&item.ident),
        Item::Union(item) => Some(&item.ident),
        _ => None,
    }
}

fn path_attribute(attributes: &[Attribute]) -> Option<String> {
    let attribute = attributes.iter().find(|attribute| attribute.path().is_ident("path"))?;
    match &attribute.meta.require_name_value().ok()?.value {
        Expr::Lit(syn::ExprLit { lit: Lit::Str(path), .. }) => Some(path.value()),
        _ => None,
    }
}

/// Whether a `cfg` keeps the item out of every build but those of tests and docs.
fn is_test_only(attributes: &[Attribute]) -> bool {
    fn needs_test(condition: &Meta) -> bool {
        match condition {
            Meta::Path(name) => ["test", "doctest", "doc"].iter().any(|word| name.is_ident(word)),
            Meta::List(list) if list.path.is_ident("cfg") || list.path.is_ident("all") => list
                .parse_args_with(Punctuated::<Meta, Token![,]>::parse_terminated)
                .is_ok_and(|conditions| conditions.iter().any(needs_test)),
            _ => false,
        }
    }
    attributes
        .iter()
        .any(|attribute| attribute.path().is_ident("cfg") && needs_test(&attribute.meta))
}

/// Gathers the paths in one module's own items.
struct Collector<'a> {
    module: &'a mut Module,
    file: &'a Path,
    /// The variables of the current function, which shadow the module's names.
    locals: BTreeSet<String>,
}

impl Collector<'_> {
    fn mention<'i>(&self, names: impl IntoIterator<Item = &'i Ident>) -> Mention {
        let names: Vec<_> = names.into_iter().collect();
        let line = names.last().map_or(0, |name| name.span().start().line);
        let path = names.iter().map(ToString::to_string).collect();
        Mention { path, place: format!("{}:{line}", self.file.display()) }
    }

    fn add_mention<'i>(&mut self, names: impl IntoIterator<Item = &'i Ident>) {
        let mention = self.mention(names);
        if !matches!(&mention.path[..], [name] if self.locals.contains(name)) {
            self.module.mentions.push(mention);
        }
    }

    fn add_use(&mut self, prefix: &[&Ident], tree: &UseTree, is_reexport: bool) {
        let (last, rename) = match tree {
            UseTree::Path(path) => {
                return self.add_use(&[prefix, &[&path.ident]].concat(), &path.tree, is_reexport);
            }
            UseTree::Group(group) => {
                return group.items.iter().for_each(|tree| self.add_use(prefix, tree, is_reexport));
            }
            UseTree::Name(name) => (Some(&name.ident), None),
            UseTree::Rename(rename) => (Some(&rename.ident), Some(rename.rename.to_string())),
            UseTree::Glob(_) => (None, None),
        };
        let target =
            self.mention(prefix.iter().copied().chain(last.filter(|last| *last != "self")));
        let name = last.and(rename.or_else(|| target.path.last().cloned()));
        self.module.uses.push(Use { name, target, is_reexport });
    }

    /// Takes each run of names joined by `::` for a path, unless it is a field or a macro's variable.
    fn add_tokens(&mut self, tokens: TokenStream) {
        let mut path = Vec::new();
        // The punctuation since the last other token.
        let mut marks = String::new();
        for token in tokens {
            if let TokenTree::Punct(mark) = &token {
                marks.push(mark.as_char());
                continue;
            }
            if marks != "::" && !path.is_empty() {
                self.add_mention(&std::mem::take(&mut path));
            }
            let is_field = marks.ends_with('.') && !marks.ends_with("..");
            match token {
                TokenTree::Ident(name) if marks.ends_with('$') && name != "crate" => {}
                TokenTree::Ident(name) if !is_field => path.push(name),
                TokenTree::Group(group) => self.add_tokens(group.stream()),
                _ => {}
            }
            marks.clear();
        }
        if !path.is_empty() {
            self.add_mention(&path);
        }
    }
}

impl Visit<'_> for Collector<'_> {
    fn visit_item_mod(&mut self, _: &syn::ItemMod) {}

    fn visit_item_use(&mut self, item: &syn::ItemUse) {
        if !is_test_only(&item.attrs) && item.leading_colon.is_none() {
            self.add_use(&[], &item.tree, !matches!(item.vis, Visibility::Inherited));
        }
    }

    fn visit_item_impl(&mut self, item: &syn::ItemImpl) {
        if is_test_only(&item.attrs) {
            return;
        }
        if let (None, Type::Path(target)) = (&item.trait_, &*item.self_ty) {
            let target = self.mention(target.path.segments.iter().map(|segment| &segment.ident));
            self.module.inherent_impls.push(target);
        }
        visit::visit_item_impl(self, item);
    }

    fn visit_item_fn(&mut self, item: &syn::ItemFn) {
        if !is_test_only(&item.attrs) {
            visit::visit_item_fn(self, item);
            self.locals.clear();
        }
    }

    fn visit_impl_item_fn(&mut self, item: &syn::ImplItemFn) {
        if !is_test_only(&item.attrs) {
            visit::visit_impl_item_fn(self, item);
            self.locals.clear();
        }
    }

    fn visit_pat_ident(&mut self, pattern: &syn::PatIdent) {
        // A capital marks a constant or a variant, which the parser cannot tell from a variable.
        let name = pattern.ident.to_string();
        if name.starts_with(char::is_uppercase) {
            self.add_mention([&pattern.ident]);
        } else {
            self.locals.insert(name);
        }
        visit::visit_pat_ident(self, pattern);
    }

    fn visit_path(&mut self, path: &syn::Path) {
        if path.leading_colon.is_none() {
            self.add_mention(path.segments.iter().map(|segment| &segment.ident));
        }
        visit::visit_path(self, path);
    }

    fn visit_macro(&mut self, call: &syn::Macro) {
        self.visit_path(&call.path);
        self.add_tokens(call.tokens.clone());
    }

    fn visit_attribute(&mut self, attribute: &Attribute) {
        if let Meta::List(list) = &attribute.meta {
            self.add_tokens(list.tokens.clone());
        }
    }
}
