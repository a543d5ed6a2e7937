//! Turns the shared flags, as they were typed, into checked options.

use anyhow::Result;
use wildmatch::WildMatch;

use super::Usage;
use super::args::{ApiFilterArgs, Returns, Targets, TraceArgs};
use super::output_file::{OutputFile, expand_name};
use crate::accelerators::CATALOG;
use crate::capture::Options;
use crate::catalog::{Kind, Selection};
use crate::inspect::Scope;
use crate::inspect::code::ExitStyle;
use crate::probes::{Policy, StackPolicy};

impl Targets {
    pub fn is_empty(&self) -> bool {
        self.pids.is_empty() && self.cgroup.is_empty() && !self.all
    }

    pub fn scope(&self) -> Result<Scope> {
        Scope::new(&self.pids, &self.cgroup, self.all)
    }

    /// For the commands that look at the whole host unless they are told otherwise.
    pub fn scope_or_all(&self) -> Result<Scope> {
        Scope::new(&self.pids, &self.cgroup, self.all || self.is_empty())
    }
}

impl ApiFilterArgs {
    pub fn policy(&self) -> Result<Policy> {
        let selection =
            Selection::new(&CATALOG, &self.api, &self.also, &self.skip, &self.domain, &self.probe)
                .map_err(Usage)?;
        let exits =
            if self.returns == Returns::Safe { ExitStyle::OnReturns } else { ExitStyle::Cheapest };
        Ok(Policy { selection, exits, ..Default::default() })
    }

    /// For live figures: a profiler's records come late, and reading them would use up the budget.
    pub fn policy_without_profilers(&self) -> Result<Policy> {
        let mut policy = self.policy()?;
        for api in CATALOG.apis.iter().filter(|api| api.kind == Kind::Records) {
            policy.selection.set_domain(&api.domain, false)?;
        }
        Ok(policy)
    }
}

impl TraceArgs {
    pub fn options(&self) -> Result<Options> {
        let mut policy = self.choice.policy()?;
        for glob in self.stacks.iter().flatten() {
            // The copy is only there to refuse a glob that matches no API.
            policy.selection.clone().set_pattern(glob, true).map_err(Usage)?;
        }
        policy.stacks = StackPolicy {
            python: true,
            native: self.stacks.as_deref().map(globs),
            slower_than_ns: self.slower_than.map(|time| time.as_nanos() as u64),
        };
        Ok(Options {
            policy,
            ring_bytes: self.ring_size,
            with_children: !self.no_children,
            budget: self.budget,
            measures_cost: true,
            ..Options::default()
        })
    }

    /// `pid` is the process that the file is named after.
    pub fn open_output(&self, pid: Option<u32>) -> Result<Option<OutputFile>> {
        let open = |pattern| OutputFile::for_recording(&expand_name(pattern, pid).map_err(Usage)?);
        self.output.as_deref().map(open).transpose()
    }
}

pub fn globs(patterns: &[String]) -> Vec<WildMatch> {
    patterns.iter().map(|pattern| WildMatch::new(pattern)).collect()
}
