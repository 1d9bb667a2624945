/* The signal handlers of a worker: breakpoints for coverage and for operands, and a record of how it died.
 *
 * It is loaded with ctypes and does not use the Python API, so it works under any interpreter.
 * Breakpoints are for x86-64 only. The record is kept on aarch64 too.
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <execinfo.h>
#include <signal.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/uio.h>
#include <ucontext.h>
#include <unistd.h>

#if defined(__linux__) && defined(__x86_64__)
#define PROGRAM_COUNTER gregs[REG_RIP]
#define STACK_POINTER gregs[REG_RSP]
#elif defined(__linux__) && defined(__aarch64__)
#define PROGRAM_COUNTER pc
#define STACK_POINTER sp
#else
#error "these handlers need Linux on x86-64 or aarch64"
#endif

#define TEXT(name) #name
#define TEXT_OF(macro) TEXT(macro)
/* The digest of this file, by which handlers.py detects a stale build. */
const char onnxfuzz_source[] = TEXT_OF(SOURCE_DIGEST);

enum { INT3 = 0xCC, PAGE = 4096, MAX_LIBRARIES = 64, MAX_FRAMES = 32 };
enum { NO_REGISTER = -1, LIBRARY_BASE = 16, HITS_PER_SITE = 4, SINGLE_STEP = 0x100 };
enum { NO_DIVISION, ZERO_DIVISOR, OVERFLOW };

/* The record of a fatal signal. Keep its layout in step with anatomy.py. */
struct death {
    int32_t signal, code;
    uint64_t address, stack;
    uint32_t division, frames;
    uint8_t instruction[16];
    struct frame {
        uint64_t offset;
        char module[120], symbol[128];
    } frame[MAX_FRAMES];
};

/* The log of blocks that were reached. Keep its layout in step with hits.py. */
struct hits {
    uint32_t count, unused;
    struct {
        uint32_t block, run;
    } log[];
};

/* Keep the next three layouts in step with operands.py. */
struct operand {
    int8_t base, index; /* a register's number, NO_REGISTER or LIBRARY_BASE */
    uint8_t scale, size; /* read `size` bytes at base + index * scale + displacement; if 0, use that sum */
    int64_t displacement;
};
struct site {
    uint32_t library, offset, block, form;
    struct operand left, right;
};
struct operand_log {
    uint32_t count, unused;
    struct {
        uint32_t block, form;
        uint64_t left, right;
    } entry[];
};

static struct library {
    uint8_t *base;
    const uint32_t *offsets; /* sorted */
    uint8_t *original;
    uint32_t count, first; /* `first` is the index of its first block among those of all libraries */
} libraries[MAX_LIBRARIES];
static int library_count;

static struct hits *hits;
static const volatile uint32_t *current_run;
static struct death *death;
static const uint8_t *counters;
static uint8_t *last_counters;
static size_t counter_count;
static struct sigaction next_action[NSIG];

#ifdef __x86_64__
static uint8_t *seen;
static struct watch {
    struct site site;
    uint8_t *address, original, armed, hits;
} *watches; /* sorted by address */
static size_t watch_count, log_capacity;
static struct operand_log *operand_log;
static const int by_number[16] = {REG_RAX, REG_RCX, REG_RDX, REG_RBX, REG_RSP, REG_RBP, REG_RSI, REG_RDI,
                                  REG_R8,  REG_R9,  REG_R10, REG_R11, REG_R12, REG_R13, REG_R14, REG_R15};

/* Return the divisor of the DIV or IDIV at `code`, or 1 if the instruction cannot be decoded. */
static uint64_t divisor(const uint8_t *code, const greg_t *gregs) {
    size_t size = 4;
    uint64_t segment = 0, mask = UINT64_MAX, value = 0;
    for (;; code++) {
        if (*code == 0x66) size = 2;
        else if (*code == 0x67) mask = UINT32_MAX;
        else if (*code == 0x64) __asm__("mov %%fs:0, %0" : "=r"(segment));
        else if ((*code & 0xE7) != 0x26) break; /* the prefixes ES, CS, SS and DS have no effect in 64-bit mode */
    }
    int rex = (*code & 0xF0) == 0x40 ? *code++ : 0;
    if (rex & 8) size = 8;
    if (*code == 0xF6) size = 1;
    else if (*code != 0xF7) return 1;
    int mod = code[1] >> 6, rm = code[1] & 7, extension = (rex & 1) << 3;
    code += 2;
    if (mod == 3) {
        int high_byte = size == 1 && !rex && rm >= 4;
        memcpy(&value, (const uint8_t *)&gregs[by_number[rm - 4 * high_byte + extension]] + high_byte, size);
        return value;
    }
    uint64_t address = 0;
    int base = rm;
    if (rm == 4) {
        int index = (*code >> 3 & 7) | (rex & 2) << 2;
        if (index != 4) address = (uint64_t)gregs[by_number[index]] << (*code >> 6);
        base = *code++ & 7;
    }
    int no_base = mod == 0 && base == 5;
    if (!no_base) address += gregs[by_number[base + extension]];
    else if (rm == 5) address = (uint64_t)code + 4;
    int32_t displacement = mod == 1 ? (int8_t)*code : 0;
    if (mod == 2 || no_base) memcpy(&displacement, code, 4);
    memcpy(&value, (const void *)(segment + ((address + displacement) & mask)), size);
    return value;
}
#endif

static void add_frame(const void *address) {
    struct frame *frame = &death->frame[death->frames];
    Dl_info info;
    memset(frame, 0, sizeof *frame);
    if (dladdr(address, &info) && info.dli_fname) {
        const char *slash = strrchr(info.dli_fname, '/');
        frame->offset = (const char *)address - (const char *)info.dli_fbase;
        strncpy(frame->module, slash ? slash + 1 : info.dli_fname, sizeof frame->module - 1);
        if (info.dli_sname) strncpy(frame->symbol, info.dli_sname, sizeof frame->symbol - 1);
    }
    death->frames++;
}

/* Fill in the record, safest steps first, because in a damaged process any step may fault or deadlock. */
static void record(const siginfo_t *info, const mcontext_t *registers) {
    const uint8_t *pc = (const uint8_t *)registers->PROGRAM_COUNTER;
    death->code = info->si_code;
    death->address = (uint64_t)info->si_addr;
    death->stack = registers->STACK_POINTER;
    if (counters) memcpy(last_counters, counters, counter_count);
#ifdef __x86_64__ /* On Arm a division does not trap, and anatomy.py has no disassembler. */
    if (info->si_signo == SIGFPE && info->si_code == FPE_INTDIV)
        death->division = divisor(pc, registers->gregs) ? OVERFLOW : ZERO_DIVISOR;
    int ends[2];
    if (pipe(ends) == 0) { /* Copy through a pipe, because write() fails on unreadable memory and does not fault. */
        size_t length = 0;
        while (length < sizeof death->instruction && write(ends[1], pc + length, 1) == 1) length++;
        if (length && read(ends[0], death->instruction, length) < 0) length = 0;
    }
#endif
    add_frame(pc);
    void *stack[MAX_FRAMES + 8];
    int depth = backtrace(stack, MAX_FRAMES + 8), at = 0;
    while (at < depth && stack[at] != pc) at++;
    while (++at < depth && death->frames < MAX_FRAMES) add_frame(stack[at]);
}

static void on_death(int number, siginfo_t *info, void *context) {
    int32_t none = 0;
    static _Thread_local __attribute__((tls_model("initial-exec"))) int recorder;
    if (__atomic_compare_exchange_n(&death->signal, &none, number, 0, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST)) {
        recorder = 1;
        alarm(2);
        record(info, &((ucontext_t *)context)->uc_mcontext);
        alarm(0);
    } else if (!recorder) {
        sleep(2); /* Several threads often fault together: let the first finish. */
    }
    sigaction(number, &next_action[number], NULL);
    /* A hardware fault recurs when the handler returns. Any other signal must be raised again. */
    if (info->si_code <= 0 || number == SIGTRAP) raise(number);
}

#ifdef __x86_64__
static uint64_t value_of(const struct operand *operand, const greg_t *gregs, const uint8_t *library) {
    uint64_t sum = operand->displacement, value = 0;
    if (operand->base == LIBRARY_BASE) sum += (uint64_t)library;
    else if (operand->base != NO_REGISTER) sum += gregs[by_number[operand->base]];
    if (operand->index != NO_REGISTER) sum += gregs[by_number[operand->index]] * operand->scale;
    if (!operand->size) return sum;
    /* A bad address must not fault in this handler. The watched instruction will fault on it next. */
    process_vm_readv(getpid(), &(struct iovec){&value, operand->size}, 1, &(struct iovec){(void *)sum, operand->size}, 1, 0);
    return value;
}

static int by_address(const void *a, const void *b) {
    const uint8_t *left = ((const struct watch *)a)->address, *right = ((const struct watch *)b)->address;
    return (left > right) - (left < right);
}

static void arm_watch(struct watch *watch) {
    watch->original = *watch->address;
    watch->armed = 1;
    __atomic_store_n(watch->address, INT3, __ATOMIC_SEQ_CST);
}

static void log_operands(const struct site *site, const greg_t *gregs) {
    uint32_t slot = __atomic_fetch_add(&operand_log->count, 1, __ATOMIC_RELAXED);
    if (slot >= log_capacity) return;
    operand_log->entry[slot].block = site->block;
    operand_log->entry[slot].left = value_of(&site->left, gregs, libraries[site->library].base);
    operand_log->entry[slot].right = value_of(&site->right, gregs, libraries[site->library].base);
    operand_log->entry[slot].form = site->form;
}

/* A watched instruction is logged, restored, run as a single step, and then given its breakpoint again. */
static void on_trap(int number, siginfo_t *info, void *context) {
    static _Thread_local __attribute__((tls_model("initial-exec"))) struct watch *stepped;
    greg_t *gregs = ((ucontext_t *)context)->uc_mcontext.gregs, *pc = &gregs[REG_RIP];
    if (info->si_code == TRAP_TRACE && stepped) {
        gregs[REG_EFL] &= ~SINGLE_STEP;
        arm_watch(stepped);
        stepped = NULL;
        return;
    }
    struct watch key = {.address = (uint8_t *)*pc - 1};
    struct watch *watch = info->si_code > 0 ? bsearch(&key, watches, watch_count, sizeof key, by_address) : NULL;
    if (watch && __atomic_exchange_n(&watch->armed, 0, __ATOMIC_SEQ_CST)) {
        int error = errno;
        *watch->address = watch->original; /* If this byte is a coverage breakpoint, it traps next. */
        *pc -= 1;
        log_operands(&watch->site, gregs);
        if (++watch->hits < HITS_PER_SITE) {
            gregs[REG_EFL] |= SINGLE_STEP;
            stepped = watch;
        }
        errno = error;
        return;
    }
    for (struct library *library = libraries; library < libraries + library_count; library++) {
        uint64_t offset = *pc - 1 - (uint64_t)library->base;
        uint32_t low = 0, high = library->count;
        while (low < high) {
            uint32_t middle = low + (high - low) / 2;
            if (library->offsets[middle] < offset) low = middle + 1;
            else high = middle;
        }
        if (info->si_code <= 0 || low == library->count || library->offsets[low] != offset) continue;
        /* Several threads may hit one breakpoint. Each restores the byte and resumes, and one logs the block. */
        library->base[offset] = library->original[low];
        *pc -= 1;
        if (!__atomic_exchange_n(&seen[library->first + low], 1, __ATOMIC_RELAXED)) {
            uint32_t slot = __atomic_fetch_add(&hits->count, 1, __ATOMIC_RELAXED);
            hits->log[slot].block = library->first + low;
            hits->log[slot].run = *current_run;
        }
        return;
    }
    if (watch) *pc -= 1; /* Another thread has just taken the breakpoint away. */
    else on_death(number, info, context);
}
#else
#define on_trap on_death
#endif

/* Install the handlers. With `cpuid_masked`, SIGILL stays with the handler in cpuid.py. */
void onnxfuzz_watch(const uint32_t *run, struct death *shared, int cpuid_masked) {
    static const int fatal[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT, SIGSYS, SIGTRAP};
    static char spare_stack[1 << 18];
    void *frame;
    current_run = run;
    death = shared;
    backtrace(&frame, 1); /* The first call loads the unwinder, which a handler cannot do. */
    sigaltstack(&(stack_t){.ss_sp = spare_stack, .ss_size = sizeof spare_stack}, NULL);
    /* Chain to a sanitizer's handler, which prints its report. Any other handler would only delay the exit. */
    int sanitized = dlsym(RTLD_DEFAULT, "__sanitizer_print_stack_trace") != NULL;
    for (size_t i = 0; i < sizeof fatal / sizeof *fatal; i++) {
        if (fatal[i] == SIGILL && cpuid_masked) continue;
        struct sigaction action = {.sa_flags = SA_SIGINFO | SA_ONSTACK};
        action.sa_sigaction = fatal[i] == SIGTRAP ? on_trap : on_death;
        sigaction(fatal[i], &action, sanitized ? &next_action[fatal[i]] : NULL);
    }
}

/* Have a dying worker copy its inline counters to `shared`. */
void onnxfuzz_keep_counters(const uint8_t *live, size_t count, uint8_t *shared) {
    counters = live;
    counter_count = count;
    last_counters = shared;
}

#ifdef __x86_64__
/* Put a breakpoint on each block of one library. `offsets` must stay alive. Returns 0 or an errno. */
int onnxfuzz_arm(struct hits *log, uint8_t *map, uint8_t *base, const uint32_t *offsets, uint32_t count,
                 uint32_t first) {
    uint8_t *original = malloc(count);
    if (!original || library_count == MAX_LIBRARIES) return ENOMEM;
    for (uint32_t i = 0; i < count;) {
        size_t start = offsets[i] / PAGE, end = start;
        while (i < count && offsets[i] / PAGE <= end) end = offsets[i++] / PAGE + 1;
        if (mprotect(base + start * PAGE, (end - start) * PAGE, PROT_READ | PROT_WRITE | PROT_EXEC)) return errno;
    }
    hits = log;
    seen = map;
    for (uint32_t i = 0; i < count; i++) original[i] = base[offsets[i]];
    libraries[library_count++] = (struct library){base, offsets, original, count, first};
    for (uint32_t i = 0; i < count; i++) base[offsets[i]] = INT3;
    return 0;
}
#endif

/* In the parent, remove the breakpoints that workers have hit, so that the next one is not stopped by them. */
void onnxfuzz_catch_up(void) {
    static uint32_t done;
    for (; hits && done < hits->count; done++)
        for (struct library *library = libraries; library < libraries + library_count; library++) {
            uint32_t i = hits->log[done].block - library->first;
            if (i < library->count) library->base[library->offsets[i]] = library->original[i];
        }
}

static volatile sig_atomic_t child_fault;

static void on_child(int number, siginfo_t *info, void *context) {
    (void)number, (void)context;
    /* A shell between the child and us exits with 128 plus the signal. */
    int cause = info->si_code == CLD_EXITED ? info->si_status - 128 : info->si_status;
    if (cause == SIGILL || cause == SIGTRAP || cause == SIGABRT || cause == SIGBUS || cause == SIGFPE || cause == SIGSEGV)
        child_fault = cause;
}

/* Return the signal of a child that has crashed since the first call, or 0. The child is not reaped. If the
   runtime handles SIGCHLD itself, its handler is kept and the result is always 0. */
int onnxfuzz_crashed_child(void) {
    static int watching;
    if (!watching) {
        struct sigaction old, ours = {.sa_sigaction = on_child, .sa_flags = SA_SIGINFO | SA_RESTART | SA_NOCLDSTOP};
        if (!sigaction(SIGCHLD, NULL, &old) && old.sa_handler == SIG_DFL) sigaction(SIGCHLD, &ours, NULL);
        watching = 1;
    }
    return child_fault;
}

#ifdef __x86_64__
/* Replace the set of instructions whose operands are logged. Their libraries must be armed already. */
void onnxfuzz_watch_operands(const struct site *sites, size_t count, struct operand_log *log, size_t bytes) {
    for (struct watch *watch = watches; watch < watches + watch_count; watch++)
        if (watch->armed) *watch->address = watch->original;
    watch_count = 0;
    free(watches);
    if (!(watches = calloc(count, sizeof *watches))) return;
    operand_log = log;
    log_capacity = (bytes - sizeof *log) / sizeof *log->entry;
    for (size_t i = 0; i < count; i++) {
        watches[i].site = sites[i];
        watches[i].address = libraries[sites[i].library].base + sites[i].offset;
    }
    qsort(watches, count, sizeof *watches, by_address);
    watch_count = count;
    for (size_t i = 0; i < count; i++) arm_watch(&watches[i]);
}
#endif

void onnxfuzz_disarm(void) {
    for (struct library *library = libraries; library < libraries + library_count; library++)
        for (uint32_t i = 0; i < library->count; i++) library->base[library->offsets[i]] = library->original[i];
}
