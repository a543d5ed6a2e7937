//! One slow file must not hold up the tracer's work for other processes.

use std::fs::File;
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;

use crate::support::*;

/// Code that this process has mapped, and whose opening blocks anyone else until this is dropped.
struct LeasedCode(File);

impl LeasedCode {
    fn map(path: &std::path::Path) -> Self {
        const F_SETSIG: i32 = 10;
        let file = File::open(path).unwrap();
        let fd = file.as_raw_fd();
        // SAFETY: the calls take no pointers, and the new mapping disturbs nothing.
        unsafe {
            // The signal for a lease that is wanted would end us, and this one is ignored.
            assert_eq!(libc::fcntl(fd, F_SETSIG, libc::SIGURG), 0);
            wait_until("the lease is granted", || {
                libc::fcntl(fd, libc::F_SETLEASE, libc::F_WRLCK) == 0
            });
            let protection = libc::PROT_READ | libc::PROT_EXEC;
            let code = libc::mmap(std::ptr::null_mut(), 1, protection, libc::MAP_PRIVATE, fd, 0);
            assert_ne!(code, libc::MAP_FAILED);
        }
        Self(file)
    }

    fn blocks_someone(&self) -> bool {
        let inode = format!(":{} ", self.0.metadata().unwrap().ino());
        let locks = std::fs::read_to_string("/proc/locks").unwrap();
        locks.lines().any(|line| line.contains("BREAKING") && line.contains(&inode))
    }
}

impl Drop for LeasedCode {
    fn drop(&mut self) {
        // SAFETY: the call takes no pointers.
        unsafe { libc::fcntl(self.0.as_raw_fd(), libc::F_SETLEASE, libc::F_UNLCK) };
    }
}

mod host {
    use super::*;

    #[test]
    fn the_budget_is_enforced_while_another_process_has_a_library_that_blocks() {
        let scene = Scene::new();
        let mut hot = scene.start(&format!("load ./first.so gate call {STREAM} 2000000000"));
        let pids = format!("{},{}", hot.pid(), std::process::id());
        let options = ["attach", "--budget=1%", "--no-children", "-p", &pids];
        let mut tracer = Tracer::start(npu_trace().args(options));
        std::fs::write(scene.path("slow.so"), "no library").unwrap();
        let slow = LeasedCode::map(&scene.path("slow.so"));
        wait_until("the tracer is opening the file", || slow.blocks_someone());

        hot.go();
        tracer.child.stderr_line(|line| line.ends_with("sampling 1 function"));
        assert!(slow.blocks_someone());
        drop(slow);
        kill(&mut hot);
        assert_eq!(tracer.stop().summary["coverage"]["sampled_apis"], 1);
    }
}
