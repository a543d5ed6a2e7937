//! `ps` and `list`: what there is to trace.

use std::process::ExitCode;

use anyhow::{Result, anyhow};
use npu_trace_common::role;
use serde::Serialize;
use serde_json::{Value, json};

use super::options::{Choice, Inquiry, Targets};
use super::{print, print_object, say};
use crate::attach::entry_role;
use crate::catalog::{Api, CATALOG};
use crate::discover::{AddressSpace, Files, Identity, Scope, Task};
use crate::output::table::{cells, table};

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
                return Err(anyhow!("cannot look at process {pid}: {error}; run it with sudo"));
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

impl Targets {
    pub fn scope_or_all(&self) -> Result<Scope> {
        Scope::new(&self.pids, &self.cgroup, self.all || self.is_empty())
    }
}

#[derive(Serialize)]
struct ProcessLine {
    pid: u32,
    vendors: Vec<String>,
    #[serde(flatten)]
    identity: Identity,
}

pub fn ps(inquiry: &Inquiry) -> Result<ExitCode> {
    let mut processes = Vec::new();
    look_at(
        &inquiry.targets.scope_or_all()?,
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
    if inquiry.json {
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
    let arguments: Vec<_> =
        api.arguments.iter().map(|it| json!({ "name": it.name, "type": it.spelling })).collect();
    json!({
        "name": api.name, "domain": api.domain, "kind": api.kind.name(), "hot": api.hot,
        "unwinds": api.unwinds, "arguments": arguments, "row": api.row,
    })
}

pub fn list(inquiry: &Inquiry, choice: &Choice) -> Result<ExitCode> {
    let policy = choice.policy()?;
    let (mut apis, is_general) = (Vec::new(), inquiry.targets.is_empty());
    if is_general {
        let all = CATALOG.apis.iter().chain(choice.probe.iter().map(|probe| &probe.api));
        apis.extend(all.filter(|api| policy.selection.lists(api)).map(|api| describe(api)));
    }
    look_at(
        &inquiry.targets.scope()?,
        &mut Files::new(&choice.probe),
        |Found { pid, thread, space }| {
            let is_safe = policy.needs_safe_returns(thread);
            for (file, function) in
                space.functions().filter(|(_, it)| policy.selection.lists(&it.api))
            {
                let returns = match entry_role(function, is_safe) {
                    Some(role::ENTRY_WITH_TRAMPOLINE) => "uretprobe",
                    Some(role::ENTRY_WITH_RET) => "ret",
                    Some(_) => "none",
                    None => continue,
                };
                let api = apis.push_mut(describe(&function.api));
                (api["pid"], api["library"], api["returns"]) =
                    (pid.into(), file.path.to_string_lossy().into(), returns.into());
                (api["symbol_offset"], api["offset"]) =
                    (function.offset.into(), (function.offset + function.sites.entry).into());
            }
        },
    )?;
    if inquiry.json {
        return print_object(json!({ "apis": apis }));
    }
    if apis.is_empty() {
        return print(
            "Nothing matches. Operators are listed only with -p, and `npu-trace ps` shows which processes have a runtime.\n",
        );
    }
    let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    let row = |api: &Value| {
        let flags: Vec<_> =
            ["hot", "unwinds"].into_iter().filter(|&flag| api[flag] == true).collect();
        let arguments: Vec<_> =
            api["arguments"].as_array().into_iter().flatten().map(|it| text(&it["name"])).collect();
        let last = if is_general {
            arguments.join(", ")
        } else {
            format!("{} in pid {}", text(&api["library"]), api["pid"])
        };
        cells![text(&api["name"]), text(&api["domain"]), text(&api["kind"]), flags.join(","), last]
    };
    let titles =
        cells!["API", "DOMAIN", "KIND", "FLAGS", if is_general { "ARGUMENTS" } else { "LIBRARY" }];
    print(&table("lllll", &[titles].into_iter().chain(apis.iter().map(row)).collect::<Vec<_>>()))
}
