//! The grammar in which vendors describe their APIs, and how calls are read with it.

mod abi;
mod api;
pub mod call;
pub mod enums;
pub mod pairing;
mod parse;
pub mod profiler;
pub mod results;
mod selection;
mod vendor;

use std::sync::Arc;

use anyhow::Result;
pub use api::{Api, Argument, Element, Kind, Resource, Role, Source, Step, Type};
use rustc_hash::FxHashMap;
pub use selection::{Selection, UserProbe};
pub use vendor::{Operators, Vendor};

use crate::base::arch::Arch;

pub const USER_DOMAIN: &str = "user";
/// What a forwarder's target is called, after the forwarder's own name.
pub const IMPLEMENTATION_SUFFIX: &str = "Impl";

/// The APIs of all vendors.
pub struct Catalog {
    pub apis: Vec<Arc<Api>>,
    by_name: FxHashMap<Arc<str>, usize>,
    vendors: &'static [&'static Vendor],
}

impl Catalog {
    /// Panics on a bad row, since these are built in.
    pub fn new(vendors: &'static [&'static Vendor]) -> Self {
        let parse = |row: String| match parse::row(&row, Arch::HOST, vendors) {
            Ok(api) => Arc::new(api),
            Err(error) => panic!("built-in row {row}: {error:#}"),
        };
        let files = vendors.iter().flat_map(|vendor| vendor.rows);
        let apis: Vec<_> = files.flat_map(|file| rows_in(file)).map(parse).collect();
        let by_name =
            apis.iter().enumerate().map(|(index, api)| (api.name.clone(), index)).collect();
        Self { apis, by_name, vendors }
    }

    pub fn get(&self, name: &str) -> Option<&Arc<Api>> {
        self.by_name.get(name).map(|&index| &self.apis[index])
    }

    /// Reads a row that a recording holds, which may differ from today's row of that name.
    pub fn parse_row(&self, row: &str, arch: Arch) -> Result<Api> {
        parse::row(row, arch, self.vendors)
    }

    pub fn domains(&self) -> Vec<&str> {
        let mut domains: Vec<&str> = self.apis.iter().map(|api| &*api.domain).collect();
        domains.extend(self.operators().map(|family| family.domain).chain([USER_DOMAIN]));
        domains.sort_unstable();
        domains.dedup();
        domains
    }

    pub fn operators(&self) -> impl Iterator<Item = &'static Operators> {
        self.vendors.iter().filter_map(|vendor| vendor.operators.as_ref())
    }

    /// The API of either phase of an operator.
    pub fn operator(&self, family: &Operators, symbol: &str) -> Option<Arc<Api>> {
        let is_first_phase = symbol.ends_with(family.first_phase_suffix);
        let rest = if is_first_phase { family.first_phase_row } else { family.row };
        let row = format!("{symbol}{rest} domain={} result={}", family.domain, family.result);
        self.parse_row(&row, Arch::HOST).ok().map(Arc::new)
    }
}

/// A file's rows, each with its variants spelled out and its defaults filled in.
fn rows_in(file: &str) -> Vec<String> {
    let mut rows = Vec::new();
    let mut defaults = "";
    for line in file.lines().filter(|line| !line.is_empty() && !line.starts_with('#')) {
        if let Some(attributes) = line.strip_prefix("defaults ") {
            defaults = attributes;
            continue;
        }
        let (symbols, rest) = line.split_at(line.find('(').unwrap_or(0));
        let is_overridden = |default: &&str| {
            default.split_once('=').is_some_and(|(key, _)| rest.contains(&format!(" {key}=")))
        };
        let inherited = defaults.split(' ').filter(|default| !is_overridden(default));
        let rest = inherited.fold(rest.to_owned(), |row, default| row + " " + default);
        rows.extend(variants(symbols).into_iter().map(|symbol| symbol + &rest));
    }
    rows
}

fn variants(pattern: &str) -> Vec<String> {
    let Some((head, rest)) = pattern.split_once('{') else { return vec![pattern.to_owned()] };
    let (choices, tail) = rest.split_once('}').unwrap_or((rest, ""));
    choices.split(',').flat_map(|choice| variants(&format!("{head}{choice}{tail}"))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn variants_and_defaults_are_spelled_out() {
        let rows = rows_in("defaults domain=d result=int\nf{,A}{,_v2}() call result=void");
        let names = ["f", "f_v2", "fA", "fA_v2"];
        assert_eq!(rows, names.map(|name| format!("{name}() call result=void domain=d")));
    }
}
