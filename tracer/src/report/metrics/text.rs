//! Prometheus's text format.

use std::fmt::Write;

use super::{BOUNDS, Label, Registry, Type, bound_seconds};

pub fn render(registry: &Registry) -> String {
    let bounds = (0..BOUNDS).map(|index| bound_seconds(index).to_string());
    let bounds = Vec::from_iter(bounds.chain(["+Inf".to_owned()]));
    let mut text = String::new();
    for (family, members) in registry.families() {
        let (name, help) = (family.name(), family.help());
        let kind = match family.kind() {
            Type::Counter => "counter",
            Type::Histogram => "histogram",
            _ => "gauge",
        };
        let _ = writeln!(text, "# HELP {name} {help}\n# TYPE {name} {kind}");
        for (labels, series) in members {
            let labels = Vec::from_iter(labels.into_iter().map(pair)).join(",");
            let value = series.value;
            if family.kind() != Type::Histogram {
                let labels = if labels.is_empty() { labels } else { format!("{{{labels}}}") };
                let _ = writeln!(text, "{name}{labels} {value}");
                continue;
            }
            let mut count = 0;
            for (bound, calls) in bounds.iter().zip(&series.buckets) {
                count += calls;
                let _ = writeln!(text, "{name}_bucket{{{labels},le=\"{bound}\"}} {count}");
            }
            let _ =
                writeln!(text, "{name}_sum{{{labels}}} {value}\n{name}_count{{{labels}}} {count}");
        }
    }
    text
}

/// Values have no control characters left.
fn pair((name, value): &Label) -> String {
    format!("{name}=\"{}\"", value.replace('\\', "\\\\").replace('"', "\\\""))
}
