//! What the probes have cost one process, and which of its functions it cannot afford.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::catalog::Kind;
use crate::linux::clock::now_ns;
use crate::probes::BpfMaps;
use crate::probes::cost::{Costs, Usage};
use crate::probes::traced::Traced;

/// A process can save up, or owe, its allowance for this long.
const CREDIT_NS: f64 = 3e9;
const SMOOTHING_NS: f64 = 1e9;

/// In order of their claim to be traced in full.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Tier {
    /// A missed call spoils a ledger, or hides a hang.
    Ledger,
    /// A missed call costs later ones their device or name.
    Context,
    Repeated,
}

impl Tier {
    fn of(kind: Kind) -> Self {
        use Kind::*;
        match kind {
            Allocate | Free | Map | Unmap | Collective | Join | Leave | Sync | Heap => Self::Ledger,
            Call | Copy | Memset | Launch | Prepare | Operator | Replay | RecordEvent
            | WaitEvent => Self::Repeated,
            _ => Self::Context,
        }
    }
}

struct Called {
    usage: Usage,
    tier: Tier,
    /// Its cost lately, over wall time.
    load: f64,
}

#[derive(Default)]
pub struct CostLedger {
    /// The share of wall time to plan for.
    pub allowance: f64,
    pub costs: Costs,
    pub credit_ns: f64,
    pub spent_ns: f64,
    /// The load of the functions that are traced in full.
    pub steady_load: f64,
    /// Counts the traps on breakpoints that are on their way in or out.
    pub idle_slot: Option<u32>,
    pub is_closed: bool,
    called: FxHashMap<u32, Called>,
    charged_ns: u64,
}

impl CostLedger {
    pub fn new(traced: &Traced, allowance: f64) -> Self {
        let charged_ns = traced.probed_ns.unwrap_or_else(now_ns);
        Self { credit_ns: allowance * CREDIT_NS, charged_ns, ..Self::default() }
    }

    pub fn spend(&mut self, cost_ns: f64) {
        self.spent_ns += cost_ns;
        self.credit_ns -= cost_ns;
    }

    /// Charges the calls since the last time.
    pub fn charge(&mut self, traced: &Traced, maps: &BpfMaps) {
        let now = now_ns();
        let elapsed_ns = (now - std::mem::replace(&mut self.charged_ns, now)).max(1) as f64;
        let weight = 1.0 - (-elapsed_ns / SMOOTHING_NS).exp();
        let mut total_ns = 0.0;
        self.steady_load = 0.0;
        for &slot in traced.slots.all() {
            let usage = Usage::read(maps, slot);
            if usage.traps == 0 {
                continue;
            }
            let called = self.called.entry(slot).or_insert_with(|| {
                let tier = traced.slots.api(slot).map_or(Tier::Repeated, |api| Tier::of(api.kind));
                Called { usage: Usage::default(), tier, load: 0.0 }
            });
            let cost_ns = self.costs.of(usage.since(called.usage));
            called.usage = usage;
            called.load += weight * (cost_ns / elapsed_ns - called.load);
            total_ns += cost_ns;
            if !traced.sampled.contains(&slot) {
                self.steady_load += called.load;
            }
        }
        self.spend(total_ns);
        let limit = self.allowance * CREDIT_NS;
        self.credit_ns = (self.credit_ns + self.allowance * elapsed_ns).clamp(-limit, limit);
    }

    /// The functions that must be sampled from now on, besides those that are.
    pub fn too_hot(&mut self, sampled: &FxHashSet<u32>) -> Vec<u32> {
        if self.credit_ns >= 0.0 || self.steady_load <= 0.85 * self.allowance {
            return Vec::new();
        }
        let steady = self.called.iter().filter(|(slot, _)| !sampled.contains(slot));
        let loads = steady
            .map(|(&slot, called)| (called.tier, called.load / self.allowance, slot))
            .collect();
        let (hot, kept) = choose(loads);
        self.steady_load = kept * self.allowance;
        hot
    }
}

/// Keeps functions by tier, coolest first, and leaves room for the windows of the others.
/// Gives those, and the load that is kept. Loads are shares of the allowance.
fn choose(mut loads: Vec<(Tier, f64, u32)>) -> (Vec<u32>, f64) {
    loads.sort_by(|a, b| a.0.cmp(&b.0).then(a.1.total_cmp(&b.1)));
    let mut hot = Vec::new();
    let mut kept = 0.0;
    for (tier, load, slot) in loads {
        let room = match tier {
            _ if load < 0.01 => 0.8,
            Tier::Ledger => 0.7,
            _ => 0.4,
        };
        if kept + load <= room { kept += load } else { hot.push(slot) }
    }
    (hot, kept)
}

#[cfg(test)]
mod tests {
    use super::Tier::*;
    use super::choose;

    #[test]
    fn ledgers_are_sampled_last_and_quiet_functions_never() {
        assert_eq!(
            choose(vec![(Repeated, 0.3, 1), (Ledger, 0.65, 2), (Repeated, 0.001, 3)]).0,
            [1]
        );
        assert_eq!(choose(vec![(Repeated, 0.3, 1), (Ledger, 9.0, 2), (Context, 0.01, 3)]).0, [2]);
        let (hot, kept) = choose((0..1000).map(|slot| (Repeated, 0.002, slot)).collect());
        assert!(kept <= 0.8 && hot.len() >= 600);
    }
}
