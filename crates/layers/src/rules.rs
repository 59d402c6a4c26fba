//! The two rules that imports have to keep.

use std::collections::{BTreeMap, BTreeSet};

use petgraph::{algo::tarjan_scc, graphmap::DiGraphMap};

use crate::modules::{Modules, Use};

/// Stands for what a folder's own `mod.rs` or `lib.rs` defines.
const FOLDER_FILE: &str = "(the folder's own file)";

/// A message for each place that breaks a rule.
pub fn problems(modules: &Modules) -> BTreeSet<String> {
    let uses = modules.uses();
    circles(&uses).into_iter().chain(layer_problems(modules, &uses)).collect()
}

fn circles(uses: &[Use]) -> Vec<String> {
    // A use joins two members of the innermost folder that holds both of its files.
    let mut folders = BTreeMap::<&[String], DiGraphMap<&str, &Use>>::new();
    for one in uses {
        let depth = one.user.iter().zip(&one.definer).take_while(|(a, b)| a == b).count();
        let [from, to] =
            [&one.user, &one.definer].map(|path| path.get(depth).map_or(FOLDER_FILE, |name| name));
        folders.entry(&one.user[..depth]).or_default().add_edge(from, to, one);
    }
    let mut problems = Vec::new();
    for graph in folders.values() {
        for circle in tarjan_scc(graph).into_iter().filter(|members| members.len() > 1) {
            let inside = graph
                .all_edges()
                .filter(|(from, to, _)| circle.contains(from) && circle.contains(to));
            let lines: String = inside.map(|(.., one)| format!("\n  {}", describe(one))).collect();
            problems.push(format!("{} use each other in a circle:{lines}", circle.join(", ")));
        }
    }
    problems
}

fn layer_problems(modules: &Modules, uses: &[Use]) -> Vec<String> {
    if modules.layers.is_empty() {
        return Vec::new();
    }
    let height =
        |path: &[String]| modules.layers.iter().position(|name| path.first() == Some(name));
    let unlisted = modules.top_level().iter().filter(|name| !modules.layers.contains(name));
    let upward = uses.iter().filter(|one| {
        height(&one.user).zip(height(&one.definer)).is_some_and(|(user, definer)| user < definer)
    });
    unlisted
        .map(|name| format!("{name} is not in the table of layers"))
        .chain(upward.map(|one| format!("{}, which is in a higher layer", describe(one))))
        .collect()
}

fn describe(one: &Use) -> String {
    let module = |path: &[String]| {
        ["crate"].map(String::from).iter().chain(path).cloned().collect::<Vec<_>>().join("::")
    };
    format!("{} uses {}, from {}", module(&one.user), one.written, module(&one.definer))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn problems_in(files: &[(&str, &str)]) -> String {
        let folder = tempfile::tempdir().unwrap();
        for (name, source) in files {
            let file = folder.path().join(name);
            std::fs::create_dir_all(file.parent().unwrap()).unwrap();
            std::fs::write(file, source).unwrap();
        }
        problems(&Modules::read(&folder.path().join("lib.rs")).unwrap()).into_iter().collect()
    }

    #[test]
    fn a_circle_is_found_through_a_re_export_and_a_subfolder() {
        let files = |low| {
            [
                ("lib.rs", "mod high; mod low; pub use high::Store;"),
                ("high.rs", "use crate::low; pub struct Store(low::Log);"),
                ("low/mod.rs", "mod log; pub use log::Log;"),
                ("low/log.rs", low),
            ]
        };
        assert_eq!(problems_in(&files("pub struct Log;")), "");
        let found = problems_in(&files("pub struct Log(Box<crate::Store>);"));
        assert!(found.contains("crate::low::log uses crate::Store, from crate::high"), "{found}");
    }

    #[test]
    fn a_file_and_its_folders_own_file_can_form_a_circle() {
        let found = problems_in(&[
            ("lib.rs", "mod part; struct Whole(part::Part);"),
            ("part.rs", "use super::Whole; pub struct Part(Box<Whole>);"),
        ]);
        assert!(found.contains("in a circle"), "{found}");
    }

    #[test]
    fn a_layer_may_not_use_a_higher_one_and_must_be_listed() {
        let found = problems_in(&[
            ("lib.rs", "//! | `src/low` |\n//! | `src/high` |\nmod high; mod low; mod stray;"),
            ("high.rs", "pub struct Store;"),
            ("low.rs", "use crate::high::Store;"),
            ("stray.rs", ""),
        ]);
        assert!(found.contains("from crate::high, which is in a higher layer"), "{found}");
        assert!(found.contains("stray is not in the table"), "{found}");
    }
}
