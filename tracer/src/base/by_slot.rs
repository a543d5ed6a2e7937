//! A table by slot. Slots are small numbers, and every hit looks one up several times.

/// More than any host has. A forged recording may name higher ones, which are ignored.
const MAX_SLOTS: u32 = 1 << 20;

pub struct BySlot<V>(Vec<Option<V>>);

impl<V> Default for BySlot<V> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<V> BySlot<V> {
    pub fn get(&self, slot: u32) -> Option<&V> {
        self.0.get(slot as usize)?.as_ref()
    }

    pub fn insert(&mut self, slot: u32, value: V) {
        if slot < MAX_SLOTS {
            self.0.resize_with(self.0.len().max(slot as usize + 1), || None);
            self.0[slot as usize] = Some(value);
        }
    }

    pub fn remove(&mut self, slot: u32) {
        self.0.get_mut(slot as usize).map(Option::take);
    }

    pub fn clear(&mut self) {
        self.0.clear();
    }

    pub fn slots(&self) -> impl Iterator<Item = u32> {
        (0..).zip(&self.0).filter(|(_, value)| value.is_some()).map(|(slot, _)| slot)
    }

    /// Gives the slots that were removed.
    pub fn remove_if(&mut self, is_due: impl Fn(&V) -> bool) -> Vec<u32> {
        let removed =
            |(slot, value): (u32, &mut Option<V>)| value.take_if(|held| is_due(held)).map(|_| slot);
        (0..).zip(&mut self.0).filter_map(removed).collect()
    }
}
