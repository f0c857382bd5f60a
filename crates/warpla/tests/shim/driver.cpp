// A stand-in for the CUDA driver that runs everything at once, on the host.
//
// Device memory is filled with 0xff (NaN) and ends at an unmapped page, and freed memory is
// unmapped, so that a stray access or a stale pointer fails loudly.
//
// SHIM_DRIVER_VERSION, SHIM_CAPABILITY and SHIM_MEMORY describe another machine.
#include <dlfcn.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstdlib>
#include <cstring>
#include <functional>
#include <map>
#include <mutex>
#include <set>
#include <string>
#include <utility>

#include "fibers.h"

namespace {

enum Status {
  SUCCESS = 0,
  INVALID_VALUE = 1,
  OUT_OF_MEMORY = 2,
  INVALID_CONTEXT = 201,
  LAUNCH_FAILED = 719,
  WHILE_CAPTURING = 900
};

using Work = std::function<Status()>;
using Graph = std::vector<Work>;

struct Stream {
  Graph* capture = nullptr;
};

// As on Turing, which has the least.
constexpr unsigned SHARED_BYTES = 64 << 10;

std::mutex machine;
std::map<char*, size_t> allocations;
size_t bytes_in_use;
std::set<std::string> loaded_kernels;
thread_local int context_depth;

long setting(const char* name, long otherwise) {
  const char* value = std::getenv(name);
  return value ? std::atol(value) : otherwise;
}

size_t total_memory() { return setting("SHIM_MEMORY", 1l << 30); }

size_t whole_pages(size_t bytes) {
  return (bytes + getpagesize() - 1) / getpagesize() * getpagesize();
}

bool is_allocated(const char* start, size_t bytes) {
  auto after = allocations.upper_bound(const_cast<char*>(start));
  if (after == allocations.begin()) return false;
  const auto [first, size] = *--after;
  return start + bytes <= first + size;
}

// The default stream is null.
bool is_capturing(const Stream* stream) { return stream && stream->capture; }

Status submit(Stream* stream, Work work) {
  if (context_depth == 0) return INVALID_CONTEXT;
  if (is_capturing(stream)) return stream->capture->push_back(std::move(work)), SUCCESS;
  const std::lock_guard lock(machine);
  return work();
}

Status copy(Stream* stream, char* target, bool target_on_device, const char* source,
            bool source_on_device, size_t bytes) {
  if (is_capturing(stream) && !(target_on_device && source_on_device)) return WHILE_CAPTURING;
  return submit(stream, [=] {
    if (is_allocated(target, bytes) != target_on_device ||
        is_allocated(source, bytes) != source_on_device)
      return INVALID_VALUE;
    return std::memcpy(target, source, bytes), SUCCESS;
  });
}

}  // namespace

extern "C" {

// The kernels that this process has loaded, a line each, for the test that none was left out.
const char* shim_loaded_kernels() {
  const std::lock_guard lock(machine);
  static std::string list;
  list.clear();
  for (const std::string& kernel : loaded_kernels) list += kernel + "\n";
  return list.c_str();
}

size_t shim_bytes_in_use() { return bytes_in_use; }

Status cuInit(unsigned) { return SUCCESS; }
Status cuGetErrorString(int, const char** text) {
  return *text = "reported by the host shim", SUCCESS;
}
Status cuDriverGetVersion(int* version) {
  return *version = setting("SHIM_DRIVER_VERSION", 13000), SUCCESS;
}
Status cuDeviceGetCount(int* count) { return *count = 1, SUCCESS; }
Status cuDeviceGet(int* device, int ordinal) { return *device = ordinal, SUCCESS; }
Status cuDeviceGetName(char* name, int size, int) {
  return std::strncpy(name, "Host shim", size), SUCCESS;
}
Status cuDeviceTotalMem_v2(size_t* bytes, int) { return *bytes = total_memory(), SUCCESS; }

Status cuDeviceGetAttribute(int* value, int attribute, int) {
  enum { MULTIPROCESSORS = 16, MAJOR = 75, MINOR = 76, SHARED_PER_BLOCK = 97 };
  switch (attribute) {
    // Few, so that small inputs make resident kernels loop.
    case MULTIPROCESSORS: return *value = 2, SUCCESS;
    case MAJOR: return *value = setting("SHIM_CAPABILITY", 90) / 10, SUCCESS;
    case MINOR: return *value = setting("SHIM_CAPABILITY", 90) % 10, SUCCESS;
    case SHARED_PER_BLOCK: return *value = SHARED_BYTES, SUCCESS;
    default: return INVALID_VALUE;
  }
}

Status cuDevicePrimaryCtxRetain(void** context, int) { return *context = &machine, SUCCESS; }
Status cuCtxGetCurrent(void** context) {
  return *context = context_depth ? &machine : nullptr, SUCCESS;
}
Status cuCtxPushCurrent_v2(void*) { return ++context_depth, SUCCESS; }
Status cuCtxPopCurrent_v2(void**) { return --context_depth, SUCCESS; }
Status cuCtxSynchronize() { return SUCCESS; }

Status cuStreamCreate(Stream** stream, unsigned) { return *stream = new Stream, SUCCESS; }
Status cuStreamDestroy_v2(Stream* stream) { return delete stream, SUCCESS; }
Status cuStreamSynchronize(Stream* stream) {
  return is_capturing(stream) ? WHILE_CAPTURING : SUCCESS;
}
Status cuStreamIsCapturing(Stream* stream, int* status) {
  return *status = is_capturing(stream), SUCCESS;
}
Status cuStreamGetId(Stream* stream, unsigned long long* id) {
  return *id = reinterpret_cast<unsigned long long>(stream), SUCCESS;
}
Status cuStreamWaitEvent(void*, void*, unsigned) { return SUCCESS; }
Status cuEventCreate(void** event, unsigned) { return *event = &machine, SUCCESS; }
Status cuEventRecord(void*, void*) { return SUCCESS; }
Status cuEventSynchronize(void*) { return SUCCESS; }
Status cuEventDestroy_v2(void*) { return SUCCESS; }

Status cuMemPoolCreate(void** pool, const void*) { return *pool = &allocations, SUCCESS; }
Status cuMemPoolSetAttribute(void*, int, void*) { return SUCCESS; }
Status cuMemPoolTrimTo(void*, size_t) { return SUCCESS; }

Status cuMemAllocFromPoolAsync(char** address, size_t bytes, void*, Stream* stream) {
  if (is_capturing(stream)) return WHILE_CAPTURING;
  return submit(stream, [=] {
    if (bytes_in_use + bytes > total_memory()) return OUT_OF_MEMORY;
    const size_t mapped = whole_pages(bytes);
    char* pages = static_cast<char*>(
        mmap(nullptr, mapped + 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    if (pages == MAP_FAILED || mprotect(pages, mapped, PROT_READ | PROT_WRITE))
      return OUT_OF_MEMORY;
    *address = static_cast<char*>(std::memset(pages, 0xff, mapped)) + mapped - bytes;
    allocations[*address] = bytes, bytes_in_use += bytes;
    return SUCCESS;
  });
}

Status cuMemFreeAsync(char* address, Stream* stream) {
  return submit(stream, [=] {
    const size_t bytes = allocations.at(address), mapped = whole_pages(bytes);
    allocations.erase(address), bytes_in_use -= bytes;
    return munmap(address + bytes - mapped, mapped + 1), SUCCESS;
  });
}

Status cuMemAlloc_v2(char** address, size_t bytes) {
  return cuMemAllocFromPoolAsync(address, bytes, nullptr, nullptr);
}
Status cuMemFree_v2(char* address) { return cuMemFreeAsync(address, nullptr); }

Status cuMemHostAlloc(void** address, size_t bytes, unsigned) {
  return (*address = std::malloc(bytes)) ? SUCCESS : OUT_OF_MEMORY;
}
Status cuMemFreeHost(void* address) { return std::free(address), SUCCESS; }

Status cuMemsetD8Async(char* target, unsigned char value, size_t bytes, Stream* stream) {
  return submit(stream, [=] {
    return is_allocated(target, bytes) ? (std::memset(target, value, bytes), SUCCESS)
                                       : INVALID_VALUE;
  });
}

Status cuMemcpyDtoDAsync_v2(char* target, char* source, size_t bytes, Stream* stream) {
  return copy(stream, target, true, source, true, bytes);
}
Status cuMemcpyHtoDAsync_v2(char* target, char* source, size_t bytes, Stream* stream) {
  return copy(stream, target, true, source, false, bytes);
}
Status cuMemcpyDtoHAsync_v2(char* target, char* source, size_t bytes, Stream* stream) {
  return copy(stream, target, false, source, true, bytes);
}

// The "cubin" is the path of a shared library that compiler.cpp built.
Status cuModuleLoadData(void** module, const char* path) {
  return (*module = dlopen(path, RTLD_NOW)) ? SUCCESS : INVALID_VALUE;
}

Status cuModuleGetFunction(const shim::Entry** entry, void* module, const char* name) {
  if (!(*entry = static_cast<const shim::Entry*>(dlsym(module, name)))) return INVALID_VALUE;
  const std::lock_guard lock(machine);
  return loaded_kernels.insert((*entry)->description), SUCCESS;
}

Status cuFuncGetAttribute(int* value, int, void*) { return *value = 0, SUCCESS; }
Status cuFuncSetAttribute(void*, int, int) { return SUCCESS; }

Status cuOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, void*, int, size_t) {
  return *blocks = 1, SUCCESS;
}

struct LaunchConfig {
  unsigned grid[3], block[3], shared_bytes;
  Stream* stream;
};

Status cuLaunchKernelEx(const LaunchConfig* config, const shim::Entry* entry, char** arguments,
                        void**) {
  const unsigned blocks = config->grid[0], threads = config->block[0],
                 shared = config->shared_bytes;
  if (blocks == 0 || threads % shim::WARP || threads > shim::MOST_THREADS || shared > SHARED_BYTES)
    return INVALID_VALUE;
  std::vector<std::vector<char>> copies;
  for (unsigned i = 0; i < entry->argument_count; ++i)
    copies.emplace_back(arguments[i], arguments[i] + entry->argument_sizes[i]);
  return submit(config->stream, [=]() mutable {
    std::vector<void*> pointers;
    for (auto& argument : copies) pointers.push_back(argument.data());
    return shim::Scheduler::instance().run(*entry, blocks, threads, shared, pointers.data())
               ? SUCCESS
               : LAUNCH_FAILED;
  });
}

Status cuStreamBeginCapture_v2(Stream* stream, int) { return stream->capture = new Graph, SUCCESS; }
Status cuStreamEndCapture(Stream* stream, Graph** graph) {
  return *graph = std::exchange(stream->capture, nullptr), SUCCESS;
}
Status cuGraphInstantiateWithFlags(Graph** executable, Graph* graph, unsigned long long) {
  return *executable = new Graph(*graph), SUCCESS;
}
Status cuGraphDestroy(Graph* graph) { return delete graph, SUCCESS; }
Status cuGraphExecDestroy(Graph* graph) { return delete graph, SUCCESS; }

Status cuGraphLaunch(Graph* graph, Stream* stream) {
  return submit(stream, [=] {
    for (Work& work : *graph)
      if (const Status status = work()) return status;
    return SUCCESS;
  });
}

}  // extern "C"
