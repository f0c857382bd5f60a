// Runs a grid on one host thread. A CUDA thread runs on a fiber, and yields at barriers and
// shuffles.
#pragma once
#include <ucontext.h>

#include <cstdio>
#include <cstring>
#include <deque>
#include <memory>
#include <vector>

#include "runtime.h"

// The compiler's own jumps save three words, and take a fraction of the C library's time.
#if defined(__x86_64__) || !defined(__clang__)
using Context = void* [5];
#define SAVE(context) __builtin_setjmp(context)
#define RESTORE(context) __builtin_longjmp(context, 1)
#else
#include <setjmp.h>
using Context = jmp_buf;
#define SAVE(context) _setjmp(context)
#define RESTORE(context) _longjmp(context, 1)
#endif

namespace shim {

constexpr unsigned MOST_THREADS = 1024;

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
    kernel_ = entry.run, arguments_ = arguments, *entry.runtime = &runtime_;
    runtime_.grid.x = blocks, runtime_.threads.x = threads;
    // A missing barrier shows in only one order of threads, so launches take either at random.
    random_ = random_ * 6364136223846793005ull + 1442695040888963407ull;
    backwards_ = random_ >> 63;
    for (unsigned block = 0; block < blocks; ++block) {
      runtime_.block.x = backwards_ ? blocks - 1 - block : block;
      shared.assign(shared_bytes, char(0xff)), runtime_.shared = shared.data();
      if (!run_block()) {
        std::fprintf(stderr, "shim: deadlock in block %u of %s\n", runtime_.block.x,
                     entry.description);
        for (Thread& thread : threads_) thread.fiber = nullptr;
        idle_.clear(), fibers_.clear();
        return false;
      }
    }
    return true;
  }

 private:
  static constexpr unsigned STACK = 64 << 10;
  // A warp gives way after this many turns, in case it spins on another in a way that is not seen.
  static constexpr unsigned TURNS = 256;
  // A warp is taken to spin once the same vote or shuffle has recurred this many times in a row.
  static constexpr unsigned RECURRENCES = 3;
  // Every lane reads a result in its next turn, and a turn completes at most 32 exchanges.
  static constexpr unsigned RESULTS = 2 * WARP + 1;

  struct Fiber {
    Context context;
    // None until it first runs.
    std::unique_ptr<char[]> stack;
  };

  struct Thread {
    // None before it starts, and after it has finished.
    Fiber* fiber;
    unsigned mask;
    const Exchanged* result;
  };

  struct Warp {
    unsigned long long given[WARP];
    Exchanged results[RESULTS];
    // The lanes that can run, and those that are in an exchange.
    unsigned ready, waiting;
    unsigned latest_result, recurrences;
  };

  unsigned warp_count() const { return runtime_.threads.x / WARP; }
  Thread& current() { return threads_[runtime_.thread.x]; }

  bool run_block() {
    for (unsigned warp = 0; warp < warp_count(); ++warp) warps_[warp].waiting = 0;
    wake_all();
    finished_ = at_barrier_ = left_in_turn_ = 0;
    warp_ = backwards_ ? warp_count() - 1 : 0, turns_left_ = TURNS;
    pick_next();
    change(home_, fiber_of_current());
    return finished_ == runtime_.threads.x;
  }

  void wake_all() {
    for (unsigned warp = 0; warp < warp_count(); ++warp) warps_[warp].ready = ~0u;
  }

  // Makes the next thread the current one, unless none can run. In a turn, each ready lane runs
  // once. Each warp runs as far ahead as it can, which is the worst case for a missing barrier.
  bool pick_next() {
    for (unsigned passed = 0; !left_in_turn_; ++passed) {
      if (turns_left_ > 0 && warps_[warp_].ready) {
        left_in_turn_ = warps_[warp_].ready, --turns_left_;
      } else if (passed == warp_count()) {
        return false;
      } else {
        warp_ = (warp_ + (backwards_ ? warp_count() - 1 : 1)) % warp_count(), turns_left_ = TURNS;
      }
    }
    const unsigned lane =
        backwards_ ? WARP - 1 - __builtin_clz(left_in_turn_) : __builtin_ctz(left_in_turn_);
    left_in_turn_ &= ~(1u << lane), warps_[warp_].ready &= ~(1u << lane);
    runtime_.thread.x = warp_ * WARP + lane;
    return true;
  }

  Fiber& fiber_of_current() {
    Fiber*& fiber = current().fiber;
    if (fiber) return *fiber;
    if (idle_.empty()) return *(fiber = &fibers_.emplace_back());
    fiber = idle_.back(), idle_.pop_back();
    return *fiber;
  }

  [[gnu::noinline]] void change(Fiber& from, Fiber& to) {
    if (!SAVE(from.context)) resume(to);
  }

  [[gnu::noinline]] void resume(Fiber& fiber) {
    if (fiber.stack || &fiber == &home_) RESTORE(fiber.context);
    start(fiber);
  }

  // setcontext makes a system call, so it is used only to start a fiber.
  [[gnu::noinline]] static void start(Fiber& fiber) {
    fiber.stack.reset(new char[STACK]);
    ucontext_t context;
    getcontext(&context);
    context.uc_stack.ss_sp = fiber.stack.get(), context.uc_stack.ss_size = STACK;
    makecontext(&context, run_threads, 0);
    setcontext(&context);
  }

  void yield() {
    Fiber& own = *current().fiber;
    change(own, pick_next() ? fiber_of_current() : home_);
  }

  // A fiber whose thread has finished takes the next that starts. So threads that never yield all
  // run on one stack, with no jumps.
  static void run_threads() {
    Scheduler& self = instance();
    for (Fiber& own = *self.current().fiber;;) {
      self.kernel_(self.arguments_);
      self.current().fiber = nullptr, ++self.finished_;
      self.idle_.push_back(&own);
      Fiber& next = self.pick_next() ? self.fiber_of_current() : self.home_;
      if (&next != &own) self.change(own, next);
    }
  }

  static const Exchanged* exchange(unsigned mask, unsigned long long value) {
    Scheduler& self = instance();
    const unsigned lane = self.runtime_.thread.x % WARP;
    Warp& warp = self.warps_[self.warp_];
    Thread& thread = self.current();
    warp.given[lane] = value, warp.waiting |= 1u << lane, thread.mask = mask;
    if ((warp.waiting & mask) == mask) self.complete(warp, &thread - lane, mask);
    self.yield();
    return thread.result;
  }

  // Ends the exchange of the lanes in the mask, unless one of them is in another.
  void complete(Warp& warp, Thread* lanes, unsigned mask) {
    for (unsigned rest = mask; rest; rest &= rest - 1)
      if (lanes[__builtin_ctz(rest)].mask != mask) return;
    const Exchanged& before = warp.results[warp.latest_result];
    Exchanged& result = warp.results[warp.latest_result = (warp.latest_result + 1) % RESULTS];
    std::memcpy(result.values, warp.given, sizeof warp.given);
    result.nonzero = 0;
    for (unsigned rest = mask; rest; rest &= rest - 1) {
      const unsigned lane = __builtin_ctz(rest);
      result.nonzero |= unsigned(warp.given[lane] != 0) << lane, lanes[lane].result = &result;
    }
    warp.waiting &= ~mask, warp.ready |= mask;
    const bool recurs = result.nonzero && result.nonzero == before.nonzero &&
                        !std::memcmp(result.values, before.values, sizeof result.values);
    warp.recurrences = recurs ? warp.recurrences + 1 : 0;
    if (warp.recurrences >= RECURRENCES) turns_left_ = 0;
  }

  static void barrier() {
    Scheduler& self = instance();
    if (++self.at_barrier_ == self.runtime_.threads.x) {
      self.at_barrier_ = 0;
      self.wake_all();
    }
    self.yield();
  }

  static void give_way() {
    Scheduler& self = instance();
    self.warps_[self.warp_].ready |= 1u << self.runtime_.thread.x % WARP, self.turns_left_ = 0;
    self.yield();
  }

  Runtime runtime_{{}, {}, {}, {}, exchange, barrier, give_way, nullptr};
  Thread threads_[MOST_THREADS] = {};
  Warp warps_[MOST_THREADS / WARP] = {};
  // The caller of a launch.
  Fiber home_;
  // They stay where they are as it grows.
  std::deque<Fiber> fibers_;
  std::vector<Fiber*> idle_;
  void (*kernel_)(void**);
  void** arguments_;
  unsigned finished_, at_barrier_;
  // The warp that runs, its lanes that have yet to run in this turn, and its further turns.
  unsigned warp_, left_in_turn_, turns_left_;
  bool backwards_;
  unsigned long long random_ = 1;
};

}  // namespace shim
