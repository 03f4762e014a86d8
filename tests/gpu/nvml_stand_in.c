/* Stands in for libnvidia-ml.so.1: a whole GPU, and one that is split into two MIG instances.
 * Tests steer it through the environment:
 *   NVML_FAIL="PowerUsage=3 UUID=15"   these calls return these errors
 *   NVML_LOST=1                        every call on the first GPU returns GPU_IS_LOST
 *   NVML_TICK=2                        the counters have advanced this many times
 *   NVML_XID=79                        the first GPU raises this once
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef unsigned long long u64;
enum { OK, NOT_SUPPORTED = 3, NO_PERMISSION, NOT_FOUND = 6, TIMEOUT = 10, LOST = 15 };
static const u64 GIB = 1ULL << 30;

typedef struct { const char *uuid, *name; unsigned instance; u64 used_gib; } Device;
static Device devices[] = {
    {"GPU-aaaa", "NVIDIA L4", 0, 4},
    {"GPU-bbbb", "NVIDIA A100", 0, 0},
    {"MIG-1111", "NVIDIA A100 MIG 3g.20gb", 2, 1},
    {"MIG-2222", "NVIDIA A100 MIG 1g.5gb", 9, 2},
};
static Device *const whole = &devices[0], *const split = &devices[1];

static u64 setting(const char *name) { return getenv(name) ? atoll(getenv(name)) : 0; }

static int failure(const char *function, Device *device) {
    char *list = strdup(getenv("NVML_FAIL") ? getenv("NVML_FAIL") : ""), *rest = list, *entry, name[64];
    int code = device == whole && setting("NVML_LOST") ? LOST : OK, wanted;
    while ((entry = strsep(&rest, " ")))
        if (sscanf(entry, "%63[^=]=%d", name, &wanted) == 2 && strstr(function, name)) code = wanted;
    free(list);
    return code;
}
#define CHECK(device) do { int code = failure(__func__, device); if (code) return code; } while (0)
#define ANSWER(value) { CHECK(d); *out = (value); return OK; }

int nvmlInitWithFlags(unsigned flags) { CHECK(NULL); return OK; }
const char *nvmlErrorString(int code) { return "Stand-in error"; }
int nvmlDeviceGetCount_v2(unsigned *out) { CHECK(NULL); *out = 2; return OK; }
int nvmlDeviceGetHandleByIndex_v2(unsigned index, Device **out) { Device *d = &devices[index]; ANSWER(d) }
int nvmlDeviceGetUUID(Device *d, char *out, unsigned size) { CHECK(d); strncpy(out, d->uuid, size); return OK; }
int nvmlDeviceGetName(Device *d, char *out, unsigned size) { CHECK(d); strncpy(out, d->name, size); return OK; }

int nvmlDeviceGetPowerUsage(Device *d, unsigned *out) ANSWER(70500)
int nvmlDeviceGetEnforcedPowerLimit(Device *d, unsigned *out) ANSWER(72000)
int nvmlDeviceGetTotalEnergyConsumption(Device *d, u64 *out) ANSWER(9000000 + 700000 * setting("NVML_TICK"))
int nvmlDeviceGetTemperature(Device *d, unsigned sensor, unsigned *out) ANSWER(64)
/* As in drivers before 535, nvmlDeviceGetCurrentClocksEventReasons is missing. */
int nvmlDeviceGetCurrentClocksThrottleReasons(Device *d, u64 *out) ANSWER(0x20)
int nvmlDeviceGetTotalEccErrors(Device *d, unsigned uncorrected, unsigned aggregate, u64 *out)
    ANSWER(40 + (uncorrected ? 1 : 5) * setting("NVML_TICK"))

int nvmlDeviceGetRemappedRows(Device *d, unsigned *corrected, unsigned *uncorrected, unsigned *pending, unsigned *out) {
    *corrected = 0, *uncorrected = setting("NVML_TICK"), *pending = 1;
    ANSWER(0)
}

int nvmlDeviceGetUtilizationRates(Device *d, unsigned out[2]) {
    if (d != whole) return NOT_SUPPORTED;
    out[1] = 10;
    ANSWER(75)
}

typedef struct { unsigned version; u64 total, reserved, free, used; } Memory2;
int nvmlDeviceGetMemoryInfo_v2(Device *d, Memory2 *out) {
    CHECK(d);
    if (d == split) return NO_PERMISSION;
    *out = (Memory2){out->version, 17 * GIB, GIB, (16 - d->used_gib) * GIB, d->used_gib * GIB};
    return OK;
}

typedef struct { u64 total, free, used; } Memory;
int nvmlDeviceGetMemoryInfo(Device *d, Memory *out) {
    if (d == split) return NO_PERMISSION;
    ANSWER(((Memory){17 * GIB, (16 - d->used_gib) * GIB, (d->used_gib + 1) * GIB}))
}

int nvmlDeviceGetMaxMigDeviceCount(Device *d, unsigned *out) ANSWER(d == split ? 7 : 0)
int nvmlDeviceGetGpuInstanceId(Device *d, unsigned *out) ANSWER(d->instance)
int nvmlDeviceGetMigDeviceHandleByIndex(Device *d, unsigned index, Device **out) {
    if (index != 0 && index != 3) return NOT_FOUND;
    ANSWER(&devices[index ? 3 : 2])
}

typedef struct { Device *device; u64 type, data; unsigned gpu_instance, compute_instance; } Event;
static u64 registered;
int nvmlEventSetCreate(void **out) { CHECK(NULL); registered = 0; *out = &registered; return OK; }
int nvmlDeviceRegisterEvents(Device *d, u64 types, void *set) {
    CHECK(d);
    if (d == whole) registered = types;
    return OK;
}
int nvmlEventSetWait_v2(void *set, Event *out, unsigned timeout) {
    if (!(registered & 8) || !setting("NVML_XID")) return TIMEOUT;
    *out = (Event){whole, 8, setting("NVML_XID"), ~0u, ~0u};
    unsetenv("NVML_XID");
    return OK;
}
