//! The keys in what a terminal sends.

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Key {
    Char(char),
    Control(char),
    Enter,
    Escape,
    Backspace,
    Tab,
    BackTab,
    Up,
    Down,
    Left,
    Right,
    PageUp,
    PageDown,
    Home,
    End,
}

/// Sequences that mean nothing here are dropped whole, so that their letters press no keys.
pub fn parse(input: &str) -> Vec<Key> {
    let mut keys = Vec::new();
    let mut rest = input.chars().peekable();
    while let Some(character) = rest.next() {
        keys.extend(match character {
            '\x1b' if rest.next_if(|next| matches!(next, '[' | 'O')).is_some() => {
                let parameters: String =
                    std::iter::from_fn(|| rest.next_if(|next| (' '..'@').contains(next))).collect();
                rest.next().and_then(|last| sequence(&parameters, last))
            }
            '\x1b' => Some(Key::Escape),
            '\r' | '\n' => Some(Key::Enter),
            '\t' => Some(Key::Tab),
            '\x08' | '\x7f' => Some(Key::Backspace),
            '\0'..' ' => Some(Key::Control((character as u8 | 0x40).into())),
            _ => (!character.is_control()).then_some(Key::Char(character)),
        });
    }
    keys
}

/// The key of an escape sequence, which is `ESC [` or `ESC O`, parameters and a last character.
fn sequence(parameters: &str, last: char) -> Option<Key> {
    Some(match (parameters, last) {
        (_, 'A') => Key::Up,
        (_, 'B') => Key::Down,
        (_, 'C') => Key::Right,
        (_, 'D') => Key::Left,
        (_, 'Z') => Key::BackTab,
        (_, 'H') | ("1" | "7", '~') => Key::Home,
        (_, 'F') | ("4" | "8", '~') => Key::End,
        ("5", '~') => Key::PageUp,
        ("6", '~') => Key::PageDown,
        _ => return None,
    })
}

#[test]
fn unknown_and_unfinished_sequences_press_nothing() {
    let keys = parse("\x1b[A\x1bOB\x1b[15;2q\x03é\x1b\x1b[6~\x1b[1;");
    let expected =
        [Key::Up, Key::Down, Key::Control('C'), Key::Char('é'), Key::Escape, Key::PageDown];
    assert_eq!(keys, expected);
}
