// A mock CUDA driver for a machine with no GPU. Build it with build.sh, and load it with LD_PRELOAD.
//
// It runs every kernel on the CPU, and its device memory is host memory. These variables change what it does:
//
//   MOCK_CUDA_ARCHITECTURE  The card's architecture, such as 87. The default is 90, an H100.
//   MOCK_CUDA_VERSION       The driver's CUDA version, such as 12080. The default is 13000.
//   MOCK_CUDA_ORDER         With "backward", blocks, warps and threads run from the last to the first.
//   MOCK_CUDA_EDIT          A script for `sed -E -z` that changes each kernel's source, to put a fault in it.
//   MOCK_CUDA_RECORD        A file. The driver then computes nothing, so it can take a model of any size. It writes a
//                           line for each call that costs time, with its bytes and the clock in seconds: I first call,
//                           L launch, U upload, D download, S wait, M module load, A allocation.
#include <sys/mman.h>

#include <algorithm>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <ctime>
#include <map>
#include <mutex>
#include <string>

#include "emulator.h"

namespace {

// From CUresult and CUmemorytype in cuda.h.
enum { SUCCESS = 0, INVALID_VALUE = 1, OUT_OF_MEMORY = 2, INVALID_DEVICE = 101, INVALID_PTX = 218, NOT_SUPPORTED = 801 };
enum { HOST_MEMORY = 1 };

constexpr size_t CARD_BYTES = 80ULL << 30;
// Filling all of a large allocation would take the host's memory.
constexpr size_t MOST_POISONED_BYTES = 32 << 20;

const char *const record_path = getenv("MOCK_CUDA_RECORD");
const bool only_records = record_path != nullptr;
FILE *record;
std::mutex allocations_lock;
std::map<uint64_t, size_t> allocations;

int number_from(const char *variable, int otherwise) { return getenv(variable) ? atoi(getenv(variable)) : otherwise; }
const int architecture = number_from("MOCK_CUDA_ARCHITECTURE", 90);

// The most that a block may ask for, from the table of compute capabilities in NVIDIA's programming guide.
int most_shared_bytes() {
    switch (architecture) {
    case 70: return 96 << 10;
    case 75: return 64 << 10;
    case 80: case 87: return 163 << 10;
    case 90: case 100: return 227 << 10;
    default: return 99 << 10;
    }
}

int note(char kind, size_t bytes) {
    if (!record) return SUCCESS;
    timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    fprintf(record, "%c %zu %.6f\n", kind, bytes, now.tv_sec + now.tv_nsec / 1e9);
    if (kind == 'S') fflush(record);
    return SUCCESS;
}

int any_handle(void **handle) {
    *handle = &record;
    return SUCCESS;
}

void upload(uint64_t to, const void *from, size_t bytes) {
    if (!only_records) memcpy(reinterpret_cast<void *>(to), from, bytes);
}

void download(void *to, uint64_t from, size_t bytes) {
    if (only_records) memset(to, 0, bytes);
    else memcpy(to, reinterpret_cast<void *>(from), bytes);
}

struct CopySide { size_t x, y; int memory_type; char *host; uint64_t device; void *array; size_t pitch; };
struct Copy { CopySide from, to; size_t width, height; };

}  // namespace

extern "C" {

int cuInit(unsigned) {
    if (record || !only_records) return SUCCESS;
    record = fopen(record_path, "w");
    return note('I', 0);
}
int cuDriverGetVersion(int *version) { *version = number_from("MOCK_CUDA_VERSION", 13000); return SUCCESS; }
int cuDeviceGetCount(int *count) { *count = 1; return SUCCESS; }
int cuDeviceGet(int *device, int index) { *device = index; return index == 0 ? SUCCESS : INVALID_DEVICE; }
// vlaprof knows an emulator by the first word of its name.
int cuDeviceGetName(char *name, int length, int) {
    snprintf(name, length, "emulated sm_%d GPU%s", architecture, only_records ? " that computes nothing" : "");
    return SUCCESS;
}
int cuDeviceGetUuid(char *uuid, int) { memset(uuid, 0, 16); return SUCCESS; }
int cuDeviceTotalMem_v2(size_t *bytes, int) { *bytes = CARD_BYTES; return SUCCESS; }
int cuMemGetInfo_v2(size_t *free, size_t *total) { *free = *total = CARD_BYTES; return SUCCESS; }
int cuDeviceGetAttribute(int *value, int attribute, int) {
    // The keys are those of CUdevice_attribute in cuda.h, and the values an H100's.
    std::map<int, int> answers = {
        {1, 1024}, {2, 1024}, {3, 1024}, {4, 64}, {5, INT32_MAX}, {6, 65535}, {7, 65535}, {8, 48 << 10},
        {10, WARP_THREADS}, {13, 1980000}, {16, 132}, {36, 2619000}, {37, 5120}, {38, 50 << 20},
        {75, architecture / 10}, {76, architecture % 10}, {97, most_shared_bytes()}, {115, 1}};
    *value = answers[attribute];
    return SUCCESS;
}
int cuGetErrorString(int, const char **text) { *text = "the mock driver refused this call"; return SUCCESS; }
int cuGetErrorName(int error, const char **text) { return cuGetErrorString(error, text); }
// NVRTC asks a driver that it finds for its compile cache.
int cuGetExportTable(const void **table, const void *) { *table = nullptr; return NOT_SUPPORTED; }

// Every call has finished when it returns, so there is nothing to wait for.
int cuDevicePrimaryCtxRetain(void **context, int) { return any_handle(context); }
int cuCtxSetCurrent(void *) { return SUCCESS; }
int cuCtxSynchronize() { return note('S', 0); }
int cuStreamCreate(void **stream, unsigned) { return any_handle(stream); }
int cuStreamWaitEvent(void *, void *, unsigned) { return SUCCESS; }
int cuStreamSynchronize(void *) { return note('S', 0); }
int cuEventCreate(void **event, unsigned) { return any_handle(event); }
int cuEventRecord(void *, void *) { return SUCCESS; }
int cuEventSynchronize(void *) { return note('S', 0); }
int cuEventDestroy_v2(void *) { return SUCCESS; }

int cuMemAlloc_v2(uint64_t *address, size_t bytes) {
    int access = only_records ? PROT_NONE : PROT_READ | PROT_WRITE;
    void *memory = mmap(nullptr, bytes, access, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (memory == MAP_FAILED) return OUT_OF_MEMORY;
    if (!only_records) memset(memory, POISON, std::min(bytes, MOST_POISONED_BYTES));
    *address = reinterpret_cast<uint64_t>(memory);
    std::lock_guard guard(allocations_lock);
    allocations[*address] = bytes;
    return note('A', bytes);
}
int cuMemFree_v2(uint64_t address) {
    std::lock_guard guard(allocations_lock);
    auto allocation = allocations.extract(address);
    if (!allocation) return INVALID_VALUE;
    munmap(reinterpret_cast<void *>(address), allocation.mapped());
    return SUCCESS;
}
// Unlike cuMemAlloc, this gives a null pointer for no bytes. burn's kernels ask for that.
int cuMemAllocAsync(uint64_t *address, size_t bytes, void *) {
    *address = 0;
    return bytes ? cuMemAlloc_v2(address, bytes) : SUCCESS;
}
int cuMemFreeAsync(uint64_t address, void *) { return address ? cuMemFree_v2(address) : SUCCESS; }
int cuMemAllocHost_v2(void **memory, size_t bytes) {
    return posix_memalign(memory, 4096, bytes) ? OUT_OF_MEMORY : note('A', bytes);
}
int cuMemFreeHost(void *memory) { free(memory); return SUCCESS; }

int cuMemcpyHtoDAsync_v2(uint64_t to, const void *from, size_t bytes, void *) {
    upload(to, from, bytes);
    return note('U', bytes);
}
int cuMemcpyDtoHAsync_v2(void *to, uint64_t from, size_t bytes, void *) {
    download(to, from, bytes);
    return note('D', bytes);
}
int cuMemcpy2DAsync_v2(const Copy *copy, void *) {
    const auto &[from, to, width, height] = *copy;
    bool is_download = to.memory_type == HOST_MEMORY;
    for (size_t row = 0; row < height; row++) {
        if (is_download) download(to.host + row * to.pitch, from.device + row * from.pitch, width);
        else upload(to.device + row * to.pitch, from.host + row * from.pitch, width);
    }
    return note(is_download ? 'D' : 'U', width * height);
}

int cuModuleLoadData(std::string **module, const char *ptx) {
    *module = new std::string(only_records ? "" : ptx);
    return note('M', 0);
}
int cuModuleGetFunction(Kernel **kernel, const std::string *module, const char *name) {
    *kernel = only_records ? new Kernel() : compile_kernel(*module, name);
    return *kernel ? SUCCESS : INVALID_PTX;
}
int cuFuncSetAttribute(Kernel *, int, int shared_bytes) {
    return shared_bytes <= most_shared_bytes() ? SUCCESS : INVALID_VALUE;
}
int cuLaunchKernel(Kernel *kernel, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x,
                   unsigned block_y, unsigned block_z, unsigned shared_bytes, void *, void **arguments, void **) {
    unsigned threads = block_x * block_y * block_z;
    bool is_empty = grid_x == 0 || grid_y == 0 || grid_z == 0 || threads == 0;
    if (is_empty || threads > MOST_THREADS || grid_y > 65535 || grid_z > 65535) return INVALID_VALUE;
    if (!only_records) run_kernel(*kernel, {grid_x, grid_y, grid_z}, {block_x, block_y, block_z}, shared_bytes, arguments);
    return note('L', 0);
}

}  // extern "C"
