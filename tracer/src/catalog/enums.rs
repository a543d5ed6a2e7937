//! A vendor's enum, which rows can use as a type.

use crate::model::record::Direction;

pub const H2H: &str = "host_to_host";
pub const H2D: &str = "host_to_device";
pub const D2H: &str = "device_to_host";
pub const D2D: &str = "device_to_device";

#[derive(Debug)]
pub struct EnumType {
    /// What rows call the type.
    pub spelling: &'static str,
    /// The name of each value, from zero. An empty name is a value that the enum lacks.
    values: &'static [&'static str],
}

impl EnumType {
    pub const fn new(spelling: &'static str, values: &'static [&'static str]) -> Self {
        Self { spelling, values }
    }

    pub fn name(&self, value: u32) -> Option<&'static str> {
        self.values.get(value as usize).copied().filter(|name| !name.is_empty())
    }

    #[inline]
    pub fn direction(&self, value: u32) -> Direction {
        self.name(value).and_then(Direction::from_name).unwrap_or_default()
    }

    pub fn on_device(&self, value: u32) -> Option<bool> {
        match self.name(value)? {
            "device" | "array" => Some(true),
            "managed" | "unified" => None,
            _ => Some(false),
        }
    }

    /// The width of a collective's data type.
    pub fn element_bytes(&self, value: u32) -> Option<u64> {
        let name = self.name(value)?.trim_start_matches(char::is_alphabetic);
        let bits = name.split(char::is_alphabetic).next()?;
        Some(bits.parse::<u64>().ok()? / 8)
    }
}
