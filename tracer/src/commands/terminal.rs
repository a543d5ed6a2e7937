//! Takes the terminal over, and gives it back however the program ends.

use std::fs::File;
use std::io::{self, BufWriter, IsTerminal, Read, Write};
use std::mem::ManuallyDrop;
use std::os::fd::{AsFd, AsRawFd};
use std::sync::{Mutex, MutexGuard, Once};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use ratatui::backend::TermionBackend;
use ratatui::style::Color;
use ratatui::termion::raw::{IntoRawMode, RawTerminal};

use crate::base::sync::lock;
use crate::linux::wait_readable;
use crate::report::tui::keys::{self, Key};
use crate::report::tui::{TopModel, View, draw};

const TO_ALTERNATE_SCREEN: &[u8] = b"\x1b[?1049h\x1b[2J";
const TO_NORMAL_SCREEN: &[u8] = b"\x1b[0m\x1b[?1049l\x1b[?25h";
const MAX_MESSAGES: usize = 200;

/// Global, because a panic on any thread must end it before the panic's message is printed.
static RAW_MODE: Mutex<Option<RawModeGuard>> = Mutex::new(None);

struct RawModeGuard {
    /// Restores the terminal's settings when dropped.
    raw: RawTerminal<File>,
    messages: Vec<String>,
}

fn raw_mode() -> MutexGuard<'static, Option<RawModeGuard>> {
    lock(&RAW_MODE)
}

fn take_over(terminal: File) -> io::Result<()> {
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let report = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |panic| {
            give_back();
            report(panic);
        }));
    });
    let mut raw = terminal.into_raw_mode()?;
    raw.write_all(TO_ALTERNATE_SCREEN)?;
    *raw_mode() = Some(RawModeGuard { raw, messages: Vec::new() });
    Ok(())
}

fn give_back() {
    let Some(RawModeGuard { mut raw, messages }) = raw_mode().take() else { return };
    // These fail only if the terminal has gone.
    let _ = raw.write_all(TO_NORMAL_SCREEN);
    drop(raw);
    let _ = io::stderr().write_all(messages.concat().as_bytes());
}

/// Keeps a line for stderr until the terminal is given back, if it would spoil the screen now.
pub fn hold_message(line: &str) -> bool {
    let mut guard = raw_mode();
    let Some(RawModeGuard { messages, .. }) = guard.as_mut().filter(|_| io::stderr().is_terminal())
    else {
        return false;
    };
    if messages.len() == MAX_MESSAGES {
        messages.remove(0);
    }
    messages.push(line.to_owned());
    true
}

pub struct Terminal {
    /// Dropping it would only show the cursor, and panic if the terminal has gone.
    screen: ManuallyDrop<ratatui::Terminal<TermionBackend<BufWriter<File>>>>,
    /// Not `Stdin`, whose buffer would hide keys from `poll`.
    keyboard: File,
    has_colours: bool,
}

impl Terminal {
    pub fn check() -> Result<()> {
        let is_dumb = std::env::var_os("TERM").is_some_and(|name| name == "dumb");
        ensure!(
            io::stdin().is_terminal() && io::stdout().is_terminal() && !is_dumb,
            "top needs a terminal that can draw, on stdin and stdout; use `ssh -t` or `kubectl exec -it`, \
             or for a script `top --json` or `attach`"
        );
        Ok(())
    }

    pub fn open() -> Result<Self> {
        let open = || -> io::Result<Self> {
            let output = File::from(io::stdout().as_fd().try_clone_to_owned()?);
            let backend =
                TermionBackend::new(BufWriter::with_capacity(1 << 16, output.try_clone()?));
            let terminal = Self {
                screen: ManuallyDrop::new(ratatui::Terminal::new(backend)?),
                keyboard: io::stdin().as_fd().try_clone_to_owned()?.into(),
                has_colours: std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty()),
            };
            take_over(output).map(|()| terminal)
        };
        open().context("cannot take over the terminal; use `top --json` or `attach`")
    }

    /// Takes the keys that have been pressed, and says whether the screen is out of date.
    pub fn listen(&mut self, view: &mut View, model: &TopModel) -> bool {
        view.wants_to_quit |= raw_mode().is_none();
        if !wait_readable(&[self.keyboard.as_raw_fd()], Duration::ZERO)[0] {
            let drawn = self.screen.get_frame().area().as_size();
            return self.screen.size().is_ok_and(|size| size != drawn);
        }
        let mut input = [0; 1024];
        let length = self.keyboard.read(&mut input).unwrap_or(0);
        // The terminal has hung up.
        view.wants_to_quit |= length == 0;
        for key in keys::parse(&String::from_utf8_lossy(&input[..length])) {
            match key {
                // Unlike `clear`, this does not wait for the terminal to say where its cursor is.
                Key::Control('L') => {
                    let area = self.screen.get_frame().area();
                    let _ = self.screen.resize(area);
                }
                key => view.press(key, model),
            }
        }
        true
    }

    pub fn draw(&mut self, view: &mut View, model: &TopModel) {
        let Some(messages) = raw_mode().as_ref().map(|guard| guard.messages.clone()) else {
            return;
        };
        let drawn = self.screen.draw(|frame| {
            draw::draw(frame, view, model, &messages);
            if !self.has_colours {
                frame.buffer_mut().content.iter_mut().for_each(|cell| cell.fg = Color::Reset);
            }
        });
        view.wants_to_quit |= drawn.is_err();
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        give_back();
    }
}

#[test]
fn a_panic_on_any_thread_gives_the_terminal_back() {
    use std::os::fd::FromRawFd;
    use std::ptr::{null, null_mut};

    let (mut ours, mut theirs) = (0, 0);
    // SAFETY: the optional arguments are null, and the two new descriptors have no other owner.
    let (mut emulator, terminal) = unsafe {
        assert_eq!(libc::openpty(&mut ours, &mut theirs, null_mut(), null(), null()), 0);
        (File::from_raw_fd(ours), File::from_raw_fd(theirs))
    };
    // SAFETY: `termios` is plain data, which `tcgetattr` fills.
    let echoes = || unsafe {
        let mut settings = std::mem::zeroed();
        assert_eq!(libc::tcgetattr(terminal.as_raw_fd(), &mut settings), 0);
        settings.c_lflag & libc::ECHO != 0
    };
    take_over(terminal.try_clone().unwrap()).unwrap();
    assert!(!echoes());
    std::thread::spawn(|| panic!("on purpose")).join().unwrap_err();
    assert!(echoes());
    let expected = [TO_ALTERNATE_SCREEN, TO_NORMAL_SCREEN].concat();
    let mut sent = vec![0; expected.len()];
    emulator.read_exact(&mut sent).unwrap();
    assert_eq!(sent, expected);
}
