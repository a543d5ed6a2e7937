//! The live view. `watch` takes the stream in, `panes` turns it into tables, `view` keeps what the
//! user has chosen, and `draw` paints both.

mod chart;
mod draw;
mod keys;
mod panes;
mod table;
mod terminal;
mod view;
mod watch;

pub use terminal::{Terminal, hold_message};
pub use view::View;
pub use watch::Watch;
