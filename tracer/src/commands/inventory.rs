//! `ps` and `list`: what there is to trace.

use std::process::ExitCode;

use anyhow::Result;
use serde::Serialize;
use serde_json::{Value, json};

use super::args::{ApiFilterArgs, QueryArgs};
use super::{print, print_object, say};
use crate::accelerators::CATALOG;
use crate::base::problem::Problem;
use crate::catalog::Api;
use crate::inspect::{AddressSpace, Files, Identity, Place, Probe, Scope};
use crate::linux::procfs::Task;
use crate::report::text::table::{cells, table};

pub struct Found {
    pub pid: u32,
    pub thread: Task,
    pub space: AddressSpace,
}

/// A process that was named must be readable; of the others, those that are.
pub fn look_at(scope: &Scope, files: &mut Files, mut each: impl FnMut(Found)) -> Result<()> {
    let mut pids = [scope.pids.clone(), scope.members()].concat();
    pids.sort_unstable();
    pids.dedup();
    let mut hidden = 0;
    for pid in pids {
        let Some(thread) = Task(pid).live_thread() else { continue };
        match AddressSpace::read(thread, files, &AddressSpace::default()) {
            Ok(space) => each(Found { pid, thread, space }),
            Err(error) if scope.pids.contains(&pid) => {
                let cause = format!("cannot look at process {pid}: {error}");
                return Err(Problem::new(cause, "run it with sudo").into());
            }
            Err(error) => hidden += u32::from(error.kind() == std::io::ErrorKind::PermissionDenied),
        }
    }
    if hidden > 0 {
        say(&format!(
            "{hidden} processes of other users are left out; run it with sudo to see them"
        ));
    }
    Ok(())
}

#[derive(Serialize)]
struct ProcessLine {
    pid: u32,
    vendors: Vec<String>,
    #[serde(flatten)]
    identity: Identity,
}

pub fn ps(query: &QueryArgs) -> Result<ExitCode> {
    let mut processes = Vec::new();
    look_at(
        &query.targets.scope_or_all()?,
        &mut Files::new(&[]),
        |Found { pid, thread, space }| {
            let vendors = space.vendors();
            if !vendors.is_empty() {
                processes.push(ProcessLine {
                    pid,
                    identity: Identity::of(thread, &vendors),
                    vendors,
                });
            }
        },
    )?;
    if query.json {
        return print_object(json!({ "processes": processes }));
    }
    if processes.is_empty() {
        return print("No process has an accelerator runtime loaded.\n");
    }
    let row = |ProcessLine { pid, vendors, identity }: ProcessLine| {
        let [inner, rank, device, physical] =
            [identity.container_pid, identity.rank, identity.device, identity.physical_device]
                .map(|number| number.map_or("-".to_owned(), |number| number.to_string()));
        let job = (identity.pod.map(|pod| format!("pod {pod}")))
            .or(identity.slurm_job.map(|job| format!("slurm {job}")))
            .or(identity.container.map(|id| format!("container {}", &id[..12])));
        let command: String = identity.command.chars().take(80).collect();
        cells![
            pid,
            inner,
            job.unwrap_or("-".into()),
            rank,
            vendors.join(","),
            device,
            physical,
            command
        ]
    };
    let titles =
        cells!["PID", "IN CONTAINER", "JOB", "RANK", "VENDOR", "DEVICE", "PHYSICAL", "COMMAND"];
    print(&table(
        "rrlrlrrl",
        &[titles].into_iter().chain(processes.into_iter().map(row)).collect::<Vec<_>>(),
    ))
}

fn describe(api: &Api) -> Value {
    let arguments: Vec<_> = api
        .arguments
        .iter()
        .map(|argument| json!({ "name": argument.name, "type": argument.spelling }))
        .collect();
    json!({
        "name": api.name, "domain": api.domain, "kind": api.kind.name(), "hot": api.hot,
        "arguments": arguments, "row": api.row,
    })
}

fn describe_probe(pid: u32, space: &AddressSpace, probe: &Probe) -> Value {
    let path = |file| Value::from(space.files[&file].path.to_string_lossy());
    let mut api = describe(&probe.function.api);
    api["pid"] = pid.into();
    api["library"] = path(probe.file);
    api["returns"] = probe.returns().into();
    api["symbol_offset"] = probe.function.offset.into();
    api["probed_library"] = probe.entry.map(|entry| path(entry.file)).into();
    api["offset"] = probe.entry.map(|entry| entry.offset).into();
    api["entry_stepped"] = probe.entry.map(|entry| entry.is_stepped).into();
    let exits = probe.entry.iter().flat_map(|_| &probe.exits);
    let mut places = Vec::from_iter(exits.map(|&(place, _)| place));
    places.dedup();
    let describe_exit = |exit: &Place| json!({ "library": path(exit.file), "offset": exit.offset, "stepped": exit.is_stepped });
    api["exits"] = places.iter().map(describe_exit).collect();
    api
}

pub fn list(query: &QueryArgs, choice: &ApiFilterArgs) -> Result<ExitCode> {
    let policy = choice.policy()?;
    let mut apis = Vec::new();
    let is_general = query.targets.is_empty();
    if is_general {
        let all = CATALOG.apis.iter().chain(choice.probe.iter().map(|probe| &probe.api));
        apis.extend(all.filter(|api| policy.selection.lists(api)).map(|api| describe(api)));
    }
    look_at(
        &query.targets.scope()?,
        &mut Files::new(&choice.probe),
        |Found { pid, space, .. }| {
            // What is on by default is probed as if the rest were not there.
            let selection = &policy.selection;
            let probes = |wants| policy.probes(&space, wants).all;
            let is_on = |api: &Api| selection.wants(api);
            let is_listed = |api: &Api| selection.lists(api);
            let mut all = probes(&is_on);
            all.extend(probes(&is_listed).into_iter().filter(|probe| !is_on(&probe.function.api)));
            all.sort_by_key(|probe| (probe.file, &probe.function.api.name));
            apis.extend(all.iter().map(|probe| describe_probe(pid, &space, probe)));
        },
    )?;
    if query.json {
        return print_object(json!({ "apis": apis }));
    }
    if apis.is_empty() {
        return print(
            "Nothing matches. Operators are listed only with -p, and `npu-trace ps` shows which processes have a runtime.\n",
        );
    }
    let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    let row = |api: &Value| {
        let mut row = cells![
            text(&api["name"]),
            text(&api["domain"]),
            text(&api["kind"]),
            if api["hot"] == true { "hot" } else { "" }
        ];
        if is_general {
            let arguments = api["arguments"].as_array().into_iter().flatten();
            row.push(Vec::from_iter(arguments.map(|argument| text(&argument["name"]))).join(", "));
        } else {
            row.extend(cells![
                text(&api["returns"]),
                format!("{} in pid {}", text(&api["library"]), api["pid"])
            ]);
        }
        row
    };
    let last = if is_general { cells!["ARGUMENTS"] } else { cells!["RETURNS", "LIBRARY"] };
    let titles = [cells!["API", "DOMAIN", "KIND", "FLAGS"], last].concat();
    print(&table(
        &"l".repeat(titles.len()),
        &[titles].into_iter().chain(apis.iter().map(row)).collect::<Vec<_>>(),
    ))
}
