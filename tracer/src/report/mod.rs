//! Results as people and other programs read them. A view draws what the analysis found.

pub mod diff;
pub mod export;
pub mod html;
mod log_scale;
pub mod merged;
pub mod metrics;
pub mod names;
pub mod text;
pub mod tui;
mod width;
