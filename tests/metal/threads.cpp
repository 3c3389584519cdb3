// Runs a dispatch, one threadgroup after another. Each thread of a group is a coroutine, which runs on until it
// comes to a barrier or ends. So a missing barrier gives wrong values, in one order of the threads or the other.

typedef unsigned int uint;
typedef unsigned long ulong;
typedef void (*Kernel)(void** buffers, uint id, uint groups);

// Leaves one stack for another. The C library's swapcontext makes a system call each time.
extern "C" __attribute__((visibility("hidden"))) void switch_stack(void*** from, void** to);
asm(".text; switch_stack:"
    "push %rbx; push %rbp; push %r12; push %r13; push %r14; push %r15;"
    "mov %rsp, (%rdi); mov %rsi, %rsp;"
    "pop %r15; pop %r14; pop %r13; pop %r12; pop %rbp; pop %rbx; ret");

namespace {

const int MOST_THREADS = 1024, STACK_WORDS = 16392, SAVED_REGISTERS = 6, ENDED = -1;

alignas(16) void* stacks[MOST_THREADS][STACK_WORDS];
void **tops[MOST_THREADS], **scheduler;
struct {
    Kernel kernel;
    void** buffers;
    uint groups, id, lane;
    bool first;  // of its group to run
    int stopped_at;
} now;

void stop(int where) {
    now.stopped_at = where;
    switch_stack(&tops[now.lane], scheduler);
}

void run_thread() {
    now.kernel(now.buffers, now.id, now.groups);
    stop(ENDED);
}

// Return whether all threads stopped at the same barriers.
bool run_group(uint group, uint block, bool backward) {
    for (uint lane = 0; lane < block; lane++) {
        void** entry = &stacks[lane][STACK_WORDS - 2];  // aligned as after a call
        *entry = (void*)run_thread;
        tops[lane] = entry - SAVED_REGISTERS;
    }
    for (int where = 0; where != ENDED;) {
        for (uint turn = 0; turn < block; turn++) {
            now.first = !turn, now.lane = backward ? block - 1 - turn : turn, now.id = group * block + now.lane;
            switch_stack(&scheduler, tops[now.lane]);
            if (turn && now.stopped_at != where) return false;
            where = now.stopped_at;
        }
    }
    return true;
}

}  // namespace

extern "C" {

void metal_barrier(int line) { stop(line); }

// Threadgroup memory starts with arbitrary contents. These are NaNs.
void metal_spoil(void* memory, ulong size) {
    if (now.first) __builtin_memset(memory, 0xFF, size);
}

// Subnormal operands and results are flushed. Returns whether the threads of each group kept together.
bool metal_dispatch(Kernel kernel, void** buffers, uint groups, uint block, bool backward) {
    const uint flush_to_zero = 1 << 15, denormals_are_zero = 1 << 6, before = __builtin_ia32_stmxcsr();
    bool together = true;
    now.kernel = kernel, now.buffers = buffers, now.groups = groups;
    __builtin_ia32_ldmxcsr(before | flush_to_zero | denormals_are_zero);
    for (uint group = 0; together && group < groups; group++) together = run_group(group, block, backward ^ group & 1);
    __builtin_ia32_ldmxcsr(before);
    return together;
}

}
