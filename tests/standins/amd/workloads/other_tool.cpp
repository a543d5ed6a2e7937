// Somebody else's profiler: it turns every queue into an intercept queue, and changes no packet.
#include <hsa/hsa_api_trace.h>

static AmdExtTable extensions;

static void forward(const void *packets, uint64_t count, uint64_t index, void *data,
                    hsa_amd_queue_intercept_packet_writer write) {
    write(packets, count);
}

static hsa_status_t create_queue(hsa_agent_t agent, uint32_t size, hsa_queue_type32_t type,
                                 void (*on_error)(hsa_status_t, hsa_queue_t *, void *), void *data,
                                 uint32_t scratch, uint32_t lds, hsa_queue_t **queue) {
    hsa_status_t status = extensions.hsa_amd_queue_intercept_create_fn(agent, size, type, on_error,
                                                                       data, scratch, lds, queue);
    return status ? status
                  : extensions.hsa_amd_queue_intercept_register_fn(*queue, forward, nullptr);
}

extern "C" bool OnLoad(HsaApiTable *table, uint64_t, uint64_t, const char *const *) {
    extensions = *table->amd_ext_;
    table->core_->hsa_queue_create_fn = create_queue;
    return true;
}
