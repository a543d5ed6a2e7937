//! Checks that each folder of `tracer/src` imports only from the folders below it.
//!
//! Rust lets the modules of a crate import each other freely, so cycles grow unnoticed. Splitting
//! the tracer into fourteen crates would forbid them too, but would make every item public.

use std::collections::BTreeSet;
use std::fs;

use anyhow::{Context, Result, ensure};

use crate::shell::{files_under, has_extension, repository};

/// Each folder with those that it builds on. It may also use whatever those use.
const LAYERS: &[(&str, &[&str])] = &[
    ("base", &[]),
    ("model", &["base"]),
    ("catalog", &["model"]),
    ("accelerators", &["catalog"]),
    ("frameworks", &["catalog"]),
    ("recording", &["model"]),
    ("analysis", &["accelerators", "frameworks", "recording"]),
    ("linux", &["base"]),
    ("inspect", &["linux", "accelerators", "frameworks"]),
    ("probes", &["inspect"]),
    ("capture", &["probes"]),
    ("report", &["analysis"]),
    ("service", &["capture", "report"]),
];

/// The ways into the program. They may import any folder, and no folder imports them.
const ENTRY_POINTS: &[&str] = &["commands", "subscriber", "fuzzing", "tests", "lib", "main"];

/// The crates that only the named folders may use, which keeps the others free of system calls.
const CONFINED_CRATES: &[(&str, &[&str])] = &[
    ("tokio", &["service"]),
    ("aya", &["linux", "probes", "capture"]),
    ("rustix", &["linux", "inspect", "probes", "capture", "service"]),
];

pub fn check() -> Result<()> {
    let root = repository().join("tracer/src");
    let mut faults = Vec::new();
    for file in files_under(&root)?.iter().filter(|file| has_extension(file, "rs")) {
        let path = file.strip_prefix(&root)?.to_str().context("a file's name is not UTF-8")?;
        faults.extend(faults_in(path, &fs::read_to_string(file)?));
    }
    ensure!(
        faults.is_empty(),
        "{}\nMove what is shared to a lower folder; docs/architecture.md has the order.",
        faults.join("\n")
    );
    Ok(())
}

fn allowed_for(folder: &str) -> Option<BTreeSet<&'static str>> {
    let (name, below) = LAYERS.iter().find(|(name, _)| *name == folder)?;
    let inherited = below.iter().filter_map(|lower| allowed_for(lower)).flatten();
    Some(inherited.chain([*name]).collect())
}

/// `path` is relative to `tracer/src`.
fn faults_in(path: &str, source: &str) -> Vec<String> {
    let folder = path.split(['/', '.']).next().unwrap_or_default();
    if ENTRY_POINTS.contains(&folder) {
        return Vec::new();
    }
    let Some(allowed) = allowed_for(folder) else {
        return vec![format!("tracer/src/{path}: `{folder}` has no place in xtask/src/imports.rs")];
    };
    let modules_deep = path.split('/').count() - usize::from(path.ends_with("/mod.rs"));
    let up_to_root = "super::".repeat(modules_deep);
    let mut faults = Vec::new();
    for (number, line) in (1..).zip(source.lines()) {
        let code = line.split("//").next().unwrap_or_default();
        let mut imported: Vec<&str> = names_after(code, "crate::").collect();
        // An indented `super` may be that of a module within the file, which is not a folder.
        let is_folder = |name: &&str| allowed_for(name).is_some() || ENTRY_POINTS.contains(name);
        imported.extend(names_after(code, &up_to_root).filter(is_folder));
        imported.retain(|name| !allowed.contains(name));
        let confined = CONFINED_CRATES.iter().filter(|(name, folders)| {
            !folders.contains(&folder) && names_after(code, &format!("{name}::")).next().is_some()
        });
        for name in imported.into_iter().chain(confined.map(|(name, _)| *name)) {
            faults.push(format!("tracer/src/{path}:{number}: `{folder}` may not import `{name}`"));
        }
    }
    faults
}

/// The name that follows each `prefix` that starts a path. It is empty before a `{`.
fn names_after<'a>(code: &'a str, prefix: &str) -> impl Iterator<Item = &'a str> {
    let is_in_name = |letter: char| letter.is_alphanumeric() || letter == '_';
    code.match_indices(prefix).filter(move |(start, _)| !code[..*start].ends_with(is_in_name)).map(
        move |(start, found)| {
            code[start + found.len()..]
                .split(|letter| !is_in_name(letter))
                .next()
                .unwrap_or_default()
        },
    )
}

#[cfg(test)]
mod tests {
    use super::faults_in;

    #[test]
    fn a_folder_may_use_what_lies_below_it() {
        let source = "use crate::base::units;\nuse crate::analysis::Sink; // not crate::capture";
        assert_eq!(faults_in("report/text/screen.rs", source), [""; 0]);
        assert_eq!(faults_in("commands/top.rs", "use crate::capture::Session;"), [""; 0]);
    }

    #[test]
    fn every_way_to_reach_a_forbidden_folder_is_found() {
        for source in [
            "use crate::capture::Session;",
            "    let now = crate::linux::clock::now_ns();",
            "use super::super::capture::Session;",
            "use crate::{base, capture};",
            "use crate::Subscriber;",
            "    tokio::spawn(task);",
        ] {
            assert_eq!(faults_in("report/text/mod.rs", source).len(), 1, "{source}");
        }
        assert_eq!(faults_in("misc.rs", "").len(), 1);
    }
}
