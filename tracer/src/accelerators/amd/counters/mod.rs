//! AMD's hardware counters: what each name means on each chip.

mod expression;
mod install;

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Result, bail};
pub use install::find_file;

const CHIPS: [&str; 4] = ["gfx90a", "gfx942", "gfx950", "gfx1100"];
/// Stands for every chip that has no definitions.
pub const OTHER_CHIPS: &str = "*";

const L2_HIT_RATE: &str = "Percent of L2 requests that hit";
/// The name, chips, expression and description of those that are built in.
const DERIVED: [(&str, &[&str], &str, &str); 4] = [
    ("GPU_BUSY", &CHIPS, "100*GRBM_GUI_ACTIVE/GRBM_COUNT", "Percent of cycles with the GPU active"),
    ("L2_HIT_RATE", CHIPS.split_at(3).0, "100*TCC_HIT/(TCC_HIT+TCC_MISS)", L2_HIT_RATE),
    ("L2_HIT_RATE", CHIPS.split_at(3).1, "100*GL2C_HIT/(GL2C_HIT+GL2C_MISS)", L2_HIT_RATE),
    (
        "MFMA_USE",
        CHIPS.split_at(3).0,
        "100*SQ_VALU_MFMA_BUSY_CYCLES/(GRBM_GUI_ACTIVE*simd_count)",
        "Percent of active cycles with the matrix units busy",
    ),
];

#[derive(Clone)]
enum Definition {
    Event { block: String, id: u32 },
    Expression(String),
}

#[derive(Default)]
pub struct Counter {
    pub description: String,
    pub is_built_in: bool,
    by_chip: BTreeMap<String, Definition>,
}

pub struct Definitions {
    pub counters: BTreeMap<String, Counter>,
}

impl Definition {
    fn event(block: &str, id: u32) -> Option<Self> {
        let is_block = (1..16).contains(&block.len()) && is_name(block);
        is_block.then(|| Self::Event { block: block.to_uppercase(), id })
    }

    /// `BLOCK:ID`, which means the same on every chip.
    fn spelled_out(name: &str) -> Option<Self> {
        let (block, id) = name.split_once(':')?;
        Self::event(block, id.bytes().all(|byte| byte.is_ascii_digit()).then(|| id.parse().ok())??)
    }
}

fn is_name_letter(letter: char) -> bool {
    letter.is_ascii_alphanumeric() || letter == '_'
}

fn is_name(text: &str) -> bool {
    !text.is_empty() && text.chars().all(is_name_letter)
}

impl Definitions {
    pub fn built_in() -> Self {
        let mut all = Self { counters: BTreeMap::new() };
        for line in include_str!("built_in.txt").lines().filter(|line| !line.starts_with('#')) {
            let words: Vec<_> = line.splitn(CHIPS.len() + 2, ' ').collect();
            let [name, ids @ .., description] = &words[..] else { continue };
            let block = name.split('_').next().unwrap_or_default();
            for (chip, id) in CHIPS.iter().zip(ids) {
                let event = id.parse().ok().and_then(|id| Definition::event(block, id));
                all.define(name, description, chip, event);
            }
        }
        for (name, chips, expression, description) in DERIVED {
            for chip in chips {
                all.define(
                    name,
                    description,
                    chip,
                    Some(Definition::Expression(expression.into())),
                );
            }
        }
        all.counters.values_mut().for_each(|counter| counter.is_built_in = true);
        all
    }

    /// What a ROCm install says replaces what is built in.
    pub fn add_file(&mut self, path: &Path) -> Result<()> {
        install::read(path, self)
    }

    fn define(&mut self, name: &str, description: &str, chip: &str, it: Option<Definition>) {
        let Some(definition) = it.filter(|_| is_name(name) && is_name(chip)) else { return };
        let counter = self.counters.entry(name.to_owned()).or_default();
        if counter.description.is_empty() {
            counter.description = description.split_whitespace().collect::<Vec<_>>().join(" ");
        }
        counter.by_chip.insert(chip.to_owned(), definition);
    }

    fn get(&self, name: &str, chip: &str) -> Option<Definition> {
        Definition::spelled_out(name)
            .or_else(|| self.counters.get(name)?.by_chip.get(chip).cloned())
    }

    /// As [`formula::Formula`] reads it, or an error that says why the chip cannot count it.
    pub fn formula(&self, name: &str, chip: &str) -> Result<String> {
        expression::compile(self, name, chip)
    }

    /// Those that can count it.
    pub fn chips_of<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a str> {
        let defined =
            self.counters.get(name).into_iter().flat_map(|counter| counter.by_chip.keys());
        defined.map(String::as_str).filter(move |chip| self.formula(name, chip).is_ok())
    }

    pub fn check(&self, name: &str) -> Result<()> {
        if Definition::spelled_out(name).is_some() || self.chips_of(name).next().is_some() {
            return Ok(());
        }
        if let Some(chip) =
            self.counters.get(name).and_then(|counter| counter.by_chip.keys().next())
        {
            let reason =
                self.formula(name, chip).err().map(|error| error.to_string()).unwrap_or_default();
            bail!("{name} cannot be counted: {reason}; `npu-trace list --counters` shows what can");
        }
        if name.contains(':') {
            bail!("`{name}` is no event; write it as BLOCK:ID with a decimal id, such as SQ:4");
        }
        let likeness =
            |other: &str| strsim::jaro_winkler(&name.to_uppercase(), &other.to_uppercase());
        let mut nearest: Vec<&str> = self.counters.keys().map(String::as_str).collect();
        nearest.sort_by(|one, other| likeness(other).total_cmp(&likeness(one)));
        nearest.truncate(3);
        bail!(
            "there is no counter `{name}`; the nearest are {}. `npu-trace list --counters` shows them all, and BLOCK:ID names any event",
            nearest.join(", ")
        )
    }

    /// The built-in derived counters that cost nothing more on a chip which counts `names`.
    pub fn implied_by(&self, names: &[String], chip: &str) -> Vec<&'static str> {
        let is_implied = |expression: &str| {
            let words = expression.split(|letter| !is_name_letter(letter));
            let mut inputs = words.filter(|word| self.counters.contains_key(*word));
            inputs.all(|input| names.iter().any(|name| name == input))
        };
        let implied = DERIVED
            .iter()
            .filter(|(_, chips, expression, _)| chips.contains(&chip) && is_implied(expression));
        implied
            .map(|(name, ..)| *name)
            .filter(|name| !names.iter().any(|asked| asked == name))
            .collect()
    }
}
