-- docs/exports.md describes these tables.
PRAGMA user_version = 1;

CREATE TABLE recordings (
    id INTEGER PRIMARY KEY, host TEXT, start_utc TEXT, start_ns INTEGER, duration_ns INTEGER,
    shift_ns INTEGER, from_ns INTEGER, to_ns INTEGER, slower_than_ns INTEGER, complete INTEGER,
    lost_events INTEGER
);
CREATE TABLE processes (
    id INTEGER PRIMARY KEY, recording INTEGER REFERENCES recordings, host TEXT, pid INTEGER,
    rank INTEGER, command TEXT
);
CREATE TABLE notes (text TEXT);
CREATE TABLE api_totals (
    process INTEGER REFERENCES processes, name TEXT, domain TEXT, calls INTEGER,
    estimated_calls INTEGER, errors INTEGER, total_ns INTEGER, min_ns INTEGER, p50_ns INTEGER,
    p90_ns INTEGER, p99_ns INTEGER, max_ns INTEGER
);
CREATE TABLE stacks (id INTEGER PRIMARY KEY, caller TEXT, python_stack TEXT, stack TEXT);
CREATE TABLE calls (
    correlation_id INTEGER PRIMARY KEY, process INTEGER REFERENCES processes, tid INTEGER,
    name TEXT, domain TEXT, parent_id INTEGER, prepared_by INTEGER, start_ns INTEGER,
    end_ns INTEGER, result, error TEXT, device INTEGER, stream TEXT, captured INTEGER, args TEXT,
    stack_id INTEGER REFERENCES stacks
);

-- From here on, a column takes the record's field of its name, and `details` all the others.
CREATE TABLE memory (
    process INTEGER REFERENCES processes, tid INTEGER, correlation_id INTEGER, operation TEXT,
    kind TEXT, address TEXT, bytes INTEGER, device INTEGER, stream TEXT, time_ns INTEGER,
    details TEXT
);
CREATE TABLE kernels (
    process INTEGER REFERENCES processes, tid INTEGER, correlation_id INTEGER, name TEXT,
    grid TEXT, block TEXT, device INTEGER, stream TEXT, start_ns INTEGER, end_ns INTEGER,
    device_start_ns INTEGER, device_end_ns INTEGER, details TEXT
);
CREATE TABLE copies (
    process INTEGER REFERENCES processes, tid INTEGER, correlation_id INTEGER, direction TEXT,
    bytes INTEGER, device INTEGER, stream TEXT, start_ns INTEGER, end_ns INTEGER,
    device_start_ns INTEGER, device_end_ns INTEGER, details TEXT
);
CREATE TABLE memsets (
    process INTEGER REFERENCES processes, tid INTEGER, correlation_id INTEGER, bytes INTEGER,
    device INTEGER, stream TEXT, start_ns INTEGER, end_ns INTEGER, device_start_ns INTEGER,
    device_end_ns INTEGER, details TEXT
);
CREATE TABLE collectives (
    process INTEGER REFERENCES processes, tid INTEGER, correlation_id INTEGER, name TEXT,
    communicator TEXT, communicator_id TEXT, rank INTEGER, sequence INTEGER, sequence_from TEXT,
    peer INTEGER, bytes INTEGER, device INTEGER, stream TEXT, start_ns INTEGER, end_ns INTEGER,
    device_start_ns INTEGER, device_end_ns INTEGER, details TEXT
);
CREATE TABLE markers (
    process INTEGER REFERENCES processes, tid INTEGER, correlation_id INTEGER, text TEXT,
    start_ns INTEGER, end_ns INTEGER, details TEXT
);
CREATE TABLE profiler_records (
    process INTEGER REFERENCES processes, tid INTEGER, correlation_id INTEGER, profiler TEXT,
    kind TEXT, start_ns INTEGER, end_ns INTEGER, fields TEXT, details TEXT
);
