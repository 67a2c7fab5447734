// The devices, what CUDA says about them, and the log.

#include "machine.h"

#include <cuda.h>
#include <time.h>

#include <atomic>
#include <cstdio>
#include <cstring>

#include "kernel.h"

std::deque<Device> devices;
Settings settings;

namespace {

constexpr int COMPUTE_CAPABILITY = 9, MULTIPROCESSORS = 132, DRIVER_VERSION = 13000;

std::mutex machine_lock;
std::atomic<uint64_t> nanoseconds_inside;
FILE* log_file;
thread_local int current = 0;  // as in CUDA, each thread starts on the first device

uint64_t thread_nanoseconds() {
    timespec time;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return time.tv_sec * 1'000'000'000ull + time.tv_nsec;
}

bool exists(int device) { return device >= 0 && device < int(devices.size()); }

}  // namespace

Call::Call() : start(thread_nanoseconds()), lock(machine_lock) {}
Call::~Call() { nanoseconds_inside += thread_nanoseconds() - start; }

Device& current_device() {
    static Device absent{.error = cudaErrorNoDevice};
    return devices.empty() ? absent : devices[current];
}

void log_event(const char* what, const Device& device, uint64_t amount, const char* name) {
    if (!log_file) return;
    fprintf(log_file, "%s %d %lu %s\n", what, device.number, amount, name);
    fflush(log_file);  // a worker may be killed at any time
}

void fail(Device& device, cudaError_t error, const std::string& reason) {
    fprintf(stderr, "simulated GPU %d: %s\n", device.number, reason.c_str());
    device.error = error;
}

extern "C" {

// What install.py and counters.py call.

void simulator_add_device(int number, size_t bytes, bool busy, int64_t launches_left) {
    devices.push_back({number, bytes, 0, launches_left, busy ? cudaErrorDevicesUnavailable : cudaSuccess});
    devices.back().streams.push_back({&devices.back()});
}

void simulator_configure(bool early_uploads, bool dry) { settings = {early_uploads, dry}; }

// Logs to this file from now on, or nowhere if it is null.
void simulator_log_to(const char* path) {
    const Call call;
    if (log_file) fclose(log_file);
    log_file = path ? fopen(path, "a") : nullptr;
}

// Runs all queued work, without counting that as a wait.
void simulator_finish() {
    const Call call;
    for (Device& device : devices) device.finish();
}

uint64_t simulator_nanoseconds() { return nanoseconds_inside; }

// What CuPy calls.

cudaError_t cudaGetDeviceCount(int* count) {
    *count = devices.size();
    return devices.empty() ? cudaErrorNoDevice : cudaSuccess;
}

cudaError_t cudaGetDevice(int* device) {
    *device = current;
    return devices.empty() ? cudaErrorNoDevice : cudaSuccess;
}

cudaError_t cudaSetDevice(int device) {
    if (!exists(device)) return devices.empty() ? cudaErrorNoDevice : cudaErrorInvalidDevice;
    if (devices[device].error == cudaErrorDevicesUnavailable) return cudaErrorDevicesUnavailable;
    current = device;
    return cudaSuccess;
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int device) {
    if (!exists(device)) return cudaErrorInvalidDevice;
    *properties = {};
    strcpy(properties->name, "host simulator");
    properties->totalGlobalMem = devices[device].total_bytes;
    properties->major = COMPUTE_CAPABILITY;
    properties->warpSize = WARP_SIZE;
    properties->multiProcessorCount = MULTIPROCESSORS;
    properties->maxThreadsPerBlock = MAX_THREADS;
    properties->sharedMemPerBlock = MAX_SHARED_BYTES;
    return cudaSuccess;
}

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int device) {
    switch (attribute) {
        case cudaDevAttrComputeCapabilityMajor: *value = COMPUTE_CAPABILITY; break;
        case cudaDevAttrWarpSize: *value = WARP_SIZE; break;
        case cudaDevAttrMultiProcessorCount: *value = MULTIPROCESSORS; break;
        case cudaDevAttrMaxThreadsPerBlock: *value = MAX_THREADS; break;
        case cudaDevAttrMaxSharedMemoryPerBlock: *value = MAX_SHARED_BYTES; break;
        case cudaDevAttrMaxGridDimX: *value = INT32_MAX; break;
        default: *value = 0;
    }
    return exists(device) ? cudaSuccess : cudaErrorInvalidDevice;
}

cudaError_t cudaDeviceCanAccessPeer(int* can, int, int) {
    *can = 0;
    return cudaSuccess;
}

cudaError_t cudaDriverGetVersion(int* version) {
    *version = DRIVER_VERSION;
    return cudaSuccess;
}

cudaError_t cudaGetLastError() { return cudaSuccess; }

CUresult cuGetErrorName(CUresult error, const char** name) {
    switch (error) {
        case CUDA_ERROR_LAUNCH_FAILED: *name = "CUDA_ERROR_LAUNCH_FAILED"; break;
        case CUDA_ERROR_ILLEGAL_ADDRESS: *name = "CUDA_ERROR_ILLEGAL_ADDRESS"; break;
        case CUDA_ERROR_INVALID_HANDLE: *name = "CUDA_ERROR_INVALID_HANDLE"; break;
        case CUDA_ERROR_INVALID_VALUE: *name = "CUDA_ERROR_INVALID_VALUE"; break;
        case CUDA_ERROR_INVALID_PTX: *name = "CUDA_ERROR_INVALID_PTX"; break;
        case CUDA_ERROR_NOT_FOUND: *name = "CUDA_ERROR_NOT_FOUND"; break;
        case CUDA_ERROR_DEVICE_UNAVAILABLE: *name = "CUDA_ERROR_DEVICE_UNAVAILABLE"; break;
        default: *name = "CUDA_ERROR_UNKNOWN";
    }
    return CUDA_SUCCESS;
}

CUresult cuGetErrorString(CUresult, const char** text) {
    *text = "from the simulator";
    return CUDA_SUCCESS;
}

}  // extern "C"
