// Runs a kernel one block at a time, with a fiber for each thread.
//
// Each warp runs alone as far as the next block barrier, and each lane as far as the next warp
// operation, which is the largest divergence that a GPU permits. This file is built without
// sanitizers, and tells TSan of exactly the orderings that CUDA promises within a block.

#define SCHEDULER
#include "cuda.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <ucontext.h>

extern "C" {
__attribute__((weak)) void* __tsan_get_current_fiber();
__attribute__((weak)) void* __tsan_create_fiber(unsigned flags);
__attribute__((weak)) void __tsan_switch_to_fiber(void* fiber, unsigned flags);
__attribute__((weak)) void __tsan_acquire(void* clock);
__attribute__((weak)) void __tsan_release(void* clock);
}

Dimension threadIdx, blockIdx, blockDim, gridDim;
void* dynamic_shared;

namespace {

constexpr unsigned MAX_THREADS = 1024, WARP = 32, TSAN_NO_SYNC = 1;
constexpr size_t STACK = 128 * 1024;

struct Fiber {
    void* resume_point[5];
    void* tsan;
    char* stack;
    bool started;
    Wait wait;
    int line;
    unsigned mask;
};

Fiber host, fibers[MAX_THREADS];
void (*kernel)(void**);
void** arguments;
unsigned long long words[2][WARP], shuffle_state;
unsigned round_number, phase_number, poisoned_count;
char block_start, block_end, block_clocks[2], warp_clocks[MAX_THREADS / WARP][2], error[200];
void* poisoned[64];

void acquire(void* clock) { if (__tsan_acquire) __tsan_acquire(clock); }
void release(void* clock) { if (__tsan_release) __tsan_release(clock); }

void poison(void* memory, size_t size) {
    for (size_t i = 0; i < size; i++) ((volatile char*)memory)[i] = 0x5A;
}

void thread_main();

// swapcontext makes a system call each time, so it serves only to start a fiber.
__attribute__((noinline)) void enter(Fiber& to) {
    if (to.started) __builtin_longjmp(to.resume_point, 1);
    to.started = true;
    static ucontext_t context;
    getcontext(&context);
    // Staggered, so that the stacks' tops do not compete for the same cache sets.
    context.uc_stack = {to.stack, 0, STACK - (&to - fibers) % 64 * 320};
    makecontext(&context, thread_main, 0);
    setcontext(&context);
}

__attribute__((noinline)) void switch_fiber(Fiber& from, Fiber& to) {
    if (__tsan_switch_to_fiber) __tsan_switch_to_fiber(to.tsan, TSAN_NO_SYNC);
    if (!__builtin_setjmp(from.resume_point)) enter(to);
}

void thread_main() {
    for (;;) {
        acquire(&block_start);
        kernel(arguments);
        release(&block_end);
        wait_for(FINISHED, 0, ~0u, 0);
    }
}

// 0 to count - 1: in order if the seed was 0, else from a random start in a random direction.
struct Order {
    unsigned count, start = 0;
    bool reversed = false;

    Order(unsigned count) : count(count) {
        if (!shuffle_state) return;
        shuffle_state = shuffle_state * 6364136223846793005ull + 1442695040888963407ull;
        start = (shuffle_state >> 32) % count;
        reversed = shuffle_state >> 31 & 1;
    }
    unsigned operator[](unsigned i) { return ((reversed ? count - 1 - i : i) + start) % count; }
};

bool is_converged(unsigned one, unsigned other) {
    Fiber &a = fibers[one], &b = fibers[other];
    if (a.wait == b.wait && a.line == b.line) return true;
    snprintf(error, sizeof error, "threads %u and %u of block %u diverge, at lines %d and %d",
             one, other, blockIdx.x, a.line, b.line);
    return false;
}

bool run_warp(unsigned first) {
    unsigned count = blockDim.x - first < WARP ? blockDim.x - first : WARP;
    for (round_number = 0;; round_number++) {
        Order lanes(count);
        for (unsigned i = 0; i < count; i++) {
            threadIdx.x = first + lanes[i];
            switch_fiber(host, fibers[threadIdx.x]);
        }
        for (unsigned i = 1; i < count; i++)
            if (!is_converged(first, first + i)) return false;
        if (fibers[first].wait < WARP_BARRIER) return true;
        if (count < WARP || fibers[first].mask != ~0u) {
            snprintf(error, sizeof error, "partial warp operation at line %d", fibers[first].line);
            return false;
        }
    }
}

bool run_block() {
    unsigned count = (blockDim.x + WARP - 1) / WARP;
    for (phase_number = 0;; phase_number++) {
        Order warps(count);
        for (unsigned i = 0; i < count; i++)
            if (!run_warp(warps[i] * WARP)) return false;
        for (unsigned i = 1; i < count; i++)
            if (!is_converged(0, i * WARP)) return false;
        if (fibers[0].wait == FINISHED) return true;
    }
}

void prepare_fibers() {
    host.started = true;
    if (__tsan_get_current_fiber) host.tsan = __tsan_get_current_fiber();
    for (Fiber* fiber = fibers; fiber < fibers + blockDim.x; fiber++) {
        if (fiber->stack) continue;
        fiber->stack = (char*)mmap(0, STACK, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANON, -1, 0);
        if (__tsan_create_fiber) fiber->tsan = __tsan_create_fiber(0);
    }
}

}  // namespace

const unsigned long long* wait_for(Wait kind, int line, unsigned mask, unsigned long long word) {
    Fiber& self = fibers[threadIdx.x];
    self.wait = kind, self.line = line, self.mask = mask;
    // Double-buffered: the first thread to resume must not overwrite the data of the last.
    unsigned long long* exchanged = words[round_number % 2];
    char* clock = kind == BLOCK_BARRIER  ? &block_clocks[phase_number % 2]
                  : kind == WARP_BARRIER ? &warp_clocks[threadIdx.x / WARP][round_number % 2]
                                         : nullptr;
    exchanged[threadIdx.x % WARP] = word;
    if (clock) release(clock);
    switch_fiber(self, host);
    if (clock) acquire(clock);
    return exchanged;
}

void poison_once_per_block(void* memory, unsigned long size) {
    for (unsigned i = 0; i < poisoned_count; i++)
        if (poisoned[i] == memory) return;
    poisoned[poisoned_count++] = memory;
    poison(memory, size);
}

// Returns null, or an error message.
extern "C" const char* run_grid(void (*function)(void**), void** values, unsigned blocks,
                                unsigned threads, unsigned shared_bytes, unsigned seed) {
    kernel = function, arguments = values, shuffle_state = seed;
    gridDim.x = blocks, blockDim.x = threads;
    prepare_fibers();
    dynamic_shared = malloc(shared_bytes);  // Of the exact size, for ASan.
    Order order(blocks);
    bool succeeded = true;
    for (unsigned i = 0; i < blocks && succeeded; i++) {
        blockIdx.x = order[i];
        poisoned_count = 0;
        poison(dynamic_shared, shared_bytes);
        release(&block_start);
        succeeded = run_block();
        acquire(&block_end);
    }
    free(dynamic_shared);
    if (succeeded) return nullptr;
    for (Fiber& fiber : fibers) fiber.started = false;
    return error;
}
