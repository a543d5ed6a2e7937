//! Reads the counter definitions that come with ROCm, in each shape that they have had.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::{Result, ensure};
use yaml_rust2::{Yaml, YamlLoader};

use super::{Definition, Definitions};

/// Newest first.
const FILES: [&str; 5] = [
    "share/rocprofiler-sdk/config.yaml",
    "share/rocprofiler-sdk/counter_defs.yaml",
    "share/rocprofiler-sdk/basic_counters.xml",
    "libexec/rocprofiler/counters/basic_counters.xml",
    "lib/rocprofiler/gfx_metrics.xml",
];

pub fn find_file() -> Option<PathBuf> {
    let root = PathBuf::from(env::var_os("ROCM_PATH").unwrap_or("/opt/rocm".into()));
    let chosen = env::var_os("ROCPROFILER_METRICS_PATH").map(PathBuf::from);
    let in_chosen =
        FILES.iter().filter_map(|file| Some(chosen.as_ref()?.join(file.rsplit('/').next()?)));
    in_chosen.chain(FILES.map(|file| root.join(file))).find(|path| path.is_file())
}

pub fn read(path: &Path, all: &mut Definitions) -> Result<()> {
    let text = fs::read_to_string(path)?;
    let mut count = 0;
    let mut define = |name: &str, description: &str, chip: &str, definition: Option<Definition>| {
        count += usize::from(definition.is_some());
        all.define(name, description, chip, definition);
    };
    if path.extension().is_some_and(|extension| extension == "xml") {
        xml(&text, &mut define);
    } else {
        YamlLoader::load_from_str(&text)?.iter().for_each(|document| yaml(document, &mut define));
    }
    ensure!(count > 0, "it defines no counter in a known form");
    Ok(())
}

/// Takes a name, a description, a chip and what the name means there.
type Define<'a> = &'a mut dyn FnMut(&str, &str, &str, Option<Definition>);

fn yaml(document: &Yaml, define: Define) {
    fn text(node: &Yaml) -> &str {
        node.as_str().unwrap_or_default()
    }
    fn list(node: &Yaml) -> impl Iterator<Item = &Yaml> {
        node.as_vec().into_iter().flatten()
    }
    let definition = |node: &Yaml| match node["expression"].as_str() {
        Some(expression) => Some(Definition::Expression(expression.to_owned())),
        None => Definition::event(text(&node["block"]), node["event"].as_i64()?.try_into().ok()?),
    };
    for counter in list(&document["rocprofiler-sdk"]["counters"]) {
        let name = text(&counter["name"]);
        let description = text(&counter["description"]);
        for node in list(&counter["definitions"]) {
            list(&node["architectures"])
                .for_each(|chip| define(name, description, text(chip), definition(node)));
        }
    }
    // The shape of 2024.
    for (name, counter) in document.as_hash().into_iter().flatten() {
        let name = text(name);
        let description = text(&counter["description"]);
        for (chips, node) in counter["architectures"].as_hash().into_iter().flatten() {
            text(chips)
                .split('/')
                .for_each(|chip| define(name, description, chip, definition(node)));
        }
    }
}

/// Some values have no quotes, so no XML parser takes these files.
fn attribute<'a>(tag: &'a str, name: &str) -> Option<&'a str> {
    let (_, value) = tag.split_once(&format!(" {name}="))?;
    match value.strip_prefix('"') {
        Some(quoted) => quoted.split('"').next(),
        None => value.split([' ', '>', '/']).next(),
    }
}

fn xml(text: &str, define: Define) {
    // A line for each tag that matters. Descriptions have a bare < too.
    let text = text.split_whitespace().collect::<Vec<_>>().join(" ");
    let text = text.replace("<metric", "\nmetric").replace("<gfx", "\ngfx");
    let (mut metrics, mut chip) = (BTreeMap::<&str, Vec<&str>>::new(), "");
    for tag in text.lines() {
        match tag.split([' ', '>']).next().unwrap_or_default() {
            "metric" => metrics.entry(chip).or_default().push(tag),
            section if section.starts_with("gfx") => {
                let inherited = attribute(tag, "base").and_then(|base| metrics.get(base)).cloned();
                metrics.insert(section, inherited.unwrap_or_default());
                chip = section;
            }
            _ => {}
        }
    }
    for (chip, tags) in metrics {
        for tag in tags {
            let [name, description, block, id] = ["name", "descr", "block", "event"]
                .map(|key| attribute(tag, key).unwrap_or_default());
            define(
                name,
                description,
                chip,
                id.parse().ok().and_then(|id| Definition::event(block, id)),
            );
        }
    }
}
