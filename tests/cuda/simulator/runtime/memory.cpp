// Device memory, pinned memory and copies. Both kinds are host memory, which starts as garbage.

#include <cstdlib>
#include <cstring>
#include <map>

#include "machine.h"

namespace {

constexpr int GARBAGE = 0xA5;
constexpr size_t ALIGNMENT = 512;

struct Allocation {
    size_t bytes;
    Device* device;  // null for pinned memory
};

std::map<const char*, Allocation> allocations;

const Allocation* allocation_at(const void* address) {
    auto found = allocations.upper_bound(static_cast<const char*>(address));
    if (found == allocations.begin()) return nullptr;
    const auto& [start, allocation] = *--found;
    return address < start + allocation.bytes ? &allocation : nullptr;
}

cudaError_t allocate(void** address, size_t bytes, Device* device) {
    if (device && bytes > device->total_bytes - device->used_bytes) return cudaErrorMemoryAllocation;
    if (posix_memalign(address, ALIGNMENT, bytes)) return cudaErrorMemoryAllocation;
    if (!settings.dry || !device) memset(*address, GARBAGE, bytes);
    if (device) device->used_bytes += bytes;
    allocations[static_cast<char*>(*address)] = {bytes, device};
    return cudaSuccess;
}

// As in CUDA, freeing waits for all the work that might use the memory.
cudaError_t release(void* address) {
    const Call call;
    const auto entry = allocations.extract(static_cast<char*>(address));
    if (!entry) return address ? cudaErrorInvalidValue : cudaSuccess;
    const auto [bytes, owner] = entry.mapped();
    for (Device& device : devices) {
        if ((!owner || owner == &device) && device.finish()) log_event("wait", device);
    }
    if (owner) owner->used_bytes -= bytes;
    free(address);
    return cudaSuccess;
}

bool could_copy_now(const Stream& stream) { return !stream.holds(Kind::KERNEL) && !stream.holds(Kind::WAIT); }

// Whether a copy on this stream would be free to run while another stream's kernels do.
bool overlaps_kernels(const Stream& stream) {
    if (!could_copy_now(stream)) return false;
    for (const Stream& other : stream.device->streams) {
        if (other.holds(Kind::KERNEL)) return true;
    }
    return false;
}

void upload(void* to, const char* from, size_t bytes, Stream& stream) {
    const bool pinned = allocation_at(from);
    log_event(pinned && overlaps_kernels(stream) ? "overlapped_upload" : "upload", *stream.device, bytes);
    if (settings.dry) return stream.submit(Kind::OTHER, [] {});
    if (pinned) {
        stream.submit(Kind::OTHER, [=] { memcpy(to, from, bytes); });
    } else {  // CUDA takes a copy of pageable memory before it returns
        stream.submit(Kind::OTHER, [to, staged = std::string(from, bytes)] { staged.copy((char*)to, staged.size()); });
    }
    if (settings.early_uploads && could_copy_now(stream)) stream.run_until(stream.submitted);
}

void download(void* to, const void* from, size_t bytes, Stream& stream) {
    log_event("download", *stream.device, bytes);
    stream.submit(Kind::OTHER, [=] {
        // A dry run has no results. It gives zeros, but true for a lone boolean, so that checks with `all` pass.
        settings.dry ? memset(to, bytes == 1, bytes) : memcpy(to, from, bytes);
    });
    if (!allocation_at(to)) {  // a copy to pageable memory blocks
        log_event("wait", *stream.device);
        stream.run_until(stream.submitted);
    }
}

}  // namespace

const Device* owner_of(const void* address) {
    const Allocation* allocation = allocation_at(address);
    return allocation ? allocation->device : nullptr;
}

extern "C" {

cudaError_t cudaMalloc(void** address, size_t bytes) {
    return in_context([&] { return allocate(address, bytes, &current_device()); });
}

cudaError_t cudaHostAlloc(void** address, size_t bytes, unsigned) {
    return in_context([&] { return allocate(address, bytes, nullptr); });
}

cudaError_t cudaFree(void* address) { return release(address); }
cudaError_t cudaFreeHost(void* address) { return release(address); }

cudaError_t cudaMemGetInfo(size_t* free_bytes, size_t* total_bytes) {
    return in_context([&] {
        *total_bytes = current_device().total_bytes;
        *free_bytes = *total_bytes - current_device().used_bytes;
        return cudaSuccess;
    });
}

cudaError_t cudaPointerGetAttributes(cudaPointerAttributes* attributes, const void* address) {
    return in_context([&] {
        *attributes = {};
        if (const Allocation* allocation = allocation_at(address)) {
            attributes->type = allocation->device ? cudaMemoryTypeDevice : cudaMemoryTypeHost;
        }
        for (size_t device = 0; device < devices.size(); device++) {
            if (&devices[device] == owner_of(address)) attributes->device = device;
        }
        return cudaSuccess;
    });
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind, cudaStream_t handle) {
    return in_context([&] {
        Stream& stream = stream_of(handle);
        if (!owner_of(from)) upload(to, static_cast<const char*>(from), bytes, stream);
        else if (!owner_of(to)) download(to, from, bytes, stream);
        else if (!settings.dry) stream.submit(Kind::OTHER, [=] { memmove(to, from, bytes); });
        return cudaSuccess;
    });
}

cudaError_t cudaMemcpy(void* to, const void* from, size_t bytes, cudaMemcpyKind kind) {
    const cudaError_t error = cudaMemcpyAsync(to, from, bytes, kind, nullptr);
    return error ? error : cudaStreamSynchronize(nullptr);
}

cudaError_t cudaMemsetAsync(void* address, int value, size_t bytes, cudaStream_t handle) {
    return in_context([&] {
        log_event("memset", current_device(), bytes);
        if (!settings.dry) stream_of(handle).submit(Kind::OTHER, [=] { memset(address, value, bytes); });
        return cudaSuccess;
    });
}

cudaError_t cudaMemset(void* address, int value, size_t bytes) { return cudaMemsetAsync(address, value, bytes, nullptr); }

}  // extern "C"
