//! Results as people and other programs read them. A view draws what the analysis found.

pub mod export;
pub mod html;
pub mod log_scale;
pub mod merged;
pub mod metrics;
pub mod text;
pub mod tui;
