// Streams, events, and the host's waits for them.

#include <algorithm>
#include <chrono>
#include <memory>

#include "machine.h"

void Stream::submit(Kind kind, std::function<void()> run) {
    queue.push_back({kind, std::move(run)});
    submitted++;
}

bool Stream::holds(Kind kind) const {
    return std::any_of(queue.begin(), queue.end(), [=](const Work& work) { return work.kind == kind; });
}

void Stream::run_until(uint64_t position) {
    while (finished < position) {
        if (!device->error) queue.front().run();
        queue.pop_front();
        finished++;
    }
}

bool Device::finish() {
    bool any = false;
    for (Stream& stream : streams) {
        any |= !stream.queue.empty();
        stream.run_until(stream.submitted);
    }
    return any;
}

Stream& stream_of(cudaStream_t handle) {
    const bool is_default = !handle || handle == cudaStreamLegacy;
    return is_default ? current_device().streams.front() : *reinterpret_cast<Stream*>(handle);
}

namespace {

using Clock = std::chrono::steady_clock;

// A place in a stream's queue.
struct Event {
    Stream* stream;  // null until it is recorded
    uint64_t position;
    std::shared_ptr<Clock::time_point> time;  // null if timing is disabled

    bool reached() const { return !stream || stream->finished >= position; }
};

Event& event_of(cudaEvent_t handle) { return *reinterpret_cast<Event*>(handle); }

// Only a wait that finds work unfinished is logged, since any other would return at once on a GPU too.
cudaError_t wait_for(const Event& event) {
    if (event.reached()) return cudaSuccess;
    log_event("wait", *event.stream->device);
    event.stream->run_until(event.position);
    return event.stream->device->error;
}

}  // namespace

extern "C" {

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* handle, unsigned flags) {
    return in_context([&] {
        // Any other stream would take turns with the default one, which is not simulated.
        if (flags != cudaStreamNonBlocking) return cudaErrorNotSupported;
        Device& device = current_device();
        device.streams.push_back({&device});
        *handle = reinterpret_cast<cudaStream_t>(&device.streams.back());
        return cudaSuccess;
    });
}

cudaError_t cudaStreamCreateWithPriority(cudaStream_t* handle, unsigned flags, int) {
    return cudaStreamCreateWithFlags(handle, flags);
}

// The stream stays, since it may still hold work, and events may refer to it.
cudaError_t cudaStreamDestroy(cudaStream_t) { return cudaSuccess; }

cudaError_t cudaStreamIsCapturing(cudaStream_t, cudaStreamCaptureStatus* status) {
    *status = cudaStreamCaptureStatusNone;
    return cudaSuccess;
}

cudaError_t cudaStreamSynchronize(cudaStream_t handle) {
    return in_context([&] {
        Stream& stream = stream_of(handle);
        return wait_for({&stream, stream.submitted});
    });
}

cudaError_t cudaDeviceSynchronize() {
    return in_context([] {
        if (current_device().finish()) log_event("wait", current_device());
        return cudaSuccess;
    });
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t handle, unsigned) {
    return in_context([&] {
        const Event event = event_of(handle);
        if (!event.reached()) stream_of(stream).submit(Kind::WAIT, [=] { event.stream->run_until(event.position); });
        return cudaSuccess;
    });
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* handle, unsigned flags) {
    return in_context([&] {
        Event* event = new Event{};
        if (!(flags & cudaEventDisableTiming)) event->time = std::make_shared<Clock::time_point>();
        *handle = reinterpret_cast<cudaEvent_t>(event);
        return cudaSuccess;
    });
}

cudaError_t cudaEventDestroy(cudaEvent_t handle) {
    delete &event_of(handle);
    return cudaSuccess;
}

cudaError_t cudaEventRecord(cudaEvent_t handle, cudaStream_t stream) {
    return in_context([&] {
        Event& event = event_of(handle);
        event.stream = &stream_of(stream);
        if (event.stream->device != &current_device()) return cudaErrorInvalidResourceHandle;
        if (event.time) event.stream->submit(Kind::OTHER, [time = event.time] { *time = Clock::now(); });
        event.position = event.stream->submitted;
        return cudaSuccess;
    });
}

cudaError_t cudaEventQuery(cudaEvent_t handle) {
    return in_context([&] { return event_of(handle).reached() ? cudaSuccess : cudaErrorNotReady; });
}

cudaError_t cudaEventSynchronize(cudaEvent_t handle) {
    return in_context([&] { return wait_for(event_of(handle)); });
}

cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t first, cudaEvent_t second) {
    return in_context([&] {
        const Event &start = event_of(first), &end = event_of(second);
        if (!start.time || !end.time) return cudaErrorInvalidResourceHandle;
        if (!start.reached() || !end.reached()) return cudaErrorNotReady;
        *milliseconds = std::chrono::duration<float, std::milli>(*end.time - *start.time).count();
        return cudaSuccess;
    });
}

}  // extern "C"
