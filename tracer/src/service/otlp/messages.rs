//! A snapshot as the body of an OTLP request.

use std::io::{self, Write};
use std::time::{SystemTime, UNIX_EPOCH};

use flate2::Compression;
use flate2::write::GzEncoder;
use opentelemetry_proto::tonic::collector::metrics::v1::ExportMetricsServiceRequest;
use opentelemetry_proto::tonic::common::v1::{AnyValue, InstrumentationScope, KeyValue, any_value};
use opentelemetry_proto::tonic::metrics::v1::{
    AggregationTemporality, Gauge, Histogram, HistogramDataPoint, Metric, NumberDataPoint,
    ResourceMetrics, ScopeMetrics, Sum, metric, number_data_point,
};
use opentelemetry_proto::tonic::resource::v1::Resource;
use prost::Message;

use crate::report::metrics::{Family, Series, Snapshot, Type, bounds_in_seconds};

const NAME: &str = "npu-trace";
const GZIP_LEVEL: u32 = 2;

/// Protobuf, compressed with gzip.
pub fn body(host: &str, snapshot: &Snapshot, now: SystemTime) -> io::Result<Vec<u8>> {
    let mut gzip = GzEncoder::new(Vec::new(), Compression::new(GZIP_LEVEL));
    gzip.write_all(&request(host, snapshot, now).encode_to_vec())?;
    gzip.finish()
}

fn request(host: &str, snapshot: &Snapshot, now: SystemTime) -> ExportMetricsServiceRequest {
    let attributes = vec![
        attribute("service.name", NAME),
        attribute("service.instance.id", host),
        attribute("host.name", host),
    ];
    let scope = InstrumentationScope {
        name: NAME.to_owned(),
        version: env!("CARGO_PKG_VERSION").to_owned(),
        ..Default::default()
    };
    let metrics = snapshot.families().map(|(family, members)| metric(family, members, now));
    let scope_metrics =
        ScopeMetrics { scope: Some(scope), metrics: metrics.collect(), ..Default::default() };
    let resource_metrics = ResourceMetrics {
        resource: Some(Resource { attributes, ..Default::default() }),
        scope_metrics: vec![scope_metrics],
        ..Default::default()
    };
    ExportMetricsServiceRequest { resource_metrics: vec![resource_metrics] }
}

fn metric(family: Family, members: &[Series], now: SystemTime) -> Metric {
    let aggregation_temporality = AggregationTemporality::Cumulative.into();
    let numbers = || members.iter().map(|series| number_point(series, now)).collect();
    let data = match family.kind() {
        Type::Gauge(_) => metric::Data::Gauge(Gauge { data_points: numbers() }),
        Type::Counter => metric::Data::Sum(Sum {
            data_points: numbers(),
            aggregation_temporality,
            is_monotonic: true,
        }),
        Type::Histogram => metric::Data::Histogram(Histogram {
            data_points: members.iter().map(|series| histogram_point(series, now)).collect(),
            aggregation_temporality,
        }),
    };
    Metric {
        name: family.name().to_owned(),
        description: family.help().to_owned(),
        data: Some(data),
        ..Default::default()
    }
}

fn number_point(series: &Series, now: SystemTime) -> NumberDataPoint {
    NumberDataPoint {
        attributes: attributes(series),
        start_time_unix_nano: unix_ns(series.since),
        time_unix_nano: unix_ns(now),
        value: Some(number_data_point::Value::AsDouble(series.value)),
        ..Default::default()
    }
}

fn histogram_point(series: &Series, now: SystemTime) -> HistogramDataPoint {
    let buckets = series.buckets.clone().unwrap_or_default();
    HistogramDataPoint {
        attributes: attributes(series),
        start_time_unix_nano: unix_ns(series.since),
        time_unix_nano: unix_ns(now),
        count: buckets.total(),
        sum: Some(series.value),
        bucket_counts: buckets.counts().to_vec(),
        explicit_bounds: bounds_in_seconds().collect(),
        ..Default::default()
    }
}

fn attributes(series: &Series) -> Vec<KeyValue> {
    series.labels().map(|label| attribute(label.name, &label.value)).collect()
}

fn attribute(name: &str, value: &str) -> KeyValue {
    let value = AnyValue { value: Some(any_value::Value::StringValue(value.to_owned())) };
    KeyValue { key: name.to_owned(), value: Some(value), ..Default::default() }
}

fn unix_ns(time: SystemTime) -> u64 {
    time.duration_since(UNIX_EPOCH).unwrap_or_default().as_nanos() as u64
}
