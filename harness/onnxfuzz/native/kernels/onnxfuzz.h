/* The functions that `onnxfuzz run --engine native:FILE.c` calls. Define any of them, in C or C++: the fuzzer
 * looks at which ones exist and generates cases for those only.
 *
 * The caller promises that
 *   - tensors are dense and row-major, their shapes fit together, and no two of them overlap;
 *   - each is a heap block of exactly its size, which may be 0;
 *   - an optional tensor that the model leaves out is NULL.
 *
 * A kernel that returns ONNXFUZZ_OK has written every element of every output. Whatever it returns, it has
 * left its inputs unchanged and leaked no memory.
 */
#ifndef ONNXFUZZ_H
#define ONNXFUZZ_H

#include <stdbool.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef enum {
    ONNXFUZZ_OK = 0,
    ONNXFUZZ_UNSUPPORTED = 1, /* A legal case that this kernel does not handle. Never a finding. */
    ONNXFUZZ_INVALID = 2,     /* This and the rest are findings if the case has a defined result. */
    ONNXFUZZ_ZERO_DIVISOR = 3,
    ONNXFUZZ_OVERFLOW = 4,
    ONNXFUZZ_NO_MEMORY = 5
} onnxfuzz_status;

/* Div: out = a / b, with NumPy's broadcasting.
 *
 * Floats follow IEEE 754, and float16 is passed as its bits. Integers truncate toward zero. An integer x / 0 or
 * MIN / -1 may give an error status or any value, but must not end the process.
 */

#define ONNXFUZZ_MAX_RANK 8

typedef struct {
    int64_t rank; /* 0 for a scalar. */
    int64_t dims[ONNXFUZZ_MAX_RANK];
} onnxfuzz_shape;

typedef struct {
    onnxfuzz_shape a, b, out;
    bool a_is_constant, b_is_constant; /* Stored in the model, as opposed to fed or computed. */
} onnxfuzz_div_params;

#define ONNXFUZZ_DIV(name, type) \
    onnxfuzz_status name(const onnxfuzz_div_params *params, const type *a, const type *b, type *out)

ONNXFUZZ_DIV(onnxfuzz_div_float16, uint16_t);
ONNXFUZZ_DIV(onnxfuzz_div_float32, float);
ONNXFUZZ_DIV(onnxfuzz_div_float64, double);
ONNXFUZZ_DIV(onnxfuzz_div_int8, int8_t);
ONNXFUZZ_DIV(onnxfuzz_div_int16, int16_t);
ONNXFUZZ_DIV(onnxfuzz_div_int32, int32_t);
ONNXFUZZ_DIV(onnxfuzz_div_int64, int64_t);
ONNXFUZZ_DIV(onnxfuzz_div_uint8, uint8_t);
ONNXFUZZ_DIV(onnxfuzz_div_uint16, uint16_t);
ONNXFUZZ_DIV(onnxfuzz_div_uint32, uint32_t);
ONNXFUZZ_DIV(onnxfuzz_div_uint64, uint64_t);

/* Quantised Div, as in TFLite. A raw value q stands for (q - zero_point) * scale, so the zero divisor is b's zero
 * point and a raw 0 is legal. The real quotient is clamped to [lowest, highest], rounded to the output's grid and
 * saturated.
 */

typedef struct {
    float scale; /* Positive and finite. */
    int32_t zero_point; /* Within the type's range. */
} onnxfuzz_quantisation;

typedef struct {
    onnxfuzz_div_params div;
    onnxfuzz_quantisation a, b, out;
    float lowest, highest; /* The fused activation; infinite where it has no limit. */
} onnxfuzz_quantised_div_params;

#define ONNXFUZZ_QUANTISED_DIV(name, type) \
    onnxfuzz_status name(const onnxfuzz_quantised_div_params *params, const type *a, const type *b, type *out)

ONNXFUZZ_QUANTISED_DIV(onnxfuzz_quantised_div_uint8, uint8_t);
ONNXFUZZ_QUANTISED_DIV(onnxfuzz_quantised_div_int8, int8_t);
ONNXFUZZ_QUANTISED_DIV(onnxfuzz_quantised_div_int16, int16_t);

/* ONNX's LSTM. */

typedef enum { ONNXFUZZ_FORWARD, ONNXFUZZ_REVERSE, ONNXFUZZ_BIDIRECTIONAL } onnxfuzz_direction;

typedef enum {
    ONNXFUZZ_RELU,
    ONNXFUZZ_TANH,
    ONNXFUZZ_SIGMOID,
    ONNXFUZZ_AFFINE,
    ONNXFUZZ_LEAKY_RELU,
    ONNXFUZZ_THRESHOLDED_RELU,
    ONNXFUZZ_SCALED_TANH,
    ONNXFUZZ_HARD_SIGMOID,
    ONNXFUZZ_ELU,
    ONNXFUZZ_SOFTSIGN,
    ONNXFUZZ_SOFTPLUS
} onnxfuzz_activation;

typedef struct {
    int64_t seq_length, batch_size, input_size, hidden_size;
    onnxfuzz_direction direction;
    bool batch_major; /* layout = 1 */
    bool input_forget;
    float clip; /* Infinite when the model gives none. */
    onnxfuzz_activation activations[6]; /* f, g and h of each direction, with the defaults filled in. */
    /* As the model lists them: each activation that has the parameter takes the next one, or else its default. */
    int32_t alpha_count, beta_count;
    float alphas[6], betas[6];
} onnxfuzz_lstm_params;

/* D is the number of directions. Gates are ordered i, o, f, c and peepholes i, o, f.
 *
 *                                     time-major                  batch-major
 *   x                                 [seq, batch, input]         [batch, seq, input]
 *   initial_h, initial_c, y_h, y_c    [D, batch, hidden]          [batch, D, hidden]
 *   y                                 [seq, D, batch, hidden]     [batch, seq, D, hidden]
 *
 *   w [D, 4 * hidden, input]   r [D, 4 * hidden, hidden]   b [D, 8 * hidden]   p [D, 3 * hidden]
 *   sequence_lens [batch], whose values may be invalid, so the kernel must check them
 *
 * Every tensor but x, w and r is optional.
 */
onnxfuzz_status onnxfuzz_lstm_float32(const onnxfuzz_lstm_params *params, const float *x, const float *w,
                                      const float *r, const float *b, const int32_t *sequence_lens,
                                      const float *initial_h, const float *initial_c, const float *p, float *y,
                                      float *y_h, float *y_c);

#ifdef __cplusplus
}
#endif

#endif
