// Start-up, devices and contexts.
#include <string.h>

#include "objects.h"

#define VERSION "8.5.0"

static char primary_contexts[STANDIN_DEVICES];
static _Thread_local aclrtContext current;

aclError aclInit(const char *config) { return ACL_SUCCESS; }
aclError aclFinalize(void) { return ACL_SUCCESS; }
const char *aclrtGetSocName(void) { return "Ascend910B3"; }
const char *aclGetRecentErrMsg(void) { return ""; }

// The real output is a struct that starts with this string.
aclError aclsysGetCANNVersion(int32_t package, char *version) {
    strcpy(version, VERSION);
    return ACL_SUCCESS;
}

aclError aclsysGetVersionStr(const char *package, char *version) {
    strcpy(version, VERSION);
    return ACL_SUCCESS;
}

aclError aclrtSetDevice(int32_t device) {
    if (check_device(device)) return ACL_ERROR_RT_INVALID_DEVICEID;
    current = &primary_contexts[device];
    object_put(CONTEXT, current, device);
    return ACL_SUCCESS;
}

aclError aclrtGetDevice(int32_t *device) {
    uint64_t value;
    if (!device) return ACL_ERROR_INVALID_PARAM;
    if (!object_get(CONTEXT, current, &value)) return ACL_ERROR_RT_CONTEXT_NULL;
    *device = value;
    return ACL_SUCCESS;
}

aclError aclrtGetDeviceCount(uint32_t *count) {
    if (!count) return ACL_ERROR_INVALID_PARAM;
    *count = STANDIN_DEVICES;
    return ACL_SUCCESS;
}

aclError aclrtResetDevice(int32_t device) { return check_device(device); }
aclError aclrtResetDeviceForce(int32_t device) { return check_device(device); }

aclError aclrtCreateContext(aclrtContext *context, int32_t device) {
    aclError error = check_device(device) ?: handle_create(CONTEXT, context, device);
    if (!error) current = *context;
    return error;
}

aclError aclrtDestroyContext(aclrtContext context) {
    bool primary = (uintptr_t)context - (uintptr_t)primary_contexts < STANDIN_DEVICES;
    return require(!primary) ?: handle_destroy(CONTEXT, context);
}

aclError aclrtSetCurrentContext(aclrtContext context) {
    if (handle_check(CONTEXT, context)) return ACL_ERROR_RT_CONTEXT_NULL;
    current = context;
    return ACL_SUCCESS;
}

aclError aclrtGetCurrentContext(aclrtContext *context) {
    if (!context) return ACL_ERROR_INVALID_PARAM;
    if (!current) return ACL_ERROR_RT_CONTEXT_NULL;
    *context = current;
    return ACL_SUCCESS;
}
