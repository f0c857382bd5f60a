// What a kernel compiled for the host needs from the shim, and what it offers in return.
#pragma once

namespace shim {

// What a multiprocessor holds: as on Turing, which has the least.
constexpr unsigned RESIDENT_THREADS = 1024, RESIDENT_BLOCKS = 16;

constexpr unsigned WARP = 32;

// What the lanes of a warp gave in an exchange.
struct Exchanged {
  unsigned long long values[WARP];
  // The lanes that took part and gave anything but zero.
  unsigned nonzero;
};

struct Dim {
  unsigned x;
};

struct Runtime {
  Dim thread, block, threads, grid;
  // Waits for the lanes in the mask.
  const Exchanged* (*exchange)(unsigned mask, unsigned long long value);
  void (*barrier)();
  // Lets the other warps run.
  void (*give_way)();
  // The block's dynamic shared memory.
  void* shared;
};

struct Entry {
  void (*run)(void** arguments);
  const unsigned long* argument_sizes;
  unsigned argument_count;
  Runtime** runtime;
  // The file and the expression that it was compiled from.
  const char* description;
};

}  // namespace shim
