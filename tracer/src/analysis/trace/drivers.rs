//! The processes of one trace. Every event looks one up, so a slot remembers its process's place.

use std::collections::BTreeMap;
use std::ops::RangeBounds;

use crate::analysis::driver::Driver;
use crate::model::event::ProcessId;

#[derive(Default)]
pub struct Drivers {
    places: BTreeMap<ProcessId, usize>,
    by_place: Vec<Option<Box<Driver>>>,
}

impl Drivers {
    pub fn count(&self) -> usize {
        self.places.len()
    }

    pub fn place_of(&self, id: ProcessId) -> Option<usize> {
        self.places.get(&id).copied()
    }

    #[inline]
    pub fn at(&mut self, place: usize) -> Option<&mut Driver> {
        self.by_place.get_mut(place)?.as_deref_mut()
    }

    pub fn get(&self, id: ProcessId) -> Option<&Driver> {
        self.by_place[self.place_of(id)?].as_deref()
    }

    pub fn get_mut(&mut self, id: ProcessId) -> Option<&mut Driver> {
        self.at(self.place_of(id)?)
    }

    pub fn get_or_insert_with(
        &mut self,
        id: ProcessId,
        new: impl FnOnce() -> Driver,
    ) -> &mut Driver {
        let place = *self.places.entry(id).or_insert_with(|| {
            self.by_place.iter().position(Option::is_none).unwrap_or_else(|| {
                self.by_place.push(None);
                self.by_place.len() - 1
            })
        });
        self.by_place[place].get_or_insert_with(|| new().into())
    }

    /// Its place may go to another process, so no slot may remember it.
    pub fn remove(&mut self, id: ProcessId) -> Option<Box<Driver>> {
        self.by_place[self.places.remove(&id)?].take()
    }

    /// In the order of their ids.
    pub fn iter(&self) -> impl Iterator<Item = &Driver> {
        self.places.values().filter_map(|&place| self.by_place[place].as_deref())
    }

    pub fn for_each_in(
        &mut self,
        ids: impl RangeBounds<ProcessId>,
        mut work: impl FnMut(&mut Driver),
    ) {
        for (_, &place) in self.places.range(ids) {
            self.by_place[place].as_deref_mut().into_iter().for_each(&mut work);
        }
    }
}
