//! Compares the ranks of a job, and says what follows from that and what does not.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::job::{Member, members};
use super::words::{capitalized, clause, doing, names, numbers, place_key};
use crate::base::units::duration;
use crate::model::snapshot::{Snapshot, State};

/// A process chooses what it says its job's size is.
const MAX_RANKS: u32 = 1 << 20;
const MAX_CLAUSES: usize = 3;
const UNDECIDED: &str = "the evidence does not decide";

#[derive(Serialize)]
pub struct Suspect {
    host: String,
    pid: u32,
    rank: Option<u32>,
}

#[derive(Default, Serialize)]
pub struct Verdict {
    pub verdict: String,
    /// `None` where the evidence does not decide.
    pub stuck: Option<bool>,
    pub suspects: Vec<Suspect>,
    pub missing_ranks: Vec<u32>,
}

/// Members that are at the same place, the largest group first.
pub fn groups<'a>(members: &[Member<'a>]) -> Vec<Vec<Member<'a>>> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for member in members {
        groups.entry(place_key(member.thread)).or_default().push(*member);
    }
    let mut groups: Vec<_> = groups.into_values().collect();
    groups.sort_by_key(|it| (std::cmp::Reverse(it.len()), it[0].process.rank, it[0].process.pid));
    groups
}

pub fn judge(snapshot: &Snapshot) -> Verdict {
    let members = members(snapshot);
    let jobs: Vec<_> = members.chunk_by(|one, next| one.process.job == next.process.job).collect();
    match jobs[..] {
        [] => {
            let verdict = "No process has an accelerator runtime loaded.".to_owned();
            return Verdict { verdict, ..Verdict::default() };
        }
        [job] => return judge_job(job),
        _ => {}
    }
    let mut all = Verdict { stuck: Some(false), ..Verdict::default() };
    let mut sentences = Vec::new();
    for job in jobs {
        let one = judge_job(job);
        let name = job[0].process.job.as_deref().unwrap_or("others");
        sentences.push(format!("[{name}] {}", one.verdict));
        if all.stuck != Some(true) && one.stuck != Some(false) {
            all.stuck = one.stuck;
        }
        all.suspects.extend(one.suspects);
        all.missing_ranks.extend(
            one.missing_ranks.into_iter().take(MAX_RANKS as usize - all.missing_ranks.len()),
        );
    }
    Verdict { verdict: sentences.join(" "), ..all }
}

fn judge_job(job: &[Member]) -> Verdict {
    let ranks: Vec<_> = job.iter().filter_map(|it| it.process.rank).collect();
    let (stuck, mut suspects, mut verdict) = compare(job);
    if let Some(pair) = ranks.windows(2).find(|pair| pair[0] == pair[1])
        && stuck != Some(false)
    {
        suspects.clear();
        verdict = format!(
            "Rank {} is there more than once, so these may be several jobs and {UNDECIDED}; choose one with -p or --cgroup.",
            pair[0]
        );
    }
    let stated = job.iter().filter_map(|it| it.process.world_size).max();
    let size = stated.or(ranks.last().copied()).unwrap_or(0).min(MAX_RANKS);
    let seen: BTreeSet<_> = ranks.into_iter().collect();
    let missing_ranks: Vec<_> = (0..size).filter(|rank| !seen.contains(rank)).collect();
    if !missing_ranks.is_empty() {
        let (noun, verb) = if missing_ranks.len() == 1 { ("Rank", "is") } else { ("Ranks", "are") };
        let of = stated.map(|size| format!(" of {size}")).unwrap_or_default();
        let list = numbers(&missing_ranks);
        verdict += &format!(" {noun} {list}{of} {verb} missing: exited, or not looked at.");
    }
    let suspect = |it: &Member| Suspect {
        host: it.process.host.clone(),
        pid: it.process.pid,
        rank: it.process.rank,
    };
    Verdict { verdict, stuck, suspects: suspects.iter().map(suspect).collect(), missing_ranks }
}

fn clauses(members: &[Member]) -> String {
    let groups = groups(members);
    let mut parts: Vec<_> = groups.iter().take(MAX_CLAUSES).map(|group| clause(group)).collect();
    if groups.len() > MAX_CLAUSES {
        parts.push(format!("{} more elsewhere", groups[MAX_CLAUSES..].concat().len()));
    }
    parts.join(", and ")
}

/// Whether the job is stuck, who is suspected of it, and the same in words.
fn compare<'a>(job: &[Member<'a>]) -> (Option<bool>, Vec<Member<'a>>, String) {
    let time = duration(job.iter().map(|it| it.process.watched_ns).min().unwrap_or(0));
    let (waiting, others): (Vec<Member>, Vec<Member>) =
        job.iter().partition(|it| it.thread.waits());
    if job.iter().all(|it| it.thread.state.has_moved()) {
        let text = format!("No sign of a hang: {} moved on within {time}.", names(job));
        return (Some(false), vec![], text);
    }
    // One that is in a call, or whose stack is cut short, may be waiting like the rest.
    let is_elsewhere = |it: &Member| {
        let thread = it.thread;
        thread.state == State::Stopped || thread.state.has_moved() || thread.outside_runtime
    };
    let groups = groups(job);
    let has_majority = groups.len() > 1 && 2 * groups[0].len() > job.len();
    let (odd, rest) = if !others.is_empty() && !waiting.is_empty() {
        let is_clear = others.len() <= waiting.len() && others.iter().all(is_elsewhere);
        if is_clear { (others.clone(), waiting.clone()) } else { Default::default() }
    } else if has_majority && !groups[0][0].thread.state.has_moved() {
        (groups[1..].concat(), groups[0].clone())
    } else {
        Default::default()
    };

    let is_still = job.iter().all(|it| it.thread.state < State::Running);
    let stuck = (!waiting.is_empty() && is_still).then_some(true);
    let text = if odd.is_empty() {
        let reason = match (job.len(), groups.len()) {
            _ if waiting.is_empty() => format!(
                "Nothing was shown to wait in one runtime call, so {UNDECIDED} whether this is a hang"
            ),
            (1, _) => {
                "The call did not return in that time; only a longer -d tells a hang from slow work"
                    .to_owned()
            }
            (_, 1) => format!("None differs, so {UNDECIDED} which is at fault"),
            _ => format!("None stands out, so {UNDECIDED} which is at fault"),
        };
        format!("Watched for {time}, {}. {reason}.", clauses(job))
    } else {
        let doubt = match stuck {
            Some(_) => String::new(),
            None if waiting.is_empty() => format!(
                " Nothing was shown to wait in one runtime call, so {UNDECIDED} whether this is a hang."
            ),
            None => format!(
                " The others may only be waiting for slow work, so {UNDECIDED} whether this is a hang."
            ),
        };
        let how = match odd[..] {
            [one] => format!("differs: it is {}", doing(one.thread)),
            _ => format!("differ: {}", clauses(&odd)),
        };
        let who = capitalized(&names(&odd));
        format!("{who} {how}, while {} (watched for {time}).{doubt}", clauses(&rest))
    };
    (stuck, odd, text)
}
