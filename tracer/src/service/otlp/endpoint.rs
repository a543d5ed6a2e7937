//! The address of an OpenTelemetry collector.

use std::fmt;
use std::str::FromStr;

use reqwest::Url;

const METRICS_PATH: &str = "/v1/metrics";

/// The URL that metrics are posted to.
#[derive(Clone, Debug, PartialEq)]
pub struct Endpoint(pub(super) Url);

impl FromStr for Endpoint {
    type Err = String;

    /// Takes the collector's base URL, or the whole one.
    fn from_str(text: &str) -> Result<Self, String> {
        let refusal = |detail: &str| format!("give a URL such as http://localhost:4318{detail}");
        let bad_address = || refusal(", with a host, and a port from 1 to 65535");
        let mut url = Url::parse(text).map_err(|_| bad_address())?;
        match url.scheme() {
            "http" => {}
            "https" => return Err(refusal("; for TLS, go through a local collector")),
            _ => return Err(refusal("")),
        }
        if url.port() == Some(0) {
            return Err(bad_address());
        }
        // They would cross the network in the clear, and be logged with each failure.
        if !url.username().is_empty() || url.password().is_some() {
            return Err(refusal(", with no user or password"));
        }
        let base = url.path().trim_end_matches('/').trim_end_matches(METRICS_PATH);
        url.set_path(&format!("{base}{METRICS_PATH}"));
        Ok(Self(url))
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(formatter)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_path_of_metrics_is_added_once() {
        for (given, expected) in [
            ("http://localhost:4318", "http://localhost:4318/v1/metrics"),
            ("http://collector/otlp/", "http://collector/otlp/v1/metrics"),
            ("http://[::1]:4318/v1/metrics/", "http://[::1]:4318/v1/metrics"),
            ("http://collector?tenant=a", "http://collector/v1/metrics?tenant=a"),
        ] {
            assert_eq!(given.parse::<Endpoint>().unwrap().to_string(), expected);
        }
    }

    #[test]
    fn a_refusal_names_the_remedy() {
        for (given, remedy) in [
            ("localhost:4318", "such as http://"),
            ("http://", "with a host"),
            ("http://localhost:0", "a port from 1 to 65535"),
            ("http://localhost:65536", "a port from 1 to 65535"),
            ("https://localhost", "a local collector"),
            ("http://me:secret@localhost", "no user or password"),
        ] {
            let refusal = given.parse::<Endpoint>().unwrap_err();
            assert!(refusal.contains(remedy), "{given}: {refusal}");
        }
    }
}
