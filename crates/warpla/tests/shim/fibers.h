// Runs a grid on one host thread. Each CUDA thread is a fiber that yields at barriers and shuffles.
#pragma once
#include <setjmp.h>
#include <ucontext.h>

#include <cstdio>
#include <vector>

#include "runtime.h"

namespace shim {

constexpr unsigned WARP = 32, MOST_THREADS = 1024;

class Scheduler {
 public:
  static Scheduler& instance() {
    static Scheduler& scheduler = *new Scheduler;
    return scheduler;
  }

  // False if some threads wait for others that will never come.
  bool run(const Entry& entry, unsigned blocks, unsigned threads, unsigned shared_bytes,
           void** arguments) {
    std::vector<char> shared;
    threads_ = threads;
    kernel_ = entry.run, arguments_ = arguments, *entry.runtime = &runtime_;
    runtime_.grid.x = blocks, runtime_.threads.x = threads;
    // A missing barrier shows in only one order of threads, so launches take either at random.
    random_ = random_ * 6364136223846793005ull + 1442695040888963407ull;
    const bool backwards = random_ >> 63;
    for (unsigned block = 0; block < blocks; ++block) {
      runtime_.block.x = backwards ? blocks - 1 - block : block;
      shared.assign(shared_bytes, char(0xff)), runtime_.shared = shared.data();
      if (!run_block(backwards)) {
        std::fprintf(stderr, "shim: deadlock in block %u of %s\n", runtime_.block.x,
                     entry.description);
        for (Fiber& fiber : fibers_) fiber.started = false;
        return false;
      }
    }
    return true;
  }

 private:
  enum State { READY, IN_EXCHANGE, AT_BARRIER, FINISHED };
  static constexpr unsigned STACK = 64 << 10;
  // A warp gives way after this many turns, in case it spins on another.
  static constexpr unsigned TURNS = 256;
  // Every lane reads a result before its next turn, and a turn completes at most 32 exchanges.
  static constexpr unsigned RESULTS = 2 * WARP + 1;

  struct Fiber {
    jmp_buf context;
    std::vector<char> stack;
    bool started = false;
    State state;
    unsigned mask;
    const unsigned long long* result;
  };

  struct Warp {
    unsigned long long given[WARP], results[RESULTS][WARP];
    unsigned waiting, next_result;
  };

  bool run_block(bool backwards) {
    wake_all();
    for (Warp& warp : warps_) warp.waiting = 0;
    finished_ = at_barrier_ = 0;
    while (finished_ < threads_) {
      bool moved = false;
      // Each warp runs as far ahead as it can, which is the worst case for a missing barrier.
      for (unsigned first = 0; first < threads_; first += WARP)
        for (unsigned turn = 0; turn < TURNS && give_turn(first, backwards); ++turn) moved = true;
      if (!moved) return false;
    }
    return true;
  }

  void wake_all() {
    for (unsigned thread = 0; thread < threads_; ++thread) fibers_[thread].state = READY;
  }

  bool give_turn(unsigned first, bool backwards) {
    bool moved = false;
    for (unsigned position = first; position < first + WARP; ++position) {
      const unsigned thread = backwards ? threads_ - 1 - position : position;
      if (fibers_[thread].state == READY) resume(thread), moved = true;
    }
    return moved;
  }

  // swapcontext makes a system call, so it is used only to start a fiber.
  [[gnu::noinline]] void resume(unsigned thread) {
    runtime_.thread.x = thread;
    if (_setjmp(home_)) return;
    Fiber& fiber = current();
    if (fiber.started) _longjmp(fiber.context, 1);
    fiber.started = true, fiber.stack.resize(STACK);
    ucontext_t context;
    getcontext(&context);
    context.uc_stack.ss_sp = fiber.stack.data(), context.uc_stack.ss_size = STACK;
    makecontext(&context, run_kernels, 0);
    setcontext(&context);
  }

  Fiber& current() { return fibers_[runtime_.thread.x]; }

  [[gnu::noinline]] void yield() {
    if (!_setjmp(current().context)) _longjmp(home_, 1);
  }

  static void run_kernels() {
    for (Scheduler& self = instance();; self.yield()) {
      self.kernel_(self.arguments_);
      self.current().state = FINISHED, ++self.finished_;
    }
  }

  static const unsigned long long* exchange(unsigned mask, unsigned long long value) {
    Scheduler& self = instance();
    const unsigned lane = self.runtime_.thread.x % WARP;
    Warp& warp = self.warps_[self.runtime_.thread.x / WARP];
    Fiber &fiber = self.current(), *lanes = &fiber - lane;
    warp.given[lane] = value, warp.waiting |= 1u << lane;
    fiber.state = IN_EXCHANGE, fiber.mask = mask;

    bool complete = (warp.waiting & mask) == mask;
    for (unsigned other = 0; complete && other < WARP; ++other)
      complete = !(mask >> other & 1) || lanes[other].mask == mask;
    if (complete) {
      unsigned long long* result = warp.results[warp.next_result++ % RESULTS];
      for (unsigned other = 0; other < WARP; ++other) {
        result[other] = warp.given[other];
        if (mask >> other & 1) lanes[other].state = READY, lanes[other].result = result;
      }
      warp.waiting &= ~mask;
    }
    self.yield();
    return fiber.result;
  }

  static void barrier() {
    Scheduler& self = instance();
    self.current().state = AT_BARRIER;
    if (++self.at_barrier_ == self.threads_) {
      self.at_barrier_ = 0;
      self.wake_all();
    }
    self.yield();
  }

  Runtime runtime_{{}, {}, {}, {}, exchange, barrier, nullptr};
  Fiber fibers_[MOST_THREADS];
  Warp warps_[MOST_THREADS / WARP] = {};
  jmp_buf home_;
  void (*kernel_)(void**);
  void** arguments_;
  unsigned threads_, finished_, at_barrier_;
  unsigned long long random_ = 1;
};

}  // namespace shim
