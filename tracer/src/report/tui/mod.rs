//! The live view. `model` takes the stream in, `panes` turns it into tables, `view` keeps what the
//! user has chosen, and `draw` paints both.

mod chart;
pub mod draw;
mod draw_table;
pub mod keys;
mod model;
mod panes;
mod popups;
mod table;
#[cfg(test)]
pub mod testing;
mod view;

pub use model::TopModel;
pub use view::View;
