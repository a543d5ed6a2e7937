//! What the formats share to write a record's fields.

pub mod json;
#[cfg(test)]
mod tests;

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use crate::base::cache::Cache;
use crate::model::frames::Stacks;
use crate::model::record::Record;
use crate::model::record::fields::{Field, Fields, Object};

/// How many stacks an export keeps ready-made text for.
const CACHED_STACKS: usize = 4096;

/// Named values, from which a format takes those that have a place of their own.
pub struct Entries<'a>(Vec<(&'a str, Field<'a>)>);

impl<'a> Entries<'a> {
    /// Room for any record but an AMD kernel.
    const USUAL_COUNT: usize = 20;

    /// The fields that are known, as `jsonl` names them. A new one thus reaches every export.
    pub fn known(record: &'a Record) -> Self {
        let mut entries = Vec::with_capacity(Self::USUAL_COUNT);
        record.visit(&mut |name, value| {
            if !matches!(value, Field::Unknown) {
                entries.push((name, value));
            }
        });
        Self(entries)
    }

    pub fn of(object: &'a dyn Object) -> Self {
        let mut entries = Vec::with_capacity(Self::USUAL_COUNT);
        object.for_each(&mut |name, value| entries.push((name, value)));
        Self(entries)
    }

    pub fn get(&self, name: &str) -> Option<Field<'a>> {
        self.0.iter().find(|(known, _)| *known == name).map(|(_, value)| *value)
    }

    #[inline]
    pub fn take(&mut self, name: &str) -> Option<Field<'a>> {
        let index = self.0.iter().position(|(known, _)| *known == name)?;
        Some(self.0.swap_remove(index).1)
    }

    pub fn retain(&mut self, keep: impl Fn(&str) -> bool) {
        self.0.retain(|(name, _)| keep(name));
    }

    pub fn add(&mut self, name: &'a str, value: Field<'a>) {
        self.0.push((name, value));
    }

    /// In order of name. Of values with the same name, only the last is given.
    pub fn sorted(&mut self) -> impl Iterator<Item = (&'a str, Field<'a>)> {
        // Names nearly always differ in their first bytes, so a call to `memcmp` would not pay.
        self.0.sort_by(|(left, _), (right, _)| left.bytes().cmp(right.bytes()));
        let groups = self.0.chunk_by(|(left, _), (right, _)| left == right);
        groups.filter_map(|same_name| same_name.last().copied())
    }
}

/// A key that compares by address, since a recording defines each stack once.
#[derive(Clone)]
pub struct SameStacks(pub Arc<Stacks>);

impl PartialEq for SameStacks {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for SameStacks {}

impl Hash for SameStacks {
    fn hash<H: Hasher>(&self, state: &mut H) {
        Arc::as_ptr(&self.0).hash(state);
    }
}

/// The frame that stands for each stack, as text. Finding it means searching every file's name.
#[derive(Default)]
pub struct Callers(Cache<SameStacks, Option<String>, CACHED_STACKS>);

impl Callers {
    pub fn of(&mut self, stacks: Option<&Arc<Stacks>>) -> Option<&str> {
        let stacks = stacks?;
        let describe = || stacks.caller().map(ToString::to_string);
        self.0.get_or_insert(SameStacks(stacks.clone()), describe).as_deref()
    }
}
