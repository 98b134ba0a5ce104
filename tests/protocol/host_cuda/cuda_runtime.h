/* A stand-in for as much of CUDA as the template uses: threads run one by one on the host.
 *
 * It is strict where a GPU is. A kernel may be given only managed memory, an empty grid is an
 * error, and nothing runs until the host waits. `kernel<<<a, b>>>(...)` must first be rewritten
 * as `host_launch(kernel, a, b, ...)`. */
#include <cstdlib>
#include <functional>
#include <initializer_list>
#include <map>
#include <vector>

#define __global__

enum cudaError_t { cudaSuccess, cudaErrorInvalidConfiguration, cudaErrorIllegalAddress };

static struct { unsigned x; } blockIdx, blockDim, threadIdx;
static std::map<const char *, size_t> host_allocations;
static std::vector<std::function<void()>> host_queue;
static cudaError_t host_launch_error, host_sticky_error;

inline const char *cudaGetErrorString(cudaError_t error) {
    return error == cudaErrorIllegalAddress ? "illegal address" : "invalid configuration";
}

inline cudaError_t cudaSetDevice(int) { return cudaSuccess; }
inline cudaError_t cudaGetLastError() { return host_launch_error; }

inline cudaError_t cudaMallocManaged(void **memory, size_t bytes) {
    *memory = malloc(bytes);
    host_allocations[(char *)*memory] = bytes;
    return cudaSuccess;
}

inline cudaError_t cudaFree(void *memory) {
    if (!host_allocations.erase((char *)memory)) abort();
    free(memory);
    return cudaSuccess;
}

inline cudaError_t cudaDeviceSynchronize() {
    for (auto &run : host_queue)
        if (!host_sticky_error) run();
    host_queue.clear();
    return host_sticky_error;
}

template <class Value> bool host_may_pass(Value) { return true; }

template <class Cell> bool host_may_pass(Cell *cells) {
    auto found = host_allocations.upper_bound((const char *)cells);
    if (found == host_allocations.begin()) return false;
    --found;
    return (const char *)cells < found->first + found->second;
}

template <class Kernel, class... Arguments>
void host_launch(Kernel kernel, unsigned blocks, unsigned threads, Arguments... arguments) {
    if (blocks == 0 || threads > 1024) host_launch_error = cudaErrorInvalidConfiguration;
    for (bool may_pass : {host_may_pass(arguments)...})
        if (!may_pass) host_sticky_error = cudaErrorIllegalAddress;
    host_queue.push_back([=] {
        blockDim.x = threads;
        for (blockIdx.x = 0; blockIdx.x < blocks; blockIdx.x++)
            for (threadIdx.x = 0; threadIdx.x < threads; threadIdx.x++) kernel(arguments...);
    });
}
