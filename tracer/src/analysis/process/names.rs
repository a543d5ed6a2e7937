//! What the addresses and handles of a process are called.

use std::cell::OnceCell;
use std::sync::Arc;

use crate::base::bounded::Bounded;
use crate::base::text::demangle;
use crate::catalog::Role;
use crate::catalog::call::Call;

/// A program registers many thousands of kernels and launches few, so demangling waits for a launch.
#[derive(Clone)]
struct Name {
    mangled: Arc<str>,
    shown: OnceCell<Arc<str>>,
}

impl Name {
    fn new(mangled: Arc<str>) -> Self {
        Self { mangled, shown: OnceCell::new() }
    }
}

#[derive(Default)]
pub struct Names {
    /// The kernels that the runtime was told of, by handle.
    registered: Bounded<u64, Name, { 1 << 18 }>,
    /// The symbols of host stubs, by address.
    symbols: Bounded<u64, Name>,
    /// The library that each calling address lies in.
    callers: Bounded<u64, Arc<str>>,
    /// What kernels without a name are shown as, by handle and caller. Only a cache.
    stand_ins: Bounded<(Option<u64>, u64), Arc<str>>,
}

impl Names {
    pub fn name_symbol(&mut self, address: u64, name: &str) {
        self.symbols.insert(address, Name::new(name.into()));
    }

    pub fn name_caller(&mut self, address: u64, library: &str) {
        self.callers.insert(address, library.into());
        self.stand_ins.clear();
    }

    /// Takes a call that gives a handle a name, or the name of another handle.
    pub fn register(&mut self, call: Call) {
        let Some(function) = call.number(Role::Function) else { return };
        let of_source = || self.name(call.number(Role::Source)?).cloned();
        match call.text(Role::Name).map(Name::new).or_else(of_source) {
            Some(name) => _ = self.registered.insert(function, name),
            // The handle stands for a new kernel, so its old name would be wrong.
            None => _ = self.registered.remove(&function),
        }
    }

    /// A name that the runtime was told is better than a symbol's.
    fn name(&self, function: u64) -> Option<&Name> {
        self.registered.get(&function).or_else(|| self.symbols.get(&function))
    }

    /// The kernel that a call names.
    pub fn function_of(&self, call: Call) -> Option<Arc<str>> {
        let name = self.name(call.number(Role::Function)?)?;
        Some(name.shown.get_or_init(|| demangle(&name.mangled)).clone())
    }

    pub fn caller(&self, call: Call) -> Option<&Arc<str>> {
        self.callers.get(&call.caller())
    }

    pub fn unnamed(&mut self, call: Call) -> Arc<str> {
        let key = (call.number(Role::Function), call.caller());
        if let Some(name) = self.stand_ins.get(&key) {
            return name.clone();
        }
        let handle = call.value(Role::Function);
        let name: Arc<str> = match self.caller(call) {
            Some(library) => format!("{handle} (from {library})").into(),
            None => handle.to_string().into(),
        };
        self.stand_ins.insert(key, name.clone());
        name
    }

    /// For an exec. Symbols and callers stay: those of the new program come before its first
    /// event, which is when the exec takes effect, and they replace any at the same address.
    pub fn forget_registered(&mut self) {
        self.registered.clear();
    }

    pub fn forget_all(&mut self) {
        self.registered.clear();
        self.symbols.clear();
        self.callers.clear();
        self.stand_ins.clear();
    }

    pub fn evictions(&self) -> u64 {
        self.registered.evictions + self.symbols.evictions + self.callers.evictions
    }
}
