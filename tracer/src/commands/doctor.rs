//! `doctor`: whether tracing will work here, found out by trying.

use std::process::ExitCode;
use std::sync::Arc;

use anyhow::Result;
use serde::Serialize;

use super::args::QueryArgs;
use super::inventory::{Found, look_at};
use super::{print, print_object};
use crate::base::problem::Problem;
use crate::base::units;
use crate::inspect::Files;
use crate::probes::{BpfMaps, Linker, host};
use crate::report::text::table::{cells, table};

#[derive(Serialize)]
struct Check {
    name: String,
    ok: bool,
    detail: String,
    remedy: Option<String>,
}

impl Check {
    fn new(name: &str, outcome: Result<String>) -> Self {
        let failed = Self { name: name.to_owned(), ok: false, detail: String::new(), remedy: None };
        match outcome.map_err(anyhow::Error::downcast::<Problem>) {
            Ok(detail) => Self { ok: true, detail, ..failed },
            Err(Ok(problem)) => {
                Self { detail: problem.cause, remedy: Some(problem.remedy), ..failed }
            }
            Err(Err(other)) => Self { detail: format!("{other:#}"), ..failed },
        }
    }
}

pub fn doctor(query: &QueryArgs) -> Result<ExitCode> {
    let mut checks: Vec<_> = host::CHECKS
        .iter()
        .map(|check| Check::new(check.name, (check.run)().map_err(Into::into)))
        .collect();
    if checks.iter().all(|check| check.ok) {
        checks.push(Check::new("probes", load_probes()));
    }
    let mut processes = Vec::new();
    let looked = query.targets.scope().and_then(|scope| {
        look_at(&scope, &mut Files::new(&[]), |found| {
            if scope.pids.contains(&found.pid) || found.space.functions().next().is_some() {
                processes.push(Check::new(&format!("pid {}", found.pid), examine(&found)));
            }
        })
    });
    checks.extend(
        processes.into_iter().chain(looked.err().map(|error| Check::new("process", Err(error)))),
    );
    let ok = checks.iter().all(|check| check.ok);
    if query.json {
        print_object(serde_json::json!({ "ok": ok, "checks": checks }))?;
    } else {
        let lines = checks.iter().flat_map(|check| {
            let finding = cells![if check.ok { "ok" } else { "FAILED" }, check.name, check.detail];
            [finding].into_iter().chain(
                check.remedy.iter().map(|remedy| cells!["", "", format!("remedy: {remedy}")]),
            )
        });
        let verdict =
            if ok { "Tracing will work here.\n" } else { "Tracing will not work as it is.\n" };
        print(&(table("lll", &lines.collect::<Vec<_>>()) + verdict))?;
    }
    Ok(if ok { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn load_probes() -> Result<String> {
    let linker = Linker::new(Arc::new(BpfMaps::load(0, false, &Default::default(), false)?))?;
    Ok(format!("the kernel takes the programs, which attach through {}", linker.method()))
}

fn examine(found: &Found) -> Result<String> {
    if let Some((path, reason)) = found.space.unreadable.iter().next() {
        let cause = format!("{} cannot be read: {reason}", path.display());
        return Err(Problem::new(cause, "run it with sudo").into());
    }
    let runtimes = found.space.files.values().filter(|file| !file.contents.functions.is_empty());
    let names: Vec<_> = runtimes.map(|file| file.name()).collect();
    if names.is_empty() {
        return Ok(
            "no runtime is loaded yet; `attach` follows what it and its children load".to_owned()
        );
    }
    Ok(format!(
        "{} in {}",
        units::counted(found.space.functions().count() as u64, "function"),
        names.join(", ")
    ))
}

#[test]
fn a_cause_may_hold_the_separator_that_the_remedy_follows() {
    let check = Check::new("pid 7", Err(Problem::new("/a; b is gone", "put it back").into()));
    assert_eq!(check.detail, "/a; b is gone");
    assert_eq!(check.remedy.as_deref(), Some("put it back"));
}
