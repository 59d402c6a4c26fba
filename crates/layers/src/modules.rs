//! Reads a crate's source, and finds which file uses which.

use std::{collections::BTreeMap, fs, path::Path};

use anyhow::{Context, Result};
use syn::{ItemMod, ItemUse, UseTree, Visibility, visit::Visit};

/// Names from the crate's root, such as `["files", "log"]`.
pub type NamePath = Vec<String>;

/// One file of source.
#[derive(Default)]
struct Module {
    /// The modules that it declares with `mod name;`.
    children: Vec<String>,
    /// Each name that a `use` brings in, with the path that it was written with.
    imports: BTreeMap<String, NamePath>,
    /// The paths that it uses, as they were written. A re-export is not a use.
    used_paths: Vec<NamePath>,
}

/// One file's use of a name that another file of the crate defines.
pub struct Use {
    pub user: NamePath,
    pub definer: NamePath,
    /// The path as it was written.
    pub written: String,
}

pub struct Modules {
    by_path: BTreeMap<NamePath, Module>,
    /// The crate's layers, the lowest first. Empty if it has no table of them.
    pub layers: Vec<String>,
}

impl Modules {
    pub fn read(root_file: &Path) -> Result<Self> {
        let layer_of =
            |line: &str| Some(line.strip_prefix("//! | `src/")?.split_once('`')?.0.into());
        let layers = fs::read_to_string(root_file)?.lines().filter_map(layer_of).collect();
        let mut modules = Self { by_path: BTreeMap::new(), layers };
        let folder = root_file.parent().context("a crate's root is a file")?;
        modules.add(Vec::new(), root_file, folder)?;
        Ok(modules)
    }

    /// Adds the module in `file`, and those that it declares, which lie in `folder`.
    fn add(&mut self, path: NamePath, file: &Path, folder: &Path) -> Result<()> {
        let source = fs::read_to_string(file).with_context(|| format!("cannot read {file:?}"))?;
        let mut module = Module::default();
        module.visit_file(&syn::parse_file(&source).with_context(|| format!("in {file:?}"))?);
        for child in &module.children {
            let child_folder = folder.join(child);
            let own_file = child_folder.with_extension("rs");
            let child_file = if own_file.exists() { own_file } else { child_folder.join("mod.rs") };
            self.add(
                [&path[..], std::slice::from_ref(child)].concat(),
                &child_file,
                &child_folder,
            )?;
        }
        self.by_path.insert(path, module);
        Ok(())
    }

    /// The modules at the top of the crate.
    pub fn top_level(&self) -> &[String] {
        &self.by_path[&Vec::new()].children
    }

    pub fn uses(&self) -> Vec<Use> {
        let mut uses = Vec::new();
        for (user, module) in &self.by_path {
            for written in &module.used_paths {
                if let Some(definer) = self.definer(user, written).filter(|found| found != user) {
                    uses.push(Use { user: user.clone(), definer, written: written.join("::") });
                }
            }
        }
        uses
    }

    /// The module that defines what `written` names in the module `user`. `None` if that is a
    /// module itself, or is in another crate.
    fn definer(&self, user: &NamePath, written: &[String]) -> Option<NamePath> {
        let mut current = user.clone();
        for (index, name) in written.iter().enumerate() {
            let module = &self.by_path[&current];
            match name.as_str() {
                "crate" => current.clear(),
                "super" => drop(current.pop()),
                "self" => {}
                _ if module.children.contains(name) => current.push(name.clone()),
                _ => {
                    return match module.imports.get(name).filter(|source| source[0] != *name) {
                        Some(source) => {
                            self.definer(&current, &[source, &written[index + 1..]].concat())
                        }
                        None => (index > 0).then_some(current),
                    };
                }
            }
        }
        None
    }
}

impl Module {
    fn add_use(&mut self, mut path: NamePath, tree: &UseTree, is_export: bool) {
        let (source, name) = match tree {
            UseTree::Path(step) => {
                path.push(step.ident.to_string());
                return self.add_use(path, &step.tree, is_export);
            }
            UseTree::Group(group) => {
                return group.items.iter().for_each(|t| self.add_use(path.clone(), t, is_export));
            }
            UseTree::Name(name) => (name.ident.to_string(), None),
            UseTree::Rename(rename) => (rename.ident.to_string(), Some(rename.rename.to_string())),
            UseTree::Glob(_) => ("*".into(), None),
        };
        if source != "self" {
            path.push(source);
        }
        self.imports.extend(name.or(path.last().cloned()).map(|name| (name, path.clone())));
        if !is_export {
            self.used_paths.push(path);
        }
    }
}

impl Visit<'_> for Module {
    /// A module that is written inside the file holds its tests, which may use anything.
    fn visit_item_mod(&mut self, item: &ItemMod) {
        if item.content.is_none() {
            self.children.push(item.ident.to_string());
        }
    }

    fn visit_item_use(&mut self, item: &ItemUse) {
        self.add_use(Vec::new(), &item.tree, !matches!(item.vis, Visibility::Inherited));
    }

    /// `pub(super)` is written as a path, and uses nothing.
    fn visit_visibility(&mut self, _: &Visibility) {}

    fn visit_path(&mut self, path: &syn::Path) {
        self.used_paths.push(path.segments.iter().map(|step| step.ident.to_string()).collect());
        syn::visit::visit_path(self, path);
    }
}
