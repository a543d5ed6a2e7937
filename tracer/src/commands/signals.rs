//! What each signal does to a live command. The daemon has its own, on its runtime.

use anyhow::Result;
use libc::{SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGTSTP, SIGUSR1, SIGUSR2, SIGXFSZ};
use signal_hook::iterator::SignalsInfo;
use signal_hook::iterator::exfiltrator::WithRawSiginfo;

use crate::capture::StopHandle;
use crate::linux::process::{ignores, signal};

/// Gives a handle that is stopped by Ctrl-C, `kill` or a closed terminal.
pub fn stop_on_interrupt() -> Result<StopHandle> {
    let stop = StopHandle::new()?;
    for signal in [SIGINT, SIGTERM, SIGHUP] {
        // Under nohup, a hangup is to be ignored.
        if signal != SIGHUP || !ignores(signal) {
            signal_hook::flag::register(signal, stop.flag())?;
        }
    }
    Ok(stop)
}

/// The same for `top`, which must give the terminal back after a SIGQUIT too. It refuses to be
/// suspended, since a tracer that is stopped cannot keep its budget.
pub fn stop_on_interrupt_or_quit() -> Result<StopHandle> {
    let stop = stop_on_interrupt()?;
    signal_hook::flag::register(SIGQUIT, stop.flag())?;
    signal_hook::flag::register(SIGTSTP, Default::default())?;
    Ok(stop)
}

/// A write beyond the limit on a file's size then fails, where by default it would kill us.
pub fn survive_file_size_limit() -> Result<()> {
    signal_hook::flag::register(SIGXFSZ, Default::default())?;
    Ok(())
}

/// For `run`: what another process sends us is meant for the command. A terminal signals the
/// command by itself.
pub fn forward_to(pid: u32) -> Result<()> {
    let forwarded = [SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2];
    let mut signals = SignalsInfo::<WithRawSiginfo>::new(forwarded)?;
    std::thread::spawn(move || {
        for info in signals.forever().filter(|info| info.si_code != libc::SI_KERNEL) {
            // SAFETY: a signal that a process sent has a sender.
            if unsafe { info.si_pid() } as u32 != pid {
                signal(pid, info.si_signo);
            }
        }
    });
    Ok(())
}

/// Ends us as the command ended, so that whoever waits for us sees what it would have seen of it.
pub fn die_of(signal: i32) {
    // SAFETY: the limit is a valid struct, and the other calls take no pointers.
    unsafe {
        libc::setrlimit(libc::RLIMIT_CORE, &libc::rlimit { rlim_cur: 0, rlim_max: 0 });
        libc::signal(signal, libc::SIG_DFL);
        libc::raise(signal);
    }
}
