// A stand-in for the CUDA driver that runs everything at once, on the host.
//
// Device memory is filled with 0xff (NaN) and ends at an unmapped page, and freed memory is
// unmapped, so that a stray access or a stale pointer fails loudly.
//
// SHIM_DRIVER_VERSION, SHIM_CAPABILITY, SHIM_MEMORY and SHIM_POOLS describe another machine.
//
// It cannot capture a stream, which warpla must not do: see chain.rs.
#include <dlfcn.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <deque>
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
  NO_BINARY_FOR_GPU = 209,
  LAUNCH_FAILED = 719,
  NOT_SUPPORTED = 801
};

using Work = std::function<Status()>;

struct Node {
  Work work;
  bool is_kernel;
  const Node* before = nullptr;
};

// The nodes stay where they are as it grows.
using Graph = std::deque<Node>;

struct Stream {};

// As on Turing, which has the least.
constexpr unsigned SHARED_BYTES = 64 << 10;

std::mutex machine;
std::map<char*, size_t> allocations;
std::mutex pinning;
std::map<char*, size_t> pinned;
size_t bytes_in_use;
std::set<std::string> loaded_kernels;
thread_local int context_depth;

long setting(const char* name, long otherwise) {
  const char* value = std::getenv(name);
  return value ? std::atol(value) : otherwise;
}

size_t total_memory() { return setting("SHIM_MEMORY", 1l << 30); }

bool has_pools() { return setting("SHIM_POOLS", 1); }

size_t whole_pages(size_t bytes) {
  return (bytes + getpagesize() - 1) / getpagesize() * getpagesize();
}

bool is_allocated(const char* start, size_t bytes) {
  auto after = allocations.upper_bound(const_cast<char*>(start));
  if (after == allocations.begin()) return false;
  const auto [first, size] = *--after;
  return start + bytes <= first + size;
}

Status submit(const Work& work) {
  if (context_depth == 0) return INVALID_CONTEXT;
  const std::lock_guard lock(machine);
  return work();
}

Work copying(char* target, bool target_on_device, const char* source, bool source_on_device,
             size_t bytes) {
  return [=] {
    if (is_allocated(target, bytes) != target_on_device ||
        is_allocated(source, bytes) != source_on_device)
      return INVALID_VALUE;
    return std::memcpy(target, source, bytes), SUCCESS;
  };
}

Work filling(char* target, unsigned char value, size_t bytes) {
  return [=] {
    return is_allocated(target, bytes) ? (std::memset(target, value, bytes), SUCCESS)
                                       : INVALID_VALUE;
  };
}

struct Geometry {
  unsigned grid[3], block[3], shared_bytes;
};

Work launching(const Geometry& geometry, const shim::Entry* entry, char** arguments) {
  const unsigned blocks = geometry.grid[0], threads = geometry.block[0],
                 shared = geometry.shared_bytes;
  if (blocks == 0 || threads == 0 || threads % shim::WARP || threads > shim::MOST_THREADS ||
      shared > SHARED_BYTES)
    return [] { return INVALID_VALUE; };
  std::vector<std::vector<char>> copies;
  for (unsigned i = 0; i < entry->argument_count; ++i)
    copies.emplace_back(arguments[i], arguments[i] + entry->argument_sizes[i]);
  return [=]() mutable {
    std::vector<void*> pointers;
    for (auto& argument : copies) pointers.push_back(argument.data());
    return shim::Scheduler::instance().run(*entry, blocks, threads, shared, pointers.data())
               ? SUCCESS
               : LAUNCH_FAILED;
  };
}

// A cubin runs on later GPUs of its generation, unless it is for a Tegra. PTX runs on any later
// GPU.
bool can_run(const std::string& kind, long target) {
  const long gpu = setting("SHIM_CAPABILITY", 90);
  if (kind == "compute" || target == gpu) return target <= gpu;
  const bool is_tegra = target == 72 || target == 87 || target == 101;
  return !is_tegra && target / 10 == gpu / 10 && target < gpu;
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
  enum {
    MULTIPROCESSORS = 16,
    RESIDENT_THREADS = 39,
    MAJOR = 75,
    MINOR = 76,
    SHARED_PER_BLOCK = 97,
    RESIDENT_BLOCKS = 106,
    HAS_POOLS = 115
  };
  switch (attribute) {
    // Few, so that small inputs make resident kernels loop.
    case MULTIPROCESSORS: return *value = 2, SUCCESS;
    case MAJOR: return *value = setting("SHIM_CAPABILITY", 90) / 10, SUCCESS;
    case MINOR: return *value = setting("SHIM_CAPABILITY", 90) % 10, SUCCESS;
    case SHARED_PER_BLOCK: return *value = SHARED_BYTES, SUCCESS;
    case RESIDENT_THREADS: return *value = shim::RESIDENT_THREADS, SUCCESS;
    case RESIDENT_BLOCKS: return *value = shim::RESIDENT_BLOCKS, SUCCESS;
    case HAS_POOLS: return *value = has_pools(), SUCCESS;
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
Status cuStreamSynchronize(Stream*) { return SUCCESS; }
Status cuStreamIsCapturing(Stream*, int* status) { return *status = 0, SUCCESS; }
Status cuStreamGetId(Stream* stream, unsigned long long* id) {
  return *id = reinterpret_cast<unsigned long long>(stream), SUCCESS;
}
Status cuStreamWaitEvent(void*, void*, unsigned) { return SUCCESS; }
Status cuEventCreate(void** event, unsigned) { return *event = &machine, SUCCESS; }
Status cuEventRecord(void*, void*) { return SUCCESS; }
Status cuEventQuery(void*) { return SUCCESS; }
Status cuEventSynchronize(void*) { return SUCCESS; }
Status cuEventDestroy_v2(void*) { return SUCCESS; }

Status cuMemPoolCreate(void** pool, const void*) {
  return has_pools() ? (*pool = &allocations, SUCCESS) : NOT_SUPPORTED;
}
Status cuMemPoolSetAttribute(void*, int, void*) { return SUCCESS; }
Status cuMemPoolTrimTo(void*, size_t) { return SUCCESS; }

Status cuMemAlloc_v2(char** address, size_t bytes) {
  return submit([=] {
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

Status cuMemFree_v2(char* address) {
  return submit([=] {
    const size_t bytes = allocations.at(address), mapped = whole_pages(bytes);
    allocations.erase(address), bytes_in_use -= bytes;
    return munmap(address + bytes - mapped, mapped + 1), SUCCESS;
  });
}

Status cuMemAllocFromPoolAsync(char** address, size_t bytes, void*, Stream*) {
  return has_pools() ? cuMemAlloc_v2(address, bytes) : NOT_SUPPORTED;
}
Status cuMemFreeAsync(char* address, Stream*) {
  return has_pools() ? cuMemFree_v2(address) : NOT_SUPPORTED;
}

Status cuMemHostAlloc(char** address, size_t bytes, unsigned) {
  if (!(*address = static_cast<char*>(std::malloc(bytes)))) return OUT_OF_MEMORY;
  const std::lock_guard lock(pinning);
  pinned[*address] = bytes;
  return SUCCESS;
}

Status cuMemFreeHost(char* address) {
  const std::lock_guard lock(pinning);
  pinned.erase(address);
  return std::free(address), SUCCESS;
}

// Only the type of host memory is asked for, which is 1 if that is pinned.
Status cuPointerGetAttributes(unsigned, int*, unsigned** answers, char* address) {
  const std::lock_guard lock(pinning);
  auto after = pinned.upper_bound(address);
  const bool is_pinned =
      after != pinned.begin() && (--after, address < after->first + after->second);
  return *answers[0] = is_pinned, SUCCESS;
}

Status cuMemsetD8Async(char* target, unsigned char value, size_t bytes, Stream*) {
  return submit(filling(target, value, bytes));
}

Status cuMemcpyDtoDAsync_v2(char* target, char* source, size_t bytes, Stream*) {
  return submit(copying(target, true, source, true, bytes));
}
Status cuMemcpyHtoDAsync_v2(char* target, char* source, size_t bytes, Stream*) {
  return submit(copying(target, true, source, false, bytes));
}
Status cuMemcpyDtoHAsync_v2(char* target, char* source, size_t bytes, Stream*) {
  return submit(copying(target, false, source, true, bytes));
}

// An image is a target such as sm_90, and the path of a shared library that compiler.cpp built.
Status cuModuleLoadData(void** module, const char* image) {
  char kind[8];
  long target;
  if (std::sscanf(image, "%7[a-z]_%ld", kind, &target) != 2) return INVALID_VALUE;
  if (!can_run(kind, target)) return NO_BINARY_FOR_GPU;
  return (*module = dlopen(std::strchr(image, ' ') + 1, RTLD_NOW)) ? SUCCESS : INVALID_VALUE;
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

Status cuLaunchKernelEx(const Geometry* geometry, const shim::Entry* entry, char** arguments,
                        void**) {
  return submit(launching(*geometry, entry, arguments));
}

struct KernelNode {
  const shim::Entry* entry;
  Geometry geometry;
  char** arguments;
};

struct MemsetNode {
  char* target;
  size_t pitch;
  unsigned value, element_size;
  size_t width, height;
};

struct MemcpyNode {
  struct {
    size_t place[4], memory_type;
    char *host, *device, *array, *reserved;
    size_t pitch, height;
  } source, target;
  size_t width, height, depth;
};

struct Edge {
  unsigned char from_port, to_port, type, reserved[5];
};

Status cuGraphCreate(Graph** graph, unsigned) { return *graph = new Graph, SUCCESS; }
Status cuGraphDestroy(Graph* graph) { return delete graph, SUCCESS; }

Status cuGraphAddKernelNode_v2(Node** node, Graph* graph, void*, size_t, const KernelNode* kernel) {
  const Work work = launching(kernel->geometry, kernel->entry, kernel->arguments);
  return *node = &graph->emplace_back(Node{work, true}), SUCCESS;
}

Status cuGraphAddMemsetNode(Node** node, Graph* graph, void*, size_t, const MemsetNode* fill,
                            void*) {
  const Work work =
      filling(fill->target, fill->value, fill->element_size * fill->width * fill->height);
  return *node = &graph->emplace_back(Node{work, false}), SUCCESS;
}

Status cuGraphAddMemcpyNode(Node** node, Graph* graph, void*, size_t, const MemcpyNode* copy,
                            void*) {
  const Work work = copying(copy->target.device, true, copy->source.device, true,
                            copy->width * copy->height * copy->depth);
  return *node = &graph->emplace_back(Node{work, false}), SUCCESS;
}

Status cuGraphAddDependencies(Graph*, Node** from, Node** to, size_t) {
  return (*to)->before = *from, SUCCESS;
}

// A programmatic edge needs CUDA 12.3, and may join only kernels.
Status cuGraphAddDependencies_v2(Graph* graph, Node** from, Node** to, const Edge* edge, size_t) {
  if (setting("SHIM_DRIVER_VERSION", 13000) < 12030) return NOT_SUPPORTED;
  if (edge->type && !(edge->from_port && (*from)->is_kernel && (*to)->is_kernel))
    return INVALID_VALUE;
  return cuGraphAddDependencies(graph, from, to, 1);
}

// The nodes will run in turn, which a real driver does only if each depends on the one before.
Status cuGraphInstantiateWithFlags(Graph** executable, Graph* graph, unsigned long long) {
  for (size_t i = 1; i < graph->size(); ++i)
    if ((*graph)[i].before != &(*graph)[i - 1]) return INVALID_VALUE;
  return *executable = new Graph(*graph), SUCCESS;
}
Status cuGraphExecDestroy(Graph* graph) { return delete graph, SUCCESS; }

Status cuGraphLaunch(Graph* graph, Stream*) {
  return submit([=] {
    for (Node& node : *graph)
      if (const Status status = node.work()) return status;
    return SUCCESS;
  });
}

}  // extern "C"
