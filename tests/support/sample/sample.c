/* A runtime in miniature. Each function is an operator on int32 vectors, and most have one fault. */
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define OP(name) void name(int32_t *a, int32_t *b, int32_t *y, long n)
#define EACH for (long i = 0; i < n; i++)

OP(Div) { EACH y[i] = a[i] / b[i]; }

static __attribute__((noinline)) int32_t pick(int32_t k, int32_t x) {
    switch (k) {
    case 0: return x + 1;
    case 1: return x * 7;
    case 2: return x ^ 85;
    case 3: return x - 9;
    case 4: return x << 2;
    case 5: return ~x;
    case 6: return 1000 / x;
    default: return 0;
    }
}
OP(Pick) { EACH y[i] = pick(a[i], b[i]); }

static pthread_barrier_t together;
static void *pick_all(void *sum) {
    pthread_barrier_wait(&together);
    for (int k = 0; k < 7; k++) *(int32_t *)sum += pick(k, 10);
    return NULL;
}
OP(Threads) {
    pthread_t threads[n];
    pthread_barrier_init(&together, NULL, n);
    EACH y[i] = 0, pthread_create(&threads[i], NULL, pick_all, &y[i]);
    EACH pthread_join(threads[i], NULL);
}

/* A table among the instructions, whose bytes decode as branches. */
int32_t table_entry(long index);
__asm__(".text\n.type table_entry, @function\ntable_entry:\n.cfi_startproc\n"
        "lea 1f(%rip), %rax\nmov (%rax,%rdi,4), %eax\nret\n"
        "1: .long 0x00740074, 0x00750075\nret\n.cfi_endproc\n");
OP(Table) { EACH y[i] = table_entry(a[i]); }

/* A division in each form of operand. The dividend is the type's minimum, so only -1 and 0 trap. */
static volatile int32_t global_divisor;
OP(DivForm) {
    int64_t wide[4] = {1, 1, b[0], 1}, low = INT32_MIN, high = -1;
    register int64_t extended __asm__("r10") = b[0];
    switch (a[0]) {
    case 0: __asm__ volatile("idivl %%r10d" : "+a"(low), "+d"(high) : "r"(extended)); break;
    case 1: __asm__ volatile("idivl 8(%2,%3,8)" : "+a"(low), "+d"(high) : "S"(wide), "D"(1L) : "memory"); break;
    case 2:
        global_divisor = b[0];
        __asm__ volatile("idivl %2" : "+a"(low), "+d"(high) : "m"(global_divisor));
        break;
    case 3: low = INT64_MIN; __asm__ volatile("idivq %2" : "+a"(low), "+d"(high) : "m"(wide[2])); break;
    case 4: low = INT16_MIN; __asm__ volatile("idivw %%cx" : "+a"(low), "+d"(high) : "c"(b[0] | 1 << 16)); break;
    case 5: low = INT8_MIN; __asm__ volatile("idivb %%ch" : "+a"(low) : "c"((uint32_t)b[0] << 8 | 1)); break;
    }
}

OP(ReadPastInput) { EACH y[i] = a[i + 1]; }
OP(WritePastOutput) { memset(y, 0, 4 * n + 4); }
OP(SkipLast) { for (long i = 0; i < n - 1; i++) y[i] = a[i]; }
OP(Clobber) { EACH y[i] = a[i] ? b[i]++ : 0; }
OP(Null) { *(volatile int *)(intptr_t)(a[0] * 0) = 1; }
OP(Recurse) { volatile int32_t pad[64] = {a[0]}; if (n) Recurse(a, b, y, n + 1); y[0] = pad[0]; }
OP(DoubleFree) { void *volatile block = malloc(2000), *volatile next = malloc(8); free(block); free(block); free(next); }
OP(Abort) { fprintf(stderr, "last words %d\n", a[0]); abort(); }
OP(Exit) { exit(a[0]); }
OP(Hang) { while (a[0]) pause(); EACH y[i] = 0; }
OP(Grow) { for (int i = 0; i < a[0]; i++) { char *volatile block = malloc(1 << 20); memset(block, 1, 1 << 20); } pause(); }
OP(Chatter) { puts("chatter"); fflush(stdout); fputs("chatter\n", stderr); EACH y[i] = 0; }
OP(Pid) { EACH y[i] = getpid(); }
OP(BlockSignals) { /* Blocks them if b is -1, by the same instructions as when it is 0. */
    sigset_t blocked, before;
    memset(&blocked, b[0], sizeof blocked);
    sigprocmask(SIG_SETMASK, &blocked, &before);
    EACH y[i] = pick(a[i], 10);
    sigprocmask(SIG_SETMASK, &before, NULL);
}
OP(Needle) { if (a[0] == 1237) puts("found"); EACH y[i] = 0; }
