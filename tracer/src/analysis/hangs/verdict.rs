//! Compares the ranks of a job, and says what follows from that and what does not.

use std::collections::BTreeSet;

use super::job::{Member, groups, jobs};
use super::words::{capitalized, clauses, doing, names, numbers};
use crate::base::units::duration;
use crate::model::snapshot::{Snapshot, State, Suspect, Verdict};

/// A process can claim any size for its job, and each missing rank is listed.
const MAX_RANKS: u32 = 1 << 20;
const UNDECIDED: &str = "the evidence does not decide";

pub fn judge(snapshot: &Snapshot) -> Verdict {
    match &jobs(snapshot)[..] {
        [] => Verdict {
            text: "No process has an accelerator runtime loaded.".to_owned(),
            ..Verdict::default()
        },
        [job] => judge_job(job),
        several => judge_several_jobs(several),
    }
}

/// The whole is stuck if any job is, and free of hangs only if every job is.
fn judge_several_jobs(jobs: &[Vec<Member>]) -> Verdict {
    let mut whole = Verdict { stuck: Some(false), ..Verdict::default() };
    let mut sentences = Vec::new();
    for job in jobs {
        let verdict = judge_job(job);
        let name = job[0].process.job.as_deref().unwrap_or("others");
        sentences.push(format!("[{name}] {}", verdict.text));
        if whole.stuck != Some(true) && verdict.stuck != Some(false) {
            whole.stuck = verdict.stuck;
        }
        whole.suspects.extend(verdict.suspects);
        whole.missing_ranks.extend(verdict.missing_ranks);
        whole.missing_ranks.truncate(MAX_RANKS as usize);
    }
    Verdict { text: sentences.join(" "), ..whole }
}

fn judge_job(job: &[Member]) -> Verdict {
    let mut verdict = compare_members(job);
    let ranks: Vec<_> = job.iter().filter_map(|member| member.process.rank).collect();
    if let Some(pair) = ranks.windows(2).find(|pair| pair[0] == pair[1])
        && verdict.stuck != Some(false)
    {
        verdict.suspects.clear();
        verdict.text = format!(
            "Rank {} is there more than once, so these may be several jobs and {UNDECIDED}; choose one with -p or --cgroup.",
            pair[0]
        );
    }
    let stated_size = job.iter().filter_map(|member| member.process.world_size).max();
    let size = stated_size.or(ranks.last().copied()).unwrap_or(0).min(MAX_RANKS);
    let seen: BTreeSet<_> = ranks.into_iter().collect();
    verdict.missing_ranks = (0..size).filter(|rank| !seen.contains(rank)).collect();
    let of_size = stated_size.map(|size| format!(" of {size}")).unwrap_or_default();
    let subject = match &verdict.missing_ranks[..] {
        [] => return verdict,
        [rank] => format!("Rank {rank}{of_size} is"),
        ranks => format!("Ranks {}{of_size} are", numbers(ranks)),
    };
    verdict.text += &format!(" {subject} missing: exited, or not looked at.");
    verdict
}

/// The members that stand out, and those that they differ from.
struct Split<'a> {
    odd: Vec<Member<'a>>,
    rest: Vec<Member<'a>>,
}

fn odd_ones_out<'a>(job: &[Member<'a>]) -> Option<Split<'a>> {
    let (waiting, others): (Vec<Member>, Vec<Member>) =
        job.iter().partition(|member| member.thread.waits());
    if !waiting.is_empty() && !others.is_empty() {
        // One that is in a call, or whose stack is cut short, may be waiting like the rest.
        let is_elsewhere = |Member { thread, .. }: &Member| {
            thread.state == State::Stopped || thread.state.has_moved() || thread.outside_runtime
        };
        let is_clear = others.len() <= waiting.len() && others.iter().all(is_elsewhere);
        return is_clear.then_some(Split { odd: others, rest: waiting });
    }
    let groups = groups(job);
    let (largest, smaller) = groups.split_first()?;
    let is_majority = !smaller.is_empty() && 2 * largest.len() > job.len();
    (is_majority && !largest[0].thread.state.has_moved())
        .then(|| Split { odd: smaller.concat(), rest: largest.clone() })
}

/// All of a verdict but its missing ranks.
fn compare_members(job: &[Member]) -> Verdict {
    let time = duration(job.iter().map(|member| member.process.watched_ns).min().unwrap_or(0));
    if job.iter().all(|member| member.thread.state.has_moved()) {
        let text = format!("No sign of a hang: {} moved on within {time}.", names(job));
        return Verdict { text, stuck: Some(false), ..Verdict::default() };
    }
    let any_waits = job.iter().any(|member| member.thread.waits());
    let is_stuck = any_waits && job.iter().all(|member| member.thread.state.is_still());
    let stuck = is_stuck.then_some(true);
    let nothing_waits = format!(
        "Nothing was shown to wait in one runtime call, so {UNDECIDED} whether this is a hang."
    );

    let Some(Split { odd, rest }) = odd_ones_out(job) else {
        let reason = if any_waits { why_none_is_suspected(job) } else { nothing_waits };
        let text = format!("Watched for {time}, {}. {reason}", clauses(job));
        return Verdict { text, stuck, ..Verdict::default() };
    };
    let doubt = if is_stuck {
        String::new()
    } else if any_waits {
        format!(
            " The others may only be waiting for slow work, so {UNDECIDED} whether this is a hang."
        )
    } else {
        format!(" {nothing_waits}")
    };
    let who = capitalized(&names(&odd));
    let how = match odd[..] {
        [one] => format!("differs: it is {}", doing(one.thread)),
        _ => format!("differ: {}", clauses(&odd)),
    };
    let suspect = |Member { process, .. }: &Member| Suspect {
        host: process.host.clone(),
        pid: process.pid,
        rank: process.rank,
    };
    Verdict {
        text: format!("{who} {how}, while {} (watched for {time}).{doubt}", clauses(&rest)),
        stuck,
        suspects: odd.iter().map(suspect).collect(),
        missing_ranks: Vec::new(),
    }
}

fn why_none_is_suspected(job: &[Member]) -> String {
    if job.len() == 1 {
        "The call did not return in that time; only a longer -d tells a hang from slow work."
            .to_owned()
    } else if groups(job).len() == 1 {
        format!("None differs, so {UNDECIDED} which is at fault.")
    } else {
        format!("None stands out, so {UNDECIDED} which is at fault.")
    }
}
