"""Decodes a timeline with Perfetto's schema, and prints its slices and counters as JSON.

As Perfetto does, it sorts events by time and lets an end close its track's latest begin. It fails
unless that is the begin which the end was written after, and on any field that the schema lacks.
"""

import json
import sys
from collections import defaultdict
from pathlib import Path

from perfetto.protos.perfetto.trace.perfetto_trace_pb2 import Trace, TracePacket, TrackEvent

trace = Trace.FromString(Path(sys.argv[1]).read_bytes())
size = trace.ByteSize()
trace.DiscardUnknownFields()
assert trace.ByteSize() == size, "some fields are not in the schema"
assert trace.packet[0].sequence_flags & TracePacket.SEQ_INCREMENTAL_STATE_CLEARED

tracks, names, events = {}, defaultdict(dict), []


def place(uuid):
    track = tracks[uuid]
    found = {"track": track.name or track.thread.thread_name, "tid": track.thread.tid or None}
    if track.parent_uuid or track.HasField("thread"):
        pid = track.thread.pid or tracks[track.parent_uuid].process.pid
        (process,) = (it.process for it in tracks.values() if it.process.pid == pid)
        found |= {"pid": pid, "process": process.process_name}
    return found


def arguments(annotations):
    def value(annotation):
        kind = annotation.WhichOneof("value")
        return getattr(annotation, kind) if kind else arguments(annotation.dict_entries)

    return {names["debug_annotation_names"][it.name_iid]: value(it) for it in annotations}


for packet in trace.packet:
    assert packet.trusted_packet_sequence_id == 1
    for table, entries in packet.interned_data.ListFields():
        names[table.name] |= {entry.iid: entry.name for entry in entries}
    if packet.HasField("track_descriptor"):
        tracks[packet.track_descriptor.uuid] = packet.track_descriptor
    if not packet.HasField("track_event"):
        continue
    event = packet.track_event
    if event.type != TrackEvent.TYPE_SLICE_END:
        item = place(event.track_uuid) | {"start_ns": packet.timestamp}
    if event.type in (TrackEvent.TYPE_SLICE_BEGIN, TrackEvent.TYPE_INSTANT):
        assert packet.sequence_flags & TracePacket.SEQ_NEEDS_INCREMENTAL_STATE
        item["name"] = names["event_names"][event.name_iid]
        item["category"] = ",".join(names["event_categories"][it] for it in event.category_iids)
        item |= {"flows": list(event.flow_ids), "args": arguments(event.debug_annotations)}
    events.append((packet.timestamp, event, item))

slices, counters, stacks = [], [], defaultdict(list)
for time, event, item in sorted(events, key=lambda it: it[0]):
    stack = stacks[event.track_uuid]
    if event.type == TrackEvent.TYPE_COUNTER:
        assert tracks[event.track_uuid].HasField("counter")
        counters.append(item | {"value": event.counter_value})
    elif event.type == TrackEvent.TYPE_SLICE_END:
        assert stack.pop() is item, f"{item} does not nest"
        item["end_ns"] = time
    else:
        item["parent"] = stack[-1]["name"] if stack else None
        slices.append(item)
        if event.type == TrackEvent.TYPE_SLICE_BEGIN:
            stack.append(item)
assert not any(stacks.values()), "a slice is not closed"
print(json.dumps({"slices": slices, "counters": counters}))
