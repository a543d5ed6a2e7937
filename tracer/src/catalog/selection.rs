//! Which APIs the user wants.

use std::path::Path;
use std::str::FromStr;
use std::sync::Arc;

use anyhow::{Result, bail};
use wildmatch::WildMatch;

use super::{Api, Catalog, USER_DOMAIN, parse};
use crate::base::arch::Arch;

#[derive(Clone, PartialEq)]
enum Subject {
    Domain(String),
    Pattern(WildMatch),
}

/// Rules in order; the last one that matches an API decides.
#[derive(Clone)]
pub struct Selection {
    catalog: &'static Catalog,
    rules: Vec<(Subject, bool)>,
    /// If not empty, everything outside these domains is off.
    only_domains: Vec<String>,
    /// These are on whatever their domain.
    added: Vec<WildMatch>,
    pub user_probes: Vec<UserProbe>,
}

impl Selection {
    /// Wants no API.
    pub fn none(catalog: &'static Catalog) -> Self {
        Self { catalog, rules: vec![], only_domains: vec![], added: vec![], user_probes: vec![] }
    }

    /// As `--api`, `--also`, `--skip`, `--domain` and `--probe` select.
    pub fn new(
        catalog: &'static Catalog,
        apis: &[String],
        additions: &[String],
        skips: &[String],
        domains: &[String],
        user_probes: &[UserProbe],
    ) -> Result<Self> {
        let mut selection = Self { user_probes: user_probes.to_vec(), ..Self::none(catalog) };
        for domain in domains {
            check_domain(catalog, domain)?;
            selection.only_domains.push(domain.clone());
        }
        for domain in catalog.domains() {
            selection.set_domain(domain, apis.is_empty() || domain == USER_DOMAIN)?;
        }
        for (patterns, enabled) in [(apis, true), (additions, true), (skips, false)] {
            for pattern in patterns {
                selection.set_pattern(pattern, enabled)?;
            }
        }
        selection.added = additions.iter().map(|pattern| WildMatch::new(pattern)).collect();
        let may_name_operator =
            apis.iter().chain(additions).any(|pattern| may_match_operator(catalog, pattern))
                || catalog
                    .operators()
                    .any(|family| domains.iter().any(|domain| domain == family.domain));
        if !catalog.apis.iter().any(|api| selection.wants(api))
            && !may_name_operator
            && user_probes.is_empty()
        {
            bail!("these options together leave nothing to trace; try them with `npu-trace list`");
        }
        Ok(selection)
    }

    pub fn set_domain(&mut self, domain: &str, enabled: bool) -> Result<()> {
        check_domain(self.catalog, domain)?;
        self.set(Subject::Domain(domain.to_owned()), enabled);
        Ok(())
    }

    pub fn set_pattern(&mut self, pattern: &str, enabled: bool) -> Result<()> {
        let glob = WildMatch::new(pattern);
        let user_apis = self.user_probes.iter().map(|probe| &probe.api);
        let names = self.catalog.apis.iter().chain(user_apis).map(|api| &*api.name);
        if !may_match_operator(self.catalog, pattern)
            && !names.clone().any(|name| glob.matches(name))
        {
            let hint = nearest(pattern, names).map(|name| format!("did you mean {name}? "));
            let hint = hint.unwrap_or_default();
            bail!("no API matches `{pattern}`; {hint}`npu-trace list` shows them all");
        }
        self.set(Subject::Pattern(glob), enabled);
        Ok(())
    }

    fn set(&mut self, subject: Subject, enabled: bool) {
        self.rules.retain(|(earlier, _)| *earlier != subject);
        self.rules.push((subject, enabled));
    }

    pub fn wants(&self, api: &Api) -> bool {
        self.decide(api, false)
    }

    /// The same, counting the `hot` APIs of a wanted domain too.
    pub fn lists(&self, api: &Api) -> bool {
        self.decide(api, true)
    }

    /// Whether a pattern asks for it, and not only its domain. It is then traced in full.
    pub fn names(&self, api: &Api) -> bool {
        let matches = |subject: &Subject| matches!(subject, Subject::Pattern(glob) if glob.matches(&api.name));
        self.rules.iter().any(|(subject, enabled)| *enabled && matches(subject))
    }

    fn decide(&self, api: &Api, with_hot: bool) -> bool {
        let in_scope = self.only_domains.is_empty()
            || &*api.domain == USER_DOMAIN
            || self.only_domains.iter().any(|domain| **domain == *api.domain)
            || self.added.iter().any(|glob| glob.matches(&api.name));
        let verdict = self.rules.iter().rev().find_map(|(subject, enabled)| match subject {
            Subject::Pattern(glob) => glob.matches(&api.name).then_some(*enabled),
            Subject::Domain(domain) => {
                (**domain == *api.domain && (with_hot || !api.hot || !enabled)).then_some(*enabled)
            }
        });
        in_scope && verdict == Some(true)
    }
}

/// Operators are only known once a library is seen, so a pattern for them cannot be checked.
fn may_match_operator(catalog: &Catalog, pattern: &str) -> bool {
    let literal = pattern.split(['*', '?']).next().unwrap_or_default();
    catalog.operators().any(|family| {
        literal.starts_with(family.prefix)
            || (literal != pattern && family.prefix.starts_with(literal))
    })
}

fn check_domain(catalog: &Catalog, domain: &str) -> Result<()> {
    let domains = catalog.domains();
    if !domains.contains(&domain) {
        bail!("there is no domain `{domain}`; choose from {}", domains.join(", "));
    }
    Ok(())
}

fn nearest<'a>(wanted: &str, names: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    let wanted = wanted.to_lowercase();
    let distances = names.map(|name| (strsim::levenshtein(&wanted, &name.to_lowercase()), name));
    distances.min().filter(|(distance, _)| *distance <= 3).map(|(_, name)| name)
}

/// A function outside the catalog, given as `LIB:SYMBOL`.
#[derive(Clone, Debug)]
pub struct UserProbe {
    pub library: String,
    pub api: Arc<Api>,
}

impl UserProbe {
    pub fn is_for(&self, path: &Path) -> bool {
        if self.library.contains('/') {
            let wanted = Path::new(&self.library);
            return path == wanted || wanted.canonicalize().is_ok_and(|real| real == path);
        }
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let rest = name.strip_prefix(&self.library);
        rest.is_some_and(|rest| rest.is_empty() || rest.starts_with(['.', '-']))
    }
}

impl FromStr for UserProbe {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let is_symbol = |symbol: &str| {
            !symbol.is_empty() && symbol.chars().all(|c| c.is_alphanumeric() || "_.$".contains(c))
        };
        match text.rsplit_once(':') {
            Some((library, symbol)) if !library.is_empty() && is_symbol(symbol) => {
                let arguments = "arg0: u64, arg1: u64, arg2: u64, arg3: u64, arg4: u64, arg5: u64";
                let row = format!("{symbol}({arguments}) call domain={USER_DOMAIN} result=value");
                Ok(Self {
                    library: library.to_owned(),
                    api: parse::row(&row, Arch::HOST, &[])?.into(),
                })
            }
            _ => bail!("write it as LIB:SYMBOL, such as libfoo.so:foo_run, with C++ names mangled"),
        }
    }
}
