/* Support code that is linked, without instrumentation, into every build of C kernels. It exposes their coverage
 * counters, logs the operands of comparisons and divisions, and checks for leaks.
 *
 * LeakSanitizer cannot be used inside Python, whose own allocator hides the pointers to much of the heap. So we
 * record the blocks that are allocated during a call. A block that the kernel allocated is a leak if, after the call,
 * it cannot be reached from the library's variables. A cache in a static variable is therefore not a leak.
 */
#define _GNU_SOURCE
#include <link.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int __sanitizer_install_malloc_and_free_hooks(void (*)(const void *, size_t), void (*)(const void *));
size_t __asan_get_alloc_stack(const void *block, void **trace, size_t size, int *thread);

/* The library is linked without the C runtime's start files, which would define this for C++ destructors. */
__attribute__((weak, visibility("hidden"))) void *__dso_handle = &__dso_handle;

extern uint8_t __start___sancov_cntrs[] __attribute__((weak, visibility("hidden")));
extern uint8_t __stop___sancov_cntrs[] __attribute__((weak, visibility("hidden")));

uint8_t *onnxfuzz_counters(size_t *count) {
    *count = (size_t)(__stop___sancov_cntrs - __start___sancov_cntrs);
    return __start___sancov_cntrs;
}

/* Keep this layout in step with operands.py. */
static struct {
    uint32_t count, unused;
    struct {
        uint32_t site, form;
        uint64_t left, right;
    } entry[];
} *operand_log;
static size_t log_capacity;
enum { DIVIDES = 1 << 8, SIGNED = 1 << 9, HITS_PER_SITE = 4 };
static uint8_t site_hits[1 << 16];
extern const char __ehdr_start[] __attribute__((visibility("hidden")));

/* Start logging the operands of comparisons and divisions, or stop if `log` is NULL. */
void onnxfuzz_watch_operands(void *log, size_t bytes) {
    memset(site_hits, 0, sizeof site_hits);
    operand_log = log;
    log_capacity = (bytes - sizeof *operand_log) / sizeof *operand_log->entry;
}

static void log_operands(const void *caller, uint32_t form, uint64_t left, uint64_t right, size_t limit) {
    const uint32_t site = (uint32_t)((const char *)caller - __ehdr_start);
    uint8_t *hits = &site_hits[site / 4 % sizeof site_hits];
    if (*hits >= limit) {
        return;
    }
    ++*hits;
    const uint32_t slot = __atomic_fetch_add(&operand_log->count, 1, __ATOMIC_RELAXED);
    if (slot < log_capacity) {
        operand_log->entry[slot].site = site;
        operand_log->entry[slot].left = left;
        operand_log->entry[slot].right = right;
        operand_log->entry[slot].form = form | SIGNED;
    }
}

/* The callbacks of -fsanitize-coverage=trace-cmp,trace-div. const_cmp gets the constant first, so it is swapped. */
#define TRACE(name, parameters, form, left, right)                                          \
    __attribute__((visibility("hidden"))) void __sanitizer_cov_trace_##name parameters {   \
        if (operand_log) {                                                                  \
            log_operands(__builtin_return_address(0), form, left, right, HITS_PER_SITE);    \
        }                                                                                   \
    }
#define TRACE_CMP(bytes, bits)                                              \
    TRACE(cmp##bytes, (uint##bits##_t a, uint##bits##_t b), bits, a, b)     \
    TRACE(const_cmp##bytes, (uint##bits##_t a, uint##bits##_t b), bits, b, a)
TRACE_CMP(1, 8)
TRACE_CMP(2, 16)
TRACE_CMP(4, 32)
TRACE_CMP(8, 64)
TRACE(div4, (uint32_t divisor), 32 | DIVIDES, 0, divisor)
TRACE(div8, (uint64_t divisor), 64 | DIVIDES, 0, divisor)

/* `cases` holds the number of cases, their width in bits, and then their values. */
__attribute__((visibility("hidden"))) void __sanitizer_cov_trace_switch(uint64_t value, const uint64_t *cases) {
    for (uint64_t i = 0; operand_log && i < cases[0]; i++) {
        log_operands(__builtin_return_address(0), cases[1], value, cases[2 + i], cases[0] < 64 ? cases[0] : 64);
    }
}

enum { CAPACITY = 1024, DEPTH = 16 };

/* An address is stored inverted, so that this table does not count as a pointer to its block. */
static struct {
    uintptr_t inverted;
    size_t size;
    bool reached;
} blocks[CAPACITY];
static size_t block_count;
static bool overflowed, busy;
static _Thread_local bool watching __attribute__((tls_model("initial-exec")));

static void lock(void) {
    while (__atomic_test_and_set(&busy, __ATOMIC_ACQUIRE)) {
    }
}

static void unlock(void) { __atomic_clear(&busy, __ATOMIC_RELEASE); }

static void on_malloc(const void *block, size_t size) {
    if (!watching) {
        return;
    }
    lock();
    if (block_count == CAPACITY) {
        overflowed = true;
    } else {
        blocks[block_count].inverted = ~(uintptr_t)block;
        blocks[block_count++].size = size;
    }
    unlock();
}

static void on_free(const void *block) {
    if (!block_count) {
        return;
    }
    lock();
    for (size_t i = block_count; i-- > 0;) {
        if (blocks[i].inverted == ~(uintptr_t)block) {
            blocks[i] = blocks[--block_count];
            break;
        }
    }
    unlock();
}

static void mark_from(uintptr_t start, size_t size) {
    const uintptr_t word = sizeof(uintptr_t);
    for (uintptr_t at = (start + word - 1) & ~(word - 1); at + word <= start + size; at += word) {
        const uintptr_t value = *(const uintptr_t *)at;
        for (size_t i = 0; value && i < block_count; i++) {
            if (!blocks[i].reached && value - ~blocks[i].inverted <= blocks[i].size) {
                blocks[i].reached = true;
                mark_from(~blocks[i].inverted, blocks[i].size);
            }
        }
    }
}

static bool holds(const struct dl_phdr_info *module, const void *address) {
    for (int i = 0; i < module->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &module->dlpi_phdr[i];
        if (segment->p_type == PT_LOAD && (uintptr_t)address - module->dlpi_addr - segment->p_vaddr < segment->p_memsz) {
            return true;
        }
    }
    return false;
}

static int find_self(struct dl_phdr_info *module, size_t size, void *self) {
    (void)size;
    *(struct dl_phdr_info *)self = *module;
    return holds(module, &block_count);
}

static void check_leaks(void) {
    struct dl_phdr_info self;
    dl_iterate_phdr(find_self, &self);
    for (size_t i = 0; i < block_count; i++) {
        blocks[i].reached = false;
    }
    for (int i = 0; i < self.dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &self.dlpi_phdr[i];
        if (segment->p_type == PT_LOAD && segment->p_flags & PF_W) {
            mark_from(self.dlpi_addr + segment->p_vaddr, segment->p_memsz);
        } else if (segment->p_type == PT_TLS && self.dlpi_tls_data) {
            mark_from((uintptr_t)self.dlpi_tls_data, segment->p_memsz);
        }
    }
    for (size_t i = 0; i < block_count; i++) {
        void *trace[DEPTH];
        int thread;
        if (blocks[i].reached) {
            continue;
        }
        /* Frame 0 is the allocator. What libc allocates for itself, such as printf's buffer, is not ours. */
        const size_t depth = __asan_get_alloc_stack((const void *)~blocks[i].inverted, trace, DEPTH, &thread);
        if (depth < 2 || !holds(&self, trace[1])) {
            continue;
        }
        fprintf(stderr, "ERROR: onnxfuzz: memory-leak of %zu byte(s) allocated from:\n", blocks[i].size);
        for (size_t frame = 1; frame < depth && holds(&self, trace[frame]); frame++) {
            fprintf(stderr, "    #%zu %p  (%s+0x%zx)\n", frame - 1, trace[frame], self.dlpi_name,
                    (size_t)((uintptr_t)trace[frame] - self.dlpi_addr));
        }
        fputs("Found by onnxfuzz's stand-in for LeakSanitizer.\n", stderr);
        abort();
    }
}

__attribute__((constructor)) static void install_hooks(void) {
    __sanitizer_install_malloc_and_free_hooks(on_malloc, on_free);
}

typedef int (*kernel)(void *, void *, void *, void *, void *, void *, void *, void *, void *, void *, void *, void *);

/* Every kernel takes at most 12 arguments, all pointers, and the ABI lets a callee ignore those that it lacks. */
int onnxfuzz_call(kernel function, void **a) {
    watching = true;
    const int status = function(a[0], a[1], a[2], a[3], a[4], a[5], a[6], a[7], a[8], a[9], a[10], a[11]);
    watching = false;
    /* Past the table's capacity, a block may be reachable through one that was not recorded. */
    if (block_count && !overflowed) {
        check_leaks();
    }
    return status;
}
