//! Follows paths to the modules that define what they name.

use super::parse::{Crate, Mention, ModulePath};

/// One module's use of an item of another.
pub struct Import<'a> {
    pub from: &'a [String],
    pub to: ModulePath,
    pub mention: &'a Mention,
}

pub fn imports(krate: &Crate) -> Vec<Import<'_>> {
    let mut imports = Vec::new();
    for (from, module) in &krate.modules {
        for used in &module.uses {
            let mention = &used.target;
            for target in Resolver::new(krate).path(from, &mention.path) {
                let to = match target {
                    Target::ItemOf(to) => to,
                    // A glob may bring in traits, which are then used without being named.
                    Target::Module(to) if used.name.is_none() => to,
                    // The paths that start with the module's name tell what is used of it.
                    Target::Module(_) => continue,
                };
                if !(used.is_reexport && to.starts_with(from)) {
                    imports.push(Import { from, to, mention });
                }
            }
        }
        for mention in &module.mentions {
            let homes = definitions(krate, from, &mention.path);
            imports.extend(homes.into_iter().map(|to| Import { from, to, mention }));
        }
    }
    imports
}

/// The modules that define the item at `path`: none if it is another crate's, several if a `cfg`
/// chooses.
pub fn definitions(krate: &Crate, from: &[String], path: &[String]) -> Vec<ModulePath> {
    let targets = Resolver::new(krate).path(from, path).into_iter();
    let homes = targets.filter_map(|target| match target {
        Target::ItemOf(home) => Some(home),
        Target::Module(_) => None,
    });
    homes.collect()
}

enum Target {
    Module(ModulePath),
    ItemOf(ModulePath),
}

struct Resolver<'a> {
    krate: &'a Crate,
    /// The look-ups under way. Globs may lead back to one.
    pending: Vec<(ModulePath, String)>,
}

impl<'a> Resolver<'a> {
    fn new(krate: &'a Crate) -> Self {
        Self { krate, pending: Vec::new() }
    }

    fn path(&mut self, from: &[String], path: &[String]) -> Vec<Target> {
        let Some((first, rest)) = path.split_first() else { return Vec::new() };
        self.name(from, first).map_or_else(Vec::new, |targets| self.descend(targets, rest))
    }

    fn descend(&mut self, mut targets: Vec<Target>, path: &[String]) -> Vec<Target> {
        let Some((name, rest)) = path.split_first() else { return targets };
        // A function may have the name of a module, but no path goes on through a function.
        if targets.iter().any(|target| matches!(target, Target::Module(_))) {
            targets.retain(|target| matches!(target, Target::Module(_)));
        }
        let mut found = Vec::new();
        for target in targets {
            match target {
                Target::Module(module) => match self.name(&module, name) {
                    Some(targets) => found.extend(self.descend(targets, rest)),
                    // The crate compiles, so a macro must define it there.
                    None => found.push(Target::ItemOf(module)),
                },
                Target::ItemOf(_) => found.push(target),
            }
        }
        found
    }

    /// What `name` means in the module `at`: `None` if unknown, empty if it is another crate's.
    fn name(&mut self, at: &[String], name: &str) -> Option<Vec<Target>> {
        match name {
            "crate" => return Some(vec![Target::Module(Vec::new())]),
            "self" => return Some(vec![Target::Module(at.to_vec())]),
            "super" => return Some(vec![Target::Module(at.split_last()?.1.to_vec())]),
            _ => {}
        }
        let module = &self.krate.modules[at];
        let mut found = Vec::new();
        let child = [at, &[name.to_owned()]].concat();
        if self.krate.modules.contains_key(&child) {
            found.push(Target::Module(child));
        }
        if module.items.contains(name) {
            found.push(Target::ItemOf(at.to_vec()));
        }
        let mut is_known = !found.is_empty();

        let look_up = (at.to_vec(), name.to_owned());
        if self.pending.contains(&look_up) {
            return is_known.then_some(found);
        }
        self.pending.push(look_up);
        for used in module.uses.iter().filter(|used| used.name.as_deref() == Some(name)) {
            is_known = true;
            found.extend(self.path(at, &used.target.path));
        }
        let targets = if is_known { Some(found) } else { self.through_globs(at, name) };
        self.pending.pop();
        targets
    }

    fn through_globs(&mut self, at: &[String], name: &str) -> Option<Vec<Target>> {
        let mut globs = self.krate.modules[at].uses.iter().filter(|used| used.name.is_none());
        globs.find_map(|glob| {
            self.path(at, &glob.target.path).into_iter().find_map(|target| match target {
                Target::Module(module) => self.name(&module, name),
                Target::ItemOf(_) => None,
            })
        })
    }
}
