// The state of the simulated machine, which the files of the runtime share.
//
// Work is queued on streams, and none of it runs until the host waits. Then only the work that the host waits for
// runs, with whatever that work waits for through events. So a missing wait reads garbage, as it might on a GPU.
#pragma once

#include <cuda_runtime_api.h>

#include <cstdint>
#include <deque>
#include <functional>
#include <mutex>
#include <string>
#include <vector>

struct Device;

enum class Kind { KERNEL, WAIT, OTHER };

struct Stream {
    struct Work {
        Kind kind;
        std::function<void()> run;
    };

    Device* device;
    std::deque<Work> queue;
    uint64_t submitted = 0, finished = 0;

    void submit(Kind kind, std::function<void()> run);
    bool holds(Kind kind) const;
    // Runs the queue until this many pieces of work have finished since the stream was made.
    void run_until(uint64_t position);
};

struct Device {
    int number;  // on the machine, whatever CUDA_VISIBLE_DEVICES says
    size_t total_bytes, used_bytes;
    int64_t launches_left;  // before one fails; negative if none is to
    cudaError_t error;      // once set, the answer to every call that needs a context
    std::deque<Stream> streams;  // the first is the default stream

    // Runs all that is queued, and says whether there was any.
    bool finish();
};

struct Settings {
    bool early_uploads, dry;
};

extern std::deque<Device> devices;
extern Settings settings;

Device& current_device();
Stream& stream_of(cudaStream_t handle);
// The device whose memory holds an address, or null.
const Device* owner_of(const void* address);

// Adds a line to the log, which counters.py reads.
void log_event(const char* what, const Device& device, uint64_t amount = 0, const char* name = "-");
// Says what went wrong on standard error, and spoils the device's context.
void fail(Device& device, cudaError_t error, const std::string& reason);

// One call from CuPy. It holds the machine's lock, and its time is the simulator's and not the caller's.
class Call {
  public:
    Call();
    ~Call();

  private:
    uint64_t start;
    std::unique_lock<std::mutex> lock;
};

// Makes a call that needs a working context on the current device.
template <class Body>
cudaError_t in_context(Body body) {
    const Call call;
    const Device& device = current_device();
    if (device.error) return device.error;
    const cudaError_t result = body();
    return result ? result : device.error;
}
