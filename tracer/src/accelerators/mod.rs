//! The vendors, one folder each, and the catalog that their rows make up.

pub mod amd;
pub mod ascend;
pub mod nvidia;

use std::collections::BTreeSet;
use std::sync::LazyLock;

use crate::catalog::{Api, Catalog, Kind, Vendor};

pub static VENDORS: &[&Vendor] = &[&ascend::VENDOR, &nvidia::VENDOR, &amd::VENDOR];

pub static CATALOG: LazyLock<Catalog> = LazyLock::new(|| Catalog::new(VENDORS));

/// The vendors of a process that has these APIs, in order.
pub fn of_apis<'a>(apis: impl Iterator<Item = &'a Api> + Clone) -> Vec<String> {
    // The helper is preloaded into every process of a job, the shells included.
    let apis = apis.filter(|api| api.kind != Kind::Report);
    let has_amd = apis.clone().any(amd::is_own);
    let vendor_of = |api: &Api| match &*api.domain {
        amd::BORROWED_DOMAIN if has_amd => Some(&amd::VENDOR),
        domain => VENDORS.iter().copied().find(|vendor| vendor.domains.contains(&domain)),
    };
    let names = BTreeSet::from_iter(apis.filter_map(vendor_of).map(|vendor| vendor.name));
    names.into_iter().map(str::to_owned).collect()
}

/// Whether an allocation's error means that memory ran out.
pub fn is_out_of_memory(error: &str) -> bool {
    let letters = error.replace('_', "").to_lowercase();
    ["memoryallocation", "outofmemory", "outofresources", "badalloc", "deviceoom"]
        .iter()
        .any(|ending| letters.ends_with(ending))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::arch::Arch;

    #[test]
    fn every_row_parses_on_both_architectures_and_is_unique() {
        let names = BTreeSet::from_iter(CATALOG.apis.iter().map(|api| &api.name));
        assert_eq!(names.len(), CATALOG.apis.len());
        for api in &CATALOG.apis {
            for arch in [Arch::X86_64, Arch::Aarch64] {
                assert_eq!(CATALOG.parse_row(&api.row, arch).unwrap().name, api.name);
            }
        }
    }
}
