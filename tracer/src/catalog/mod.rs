//! The functions that can be traced, as data.

mod abi;
mod api;
mod parse;
mod selection;

use std::sync::{Arc, LazyLock};

pub use abi::Arch;
pub use api::{Api, Argument, Element, Kind, Role, Source, Type};
pub use parse::row as parse_row;
use rustc_hash::FxHashMap;
pub use selection::{Selection, UserProbe};

const FILES: &[&str] = &[
    include_str!("rows/acl.apis"),
    include_str!("rows/hccl.apis"),
    include_str!("rows/heap.apis"),
    include_str!("rows/ascend_tools.apis"),
    include_str!("rows/cuda.apis"),
    include_str!("rows/cudart.apis"),
    include_str!("rows/cupti.apis"),
    include_str!("rows/nccl.apis"),
    include_str!("rows/hsa.apis"),
    include_str!("rows/hip.apis"),
];

/// Operators have no rows of their own: any `aclnnX` with this twin is one.
pub const OPERATOR_PREFIX: &str = "aclnn";
pub const OPERATOR_TWIN: &str = "GetWorkspaceSize";
pub const OPERATOR_DOMAIN: &str = "aclnn";
pub const USER_DOMAIN: &str = "user";
/// What a forwarder's target is called, after the forwarder's own name.
pub const IMPLEMENTATION_SUFFIX: &str = "Impl";

pub struct Catalog {
    pub apis: Vec<Arc<Api>>,
    by_name: FxHashMap<Arc<str>, usize>,
}

pub static CATALOG: LazyLock<Catalog> = LazyLock::new(|| {
    let parse = |row: String| match parse_row(&row, Arch::HOST) {
        Ok(api) => Arc::new(api),
        Err(error) => panic!("built-in row {row}: {error:#}"),
    };
    let apis: Vec<_> = FILES.iter().flat_map(|file| rows_in(file)).map(parse).collect();
    let by_name = apis.iter().enumerate().map(|(index, api)| (api.name.clone(), index)).collect();
    Catalog { apis, by_name }
});

impl Catalog {
    pub fn get(&self, name: &str) -> Option<&Arc<Api>> {
        self.by_name.get(name).map(|&index| &self.apis[index])
    }

    pub fn domains(&self) -> Vec<&str> {
        let mut domains: Vec<&str> = self.apis.iter().map(|api| &*api.domain).collect();
        domains.extend([OPERATOR_DOMAIN, USER_DOMAIN]);
        domains.sort_unstable();
        domains.dedup();
        domains
    }
}

/// Either phase of an operator.
pub fn operator(symbol: &str) -> Option<Arc<Api>> {
    let rest = match symbol.ends_with(OPERATOR_TWIN) {
        true => "(workspace_bytes: *u64, executor: *ptr) prepare hot",
        false => "(workspace: ptr, workspace_bytes: u64, executor: ptr, stream: ptr) operator",
    };
    let row = format!("{symbol}{rest} domain={OPERATOR_DOMAIN} result=acl");
    parse_row(&row, Arch::HOST).ok().map(Arc::new)
}

/// A file's rows, each with its variants spelled out and its defaults filled in.
fn rows_in(file: &str) -> Vec<String> {
    let (mut rows, mut defaults) = (Vec::new(), "");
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
    fn every_row_parses_on_both_architectures_and_is_unique() {
        assert_eq!(CATALOG.by_name.len(), CATALOG.apis.len());
        for api in &CATALOG.apis {
            for arch in [Arch::X86_64, Arch::Aarch64] {
                assert_eq!(parse_row(&api.row, arch).unwrap().name, api.name);
            }
        }
    }

    #[test]
    fn variants_and_defaults_are_spelled_out() {
        let rows = rows_in("defaults domain=d result=int\nf{,A}{,_v2}() call result=void");
        let names = ["f", "f_v2", "fA", "fA_v2"];
        assert_eq!(rows, names.map(|name| format!("{name}() call result=void domain=d")));
    }
}
