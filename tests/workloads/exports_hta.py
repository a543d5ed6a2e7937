"""Prints what Holistic Trace Analysis finds in a folder of traces."""

import json
import sys

from hta.trace_analysis import TraceAnalysis

analysis = TraceAnalysis(trace_dir=sys.argv[1])
_, kernels = analysis.get_gpu_kernel_breakdown(visualize=False, duration_ratio=1, num_kernels=100)
launches = analysis.get_cuda_kernel_launch_stats(ranks=list(analysis.t.traces), visualize=False)
found = {
    "kernels": json.loads(kernels.to_json(orient="records")),
    "launches": [{"rank": rank, "joined": len(table)} for rank, table in launches.items()],
}
print(json.dumps(found))
