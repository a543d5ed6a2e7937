//! Tests that span folders. They feed made-up streams, and need no root.

mod recordings;
