/* A kernel with another fault for each dtype. The tests find a fault's line by its comment. */
#include <stdio.h>
#include <stdlib.h>

#include "onnxfuzz.h"

ONNXFUZZ_DIV(onnxfuzz_div_int32, int32_t) {
    out[0] = a[0] / b[0]; /* division */
    return ONNXFUZZ_OK;
}

ONNXFUZZ_DIV(onnxfuzz_div_uint32, uint32_t) {
    out[0] = -a[0]; /* negation */
    return ONNXFUZZ_OK;
}

ONNXFUZZ_DIV(onnxfuzz_div_int8, int8_t) {
    out[0] = a[params->a.dims[0]]; /* overrun */
    return ONNXFUZZ_OK;
}

ONNXFUZZ_DIV(onnxfuzz_div_int16, int16_t) {
    int16_t *volatile scratch = malloc(24); /* leak */
    out[0] = scratch[0] = a[0];
    scratch = NULL;
    return ONNXFUZZ_OK;
}

ONNXFUZZ_DIV(onnxfuzz_div_uint16, uint16_t) {
    uint16_t *volatile scratch = malloc(24);
    free(scratch);
    out[0] = scratch[1]; /* use after free */
    return ONNXFUZZ_OK;
}

ONNXFUZZ_DIV(onnxfuzz_div_int64, int64_t) {
    out[0] = *(int64_t *)(intptr_t)a[0]; /* wild read */
    return ONNXFUZZ_OK;
}

ONNXFUZZ_DIV(onnxfuzz_div_uint8, uint8_t) {
    ((uint8_t *)b)[0] = 99; /* The output is never written, either. */
    return ONNXFUZZ_OK;
}

/* No fault: a cache that a variable leads to, and a buffer that libc allocates for itself, are not leaks. */
ONNXFUZZ_DIV(onnxfuzz_div_float32, float) {
    static float **volatile cache;
    if (!cache) {
        cache = malloc(sizeof *cache);
        *cache = malloc(sizeof **cache);
    }
    printf("dividing\n");
    out[0] = **cache = a[0] / b[0];
    return params->out.rank == 1 ? ONNXFUZZ_OK : ONNXFUZZ_UNSUPPORTED;
}
