//! `top` in a tmux server of its own.

use std::fs;
use std::process::Command;

use npu_trace_tests::*;

/// Notes what a user would find in the terminal before and after the command.
const SHELL: &str = r#"echo earlier output; stty -g >before
env --default-signal sh -c 'echo $$ >pid; exec "$@"' - "$@"
status=$?; stty -g >after; echo "status $status"; exec cat"#;

pub struct Tmux {
    _server: Child,
    folder: TempDir,
}

fn tmux(folder: &TempDir) -> Command {
    let mut command = Command::new("tmux");
    command.env_clear().envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
    command.current_dir(folder).args(["-u", "-f", "/dev/null", "-S", "socket"]);
    command
}

impl Tmux {
    /// Returns once `top` has drawn its first screen, of 80 by 24, so its probes are live.
    pub fn top(environment: &[&str], options: &[&str]) -> Self {
        let folder = tempdir().unwrap();
        let this = Self { _server: Child::spawn(tmux(&folder).arg("-D")), folder };
        let answers = || this.command(&["show", "-g"]).output().unwrap().status.success();
        wait_until("the tmux server answers", answers);
        let mut session =
            this.command(&["new", "-d", "-x", "80", "-y", "24", "sh", "-c", SHELL, "-", "env"]);
        let binary = fs::canonicalize(npu_trace().get_program()).unwrap();
        text(session.args(environment).arg(binary).args(["top", "-i", "100ms"]).args(options));
        this.wait_for(&["q quit"]);
        this
    }

    fn command(&self, arguments: &[&str]) -> Command {
        let mut command = tmux(&self.folder);
        command.arg("-N").args(arguments);
        command
    }

    #[track_caller]
    pub fn run(&self, arguments: &[&str]) -> String {
        text(&mut self.command(arguments))
    }

    #[track_caller]
    pub fn press(&self, keys: &[&str]) {
        self.run(&[&["send-keys"], keys].concat());
    }

    /// A screen may be caught half drawn, so all that a test expects belongs in `holds`.
    #[track_caller]
    pub fn wait_until(&self, what: &str, holds: impl Fn(&str) -> bool) {
        let mut last = String::new();
        wait_until(what, || {
            let screen = self.run(&["capture-pane", "-p"]);
            // A test that fails shows what was printed.
            if screen != last {
                println!("{screen}");
            }
            last = screen;
            let is_met = holds(&last);
            assert!(is_met || !last.contains("\nstatus "), "top ended before {what}");
            is_met
        });
    }

    /// Waits for lines that match these, in this order.
    #[track_caller]
    pub fn wait_for(&self, patterns: &[&str]) {
        self.wait_until(&format!("the screen shows {patterns:?}"), |screen| {
            shows(screen, patterns)
        });
    }

    fn file(&self, name: &str) -> String {
        fs::read_to_string(self.folder.path().join(name)).unwrap()
    }

    pub fn pid(&self) -> i32 {
        self.file("pid").trim().parse().unwrap()
    }

    /// Waits for a successful end, with the terminal as it was before.
    #[track_caller]
    pub fn assert_given_back(&self) {
        self.wait_for(&["status 0"]);
        assert_eq!(self.file("before"), self.file("after"));
        assert_eq!(self.run(&["display", "-p", "#{alternate_on} #{cursor_flag}"]), "0 1\n");
        assert!(self.run(&["capture-pane", "-p", "-S", "-"]).starts_with("earlier output\n"));
    }
}

/// A line matches a pattern if it has all of its words, in order.
pub fn shows(screen: &str, patterns: &[&str]) -> bool {
    let matches = |line: &str, pattern: &str| {
        let mut words = line.split([' ', '›']);
        pattern.split(' ').all(|wanted| words.any(|word| word == wanted))
    };
    let mut lines = screen.lines();
    patterns.iter().all(|pattern| lines.any(|line| matches(line, pattern)))
}
