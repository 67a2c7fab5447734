// The driver's modules and launches. A module is a shared library of kernels, loaded for one device.

#include <cuda.h>
#include <dlfcn.h>

#include <cstring>

#include "grid.h"
#include "machine.h"

namespace {

constexpr unsigned MAX_GRID_X = INT32_MAX, MAX_GRID_YZ = 65535;

struct Module {
    void* library;
    const Device* device;
};

struct Function {
    const Kernel* kernel;
    const Device* device;
};

// Turns PTX into a shared library, and returns its handle, or null.
void* (*load_ptx)(const char* ptx);

CUresult make_module(CUmodule* handle, void* library) {
    if (!library) return CUDA_ERROR_INVALID_PTX;
    *handle = reinterpret_cast<CUmodule>(new Module{library, &current_device()});
    return CUresult(current_device().error);
}

bool fits(const Kernel& kernel, Index grid, Index block, unsigned dynamic_shared_bytes) {
    const unsigned threads = block.x * block.y * block.z;
    return grid.x && grid.x <= MAX_GRID_X && grid.y && grid.y <= MAX_GRID_YZ && grid.z && grid.z <= MAX_GRID_YZ &&
           threads && threads <= MAX_THREADS &&
           kernel.shared_end - kernel.shared + dynamic_shared_bytes <= MAX_SHARED_BYTES;
}

// An argument that is a pointer starts with it, and so does one of CuPy's arrays.
bool is_on_another_device(const std::string& argument, const Device& device) {
    void* address = nullptr;
    if (argument.size() >= sizeof address) memcpy(&address, argument.data(), sizeof address);
    return owner_of(address) && owner_of(address) != &device;
}

void execute(const Kernel& kernel, Index grid, Index block, unsigned dynamic_shared_bytes,
             std::vector<std::string>& arguments, Device& device) {
    const std::string name = kernel.name;
    if (device.launches_left-- == 0) return fail(device, cudaErrorLaunchFailure, name + " fails, as was asked");
    std::vector<void*> addresses;
    for (std::string& argument : arguments) {
        if (is_on_another_device(argument, device)) {
            return fail(device, cudaErrorIllegalAddress, name + " was given another device's memory");
        }
        addresses.push_back(argument.data());
    }
    const Outcome outcome =
        settings.dry ? Outcome{} : run_grid(kernel, grid, block, dynamic_shared_bytes, addresses.data());
    log_event("launch", device, outcome.warp_instructions, kernel.name);
    if (outcome.fault) fail(device, cudaErrorLaunchFailure, name + ": " + outcome.fault);
}

}  // namespace

extern "C" {

void simulator_load_ptx_with(void* (*loader)(const char*)) { load_ptx = loader; }

// This takes no lock, since the loader needs the GIL, whose holder may be waiting for the lock.
CUresult cuModuleLoadData(CUmodule* handle, const void* ptx) {
    return make_module(handle, load_ptx(static_cast<const char*>(ptx)));
}

CUresult cuModuleLoad(CUmodule* handle, const char* path) { return make_module(handle, dlopen(path, RTLD_NOW)); }

// The module stays, since queued launches may use it.
CUresult cuModuleUnload(CUmodule) { return CUDA_SUCCESS; }

CUresult cuModuleGetFunction(CUfunction* handle, CUmodule loaded, const char* name) {
    const Module& module = *reinterpret_cast<Module*>(loaded);
    const void* kernel = dlsym(module.library, ("kernel_" + std::string(name)).c_str());
    if (!kernel) return CUDA_ERROR_NOT_FOUND;
    *handle = reinterpret_cast<CUfunction>(new Function{static_cast<const Kernel*>(kernel), module.device});
    return CUDA_SUCCESS;
}

CUresult cuFuncGetAttribute(int* value, CUfunction_attribute attribute, CUfunction) {
    *value = attribute == CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK ? MAX_THREADS : 0;
    return CUDA_SUCCESS;
}

CUresult cuLaunchKernel(CUfunction handle, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x,
                        unsigned block_y, unsigned block_z, unsigned dynamic_shared_bytes, CUstream queue,
                        void** values, void**) {
    // The driver and the runtime give their errors the same numbers.
    return CUresult(in_context([&] {
        const Function& function = *reinterpret_cast<Function*>(handle);
        const Kernel* kernel = function.kernel;
        const Index grid{grid_x, grid_y, grid_z}, block{block_x, block_y, block_z};
        Device* device = &current_device();
        Stream& stream = stream_of(queue);
        if (function.device != device || stream.device != device) return cudaErrorInvalidResourceHandle;
        if (!fits(*kernel, grid, block, dynamic_shared_bytes)) return cudaErrorInvalidValue;

        std::vector<std::string> arguments;
        for (int i = 0; i < kernel->parameter_count; i++) {
            arguments.emplace_back(static_cast<char*>(values[i]), kernel->parameter_bytes[i]);
        }
        stream.submit(Kind::KERNEL, [=]() mutable {
            execute(*kernel, grid, block, dynamic_shared_bytes, arguments, *device);
        });
        return cudaSuccess;
    }));
}

}  // extern "C"
