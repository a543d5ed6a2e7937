//! A snapshot in Prometheus's text format, version 0.0.4, which every scraper reads.

use std::fmt;
use std::sync::Arc;

use prometheus_client::collector::Collector;
pub use prometheus_client::encoding::prometheus_text::CONTENT_TYPE;
use prometheus_client::encoding::{
    DescriptorEncoder, MetricEncoder, NoLabelSet, prometheus_text, text as open_metrics,
};
use prometheus_client::metrics::MetricType;
use prometheus_client::registry::Registry;

use super::{Series, Snapshot, Type, bounds_in_seconds};

pub fn render(snapshot: &Arc<Snapshot>) -> Result<String, fmt::Error> {
    let part = |of_histograms| {
        let mut registry = Registry::default();
        registry.register_collector(Box::new(Part { snapshot: snapshot.clone(), of_histograms }));
        registry
    };
    let mut text = String::new();
    // To Prometheus 2 a bound is text, so `le="1.024e-06"`, as the 0.0.4 encoder writes it, would
    // be another series than the released `le="0.000001024"`. The OpenMetrics encoder writes the
    // latter, and a histogram is otherwise the same in both formats. A counter is not.
    open_metrics::encode_registry(&mut text, &part(true))?;
    prometheus_text::encode(&mut text, &part(false))?;
    Ok(text)
}

/// The histograms of a snapshot, or all its other families.
#[derive(Debug)]
struct Part {
    snapshot: Arc<Snapshot>,
    of_histograms: bool,
}

impl Collector for Part {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        for (family, members) in self.snapshot.families() {
            if (family.kind() == Type::Histogram) != self.of_histograms {
                continue;
            }
            let (name, metric_type) = match family.kind() {
                // The encoder adds the suffix.
                Type::Counter => (family.name().trim_end_matches("_total"), MetricType::Counter),
                Type::Histogram => (family.name(), MetricType::Histogram),
                Type::Gauge(_) => (family.name(), MetricType::Gauge),
            };
            let mut encoder = encoder.encode_descriptor(name, family.help(), None, metric_type)?;
            for series in members {
                let labels =
                    Vec::from_iter(series.labels().map(|label| (label.name, &*label.value)));
                encode_series(encoder.encode_family(&labels)?, family.kind(), series)?;
            }
        }
        Ok(())
    }
}

/// Whole numbers go as integers, since scripts that read the text compare them as such.
fn encode_series(mut encoder: MetricEncoder, kind: Type, series: &Series) -> fmt::Result {
    let whole = series.value as u64;
    match kind {
        Type::Counter => encoder.encode_counter::<NoLabelSet, u64, f64>(&whole, None),
        Type::Gauge(_) if whole as f64 == series.value => encoder.encode_gauge(&whole),
        Type::Gauge(_) => encoder.encode_gauge(&series.value),
        Type::Histogram => {
            let buckets = series.buckets.clone().unwrap_or_default();
            let bounds = bounds_in_seconds().chain([f64::INFINITY]);
            let counts = Vec::from_iter(bounds.zip(buckets.counts().iter().copied()));
            encoder.encode_histogram::<NoLabelSet>(series.value, buckets.total(), &counts, None)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::super::{Family, Registry, label};
    use super::*;
    use crate::model::latency::Latency;

    fn text_of(fill: impl FnOnce(&mut Registry)) -> String {
        let mut registry = Registry::default();
        fill(&mut registry);
        render(&Arc::new(registry.snapshot())).unwrap()
    }

    #[test]
    fn counters_and_gauges_are_in_the_old_text_format_and_a_jobs_text_stays_text() {
        let text = text_of(|registry| {
            registry.add_to_host(Family::Calls, vec![label("api", "a\"} 1\nup{b=\"\\")], 40.0);
            registry.add_to_host(Family::Budget, vec![], 0.01);
            registry.add_to_host(Family::UsedSeries, vec![], 7.0);
        });
        let expected = r#"# HELP npu_trace_api_calls_total Calls, scaled to estimate all of them.
# TYPE npu_trace_api_calls_total counter
npu_trace_api_calls_total{api="a\"} 1\\nup{b=\"\\"} 40
# HELP npu_trace_budget_ratio The limit on the overhead ratio.
# TYPE npu_trace_budget_ratio gauge
npu_trace_budget_ratio 0.01
# HELP npu_trace_used_series Series that count against the cap.
# TYPE npu_trace_used_series gauge
npu_trace_used_series 7
"#;
        assert_eq!(text, expected);
    }

    #[test]
    fn bounds_are_spelt_as_released_and_counts_are_cumulative() {
        let mut calls = Latency::default();
        calls.record(1000, 2);
        calls.record(3000, 1);
        calls.record(u64::MAX, 4);
        let text = text_of(|registry| {
            registry.observe(&Arc::default(), vec![label("api", "f\"")], &calls, 1.5);
        });
        for line in [
            r#"_bucket{le="0.000001024",api="f\""} 2"#,
            r#"_bucket{le="0.000002048",api="f\""} 2"#,
            r#"_bucket{le="0.000004096",api="f\""} 3"#,
            r#"_bucket{le="274.877906944",api="f\""} 3"#,
            r#"_bucket{le="+Inf",api="f\""} 7"#,
            r#"_sum{api="f\""} 1.5"#,
            r#"_count{api="f\""} 7"#,
        ] {
            assert!(text.contains(&format!("\nnpu_trace_api_duration_seconds{line}\n")), "{text}");
        }
        for power in 10..=38 {
            let nanoseconds = format!("{:010}", 1u64 << power);
            let (whole, fraction) = nanoseconds.split_at(nanoseconds.len() - 9);
            assert!(text.contains(&format!("le=\"{whole}.{fraction}\"")), "{text}");
        }
    }
}
