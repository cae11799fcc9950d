/* Stands in for libcuda on a machine with no GPU. It answers as an H100, or with the architecture in
 * $CUDA_RECORD_ARCHITECTURE, and computes nothing: device pointers are fake and downloads are zero. With the real NVRTC
 * beside it, every kernel is really compiled.
 *
 * $CUDA_RECORD gets a line for each call that costs time, with its bytes and the clock in seconds: I first call,
 * L launch, U upload, D download, S wait, M module load, A allocation. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define CARD_BYTES (80ULL << 30)
static FILE *record;
static uint64_t next_address = 1ULL << 40;

static int note(char kind, size_t bytes) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    if (record) fprintf(record, "%c %zu %.6f\n", kind, bytes, now.tv_sec + now.tv_nsec / 1e9);
    if (record && kind == 'S') fflush(record);
    return 0;
}
static int handle(void **out) { *out = &next_address; return 0; }

int cuInit(unsigned flags) {
    if (record || !getenv("CUDA_RECORD")) return 0;
    record = fopen(getenv("CUDA_RECORD"), "w");
    return note('I', 0);
}
int cuDriverGetVersion(int *version) { *version = 13000; return 0; }
int cuDeviceGetCount(int *count) { *count = 1; return 0; }
int cuDeviceGet(int *device, int index) { *device = index; return index ? 101 : 0; }
int cuDeviceGetName(char *name, int length, int device) { snprintf(name, length, "Recording stand-in"); return 0; }
int cuDeviceTotalMem_v2(size_t *bytes, int device) { *bytes = CARD_BYTES; return 0; }
int cuMemGetInfo_v2(size_t *free, size_t *total) { *free = *total = CARD_BYTES; return 0; }
int cuDeviceGetAttribute(int *value, int attribute, int device) {
    static const int answers[128] = {[1] = 1024, [2] = 1024, [3] = 1024, [4] = 64, [5] = 2147483647, [6] = 65535,
        [7] = 65535, [8] = 49152, [10] = 32, [16] = 132, [36] = 2619000, [37] = 5120, [38] = 50 << 20, [13] = 1980000,
        [75] = 9, [76] = 0, [97] = 232448, [115] = 1};
    *value = attribute < 128 ? answers[attribute] : 0;
    const char *architecture = getenv("CUDA_RECORD_ARCHITECTURE");
    if (architecture && attribute == 75) *value = atoi(architecture) / 10;
    if (architecture && attribute == 76) *value = atoi(architecture) % 10;
    return 0;
}
int cuGetErrorString(int error, const char **text) { *text = "stand-in"; return 0; }
int cuGetErrorName(int error, const char **text) { *text = "stand-in"; return 0; }
int cuDevicePrimaryCtxRetain(void **context, int device) { return handle(context); }
int cuCtxSetCurrent(void *context) { return 0; }
int cuCtxSynchronize(void) { return note('S', 0); }

int cuStreamCreate(void **stream, unsigned flags) { return handle(stream); }
int cuStreamWaitEvent(void *stream, void *event, unsigned flags) { return 0; }
int cuStreamSynchronize(void *stream) { return note('S', 0); }
int cuEventCreate(void **event, unsigned flags) { return handle(event); }
int cuEventRecord(void *event, void *stream) { return 0; }
int cuEventSynchronize(void *event) { return note('S', 0); }
int cuEventDestroy_v2(void *event) { return 0; }

int cuMemAlloc_v2(uint64_t *address, size_t bytes) {
    *address = __atomic_fetch_add(&next_address, (bytes + 4095) & ~4095ULL, __ATOMIC_RELAXED);
    return note('A', bytes);
}
int cuMemAllocAsync(uint64_t *address, size_t bytes, void *stream) { return cuMemAlloc_v2(address, bytes); }
int cuMemFree_v2(uint64_t address) { return 0; }
int cuMemFreeAsync(uint64_t address, void *stream) { return 0; }
int cuMemAllocHost_v2(void **memory, size_t bytes) { return posix_memalign(memory, 4096, bytes) ? 2 : note('A', bytes); }
int cuMemFreeHost(void *memory) { free(memory); return 0; }

int cuMemcpyHtoDAsync_v2(uint64_t to, const void *from, size_t bytes, void *stream) { return note('U', bytes); }
int cuMemcpyDtoHAsync_v2(void *to, uint64_t from, size_t bytes, void *stream) { memset(to, 0, bytes); return note('D', bytes); }
struct side { size_t x, y; int memory_type; void *host; uint64_t device; void *array; size_t pitch; };
struct copy { struct side from, to; size_t width, height; };
int cuMemcpy2DAsync_v2(const struct copy *copy, void *stream) {
    const int host = 1;
    if (copy->to.memory_type != host) return note('U', copy->width * copy->height);
    for (size_t row = 0; row < copy->height; row++) memset((char *)copy->to.host + row * copy->to.pitch, 0, copy->width);
    return note('D', copy->width * copy->height);
}

int cuModuleLoadData(void **module, const void *image) { handle(module); return note('M', 0); }
int cuModuleGetFunction(void **function, void *module, const char *name) { return handle(function); }
int cuFuncSetAttribute(void *function, int attribute, int value) { return 0; }
int cuTensorMapEncodeTiled(void) { return 0; }
int cuLaunchKernel(void) { return note('L', 0); }
/* NVRTC asks a driver that it finds for its compile cache. */
int cuGetExportTable(const void **table, const void *id) { *table = NULL; return 801; }
