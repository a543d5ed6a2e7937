//! Tests that span folders. They feed made-up streams, and need no root.

mod agreement;
mod analyzers;
mod recordings;
mod stream;
