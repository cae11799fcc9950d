/* Stands in for the NVIDIA driver, NVRTC and NVML: three GPUs that answer questions and compute nothing. */
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define GPUS 3
#define MIB (1024ULL * 1024ULL)
#define INVALID_ARGUMENT 2

static int number_from(const char *name, int otherwise) { return getenv(name) ? atoi(getenv(name)) : otherwise; }

int cuInit(unsigned flags) { return 0; }
int cuDriverGetVersion(int *version) { *version = number_from("MOCK_DRIVER_VERSION", 12080); return 0; }
int cuDeviceGet(int *device, int index) { *device = index; return index < GPUS ? 0 : 101; }
int cuDeviceGetName(char *name, int length, int device) { snprintf(name, length, "Mock %d", device); return 0; }
/* A Turing card, an Ada card, and a Jetson Orin. */
int cuDeviceGetAttribute(int *value, int attribute, int device) {
    static const int answers[GPUS][128] = {{[75] = 7, [76] = 5}, {[75] = 8, [76] = 9}, {[18] = 1, [75] = 8, [76] = 7}};
    *value = answers[device][attribute];
    return 0;
}
/* CUDA's first card is NVML's second. */
int cuDeviceGetUuid(unsigned char *uuid, int device) { memset(uuid, 0xa0 + device, 16); return 0; }
int cuGetErrorName(int error, const char **name) { *name = "CUDA_ERROR_INVALID_DEVICE"; return error == 101 ? 0 : 1; }
int cuDevicePrimaryCtxRetain(void **context, int device) { *context = NULL; return 0; }
int cuCtxSetCurrent(void *context) { return 0; }
int cuMemGetInfo_v2(size_t *free, size_t *total) { *free = *total = 8192 * MIB; return 0; }

int nvrtcVersion(int *major, int *minor) { *major = 12; *minor = 8; return 0; }
int nvrtcCreateProgram(void **program) { *program = NULL; return 0; }
int nvrtcCompileProgram(void *program) { return getenv("MOCK_LACKS_BUILTINS") ? 7 : 0; }
static const char LOG[] = "nvrtc: error: failed to open libnvrtc-builtins.so.12.8.\nA second line.";
int nvrtcGetProgramLogSize(void *program, size_t *bytes) { *bytes = sizeof LOG; return 0; }
int nvrtcGetProgramLog(void *program, char *log) { strcpy(log, LOG); return 0; }
int nvrtcDestroyProgram(void **program) { return 0; }

/* A handle is the GPU's index plus one, and every reading follows from it. */
int nvmlInit_v2(void) { return 0; }
int nvmlShutdown(void) { return 0; }
int nvmlSystemGetDriverVersion(char *version, unsigned length) { snprintf(version, length, "570.0"); return 0; }
int nvmlDeviceGetHandleByIndex_v2(unsigned index, size_t *handle) {
    *handle = index + 1;
    return index < GPUS ? 0 : INVALID_ARGUMENT;
}
int nvmlDeviceGetHandleByUUID(const char *uuid, size_t *handle) {
    *handle = 2;
    return strcmp(uuid, "GPU-second") && strcmp(uuid, "GPU-a0a0a0a0-a0a0-a0a0-a0a0-a0a0a0a0a0a0") ? INVALID_ARGUMENT : 0;
}
struct memory { unsigned version; unsigned long long total, reserved, free, used; };
int nvmlDeviceGetMemoryInfo_v2(size_t handle, struct memory *memory) { memory->used = 100 * MIB * handle; return 0; }
int nvmlDeviceGetClockInfo(size_t handle, int clock, unsigned *mhz) { *mhz = 1000 * clock + handle; return 0; }
int nvmlDeviceGetTemperature(size_t handle, int sensor, unsigned *celsius) { *celsius = 60 + handle; return 0; }
int nvmlDeviceGetMaxClockInfo(size_t handle, int clock, unsigned *mhz) { *mhz = 2 * (1000 * clock + handle); return 0; }
int nvmlDeviceGetCurrentClocksThrottleReasons(size_t handle, unsigned long long *reasons) {
    *reasons = number_from("MOCK_THROTTLE_REASONS", 0);
    return 0;
}
