// Streams, events and graphs. One stream at a time can capture.
#include <stdlib.h>

#include "books.h"

static CUstream capturing;

bool is_capturing(CUstream stream) { return stream && stream == capturing; }

static CUresult create(void **handle) {
    *handle = malloc(1);
    return CUDA_SUCCESS;
}

static CUresult destroy(void *handle) {
    free(handle);
    return CUDA_SUCCESS;
}

CUresult cuStreamCreate(CUstream *stream, unsigned flags) { return create(stream); }
CUresult cuStreamDestroy_v2(CUstream stream) { return destroy(stream); }
CUresult cuStreamQuery(CUstream stream) { return CUDA_ERROR_NOT_READY; }
CUresult cuStreamSynchronize(CUstream stream) { return observed(); }
CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned flags) { return CUDA_SUCCESS; }
CUresult cuEventCreate(CUevent *event, unsigned flags) { return create(event); }
CUresult cuEventRecord(CUevent event, CUstream stream) { return CUDA_SUCCESS; }
CUresult cuEventDestroy_v2(CUevent event) { return destroy(event); }

CUresult cuStreamBeginCapture_v2(CUstream stream, int mode) {
    capturing = stream;
    return CUDA_SUCCESS;
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph *graph) {
    capturing = NULL;
    return create(graph);
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec *ready, CUgraph graph, unsigned long long flags) {
    return create(ready);
}

CUresult cuGraphLaunch(CUgraphExec ready, CUstream stream) { return observed(); }
CUresult cuGraphDestroy(CUgraph graph) { return destroy(graph); }
