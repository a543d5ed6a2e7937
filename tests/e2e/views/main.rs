//! `top` in tmux, and `report --html` in Chromium.

mod host;
mod support;
mod without_tools;
