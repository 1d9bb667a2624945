/* ONNX's LSTM in float32, one sequence of the batch and one direction at a time.
 *
 * Where the specification is silent:
 *   - clip limits the four gate inputs, and not the cell state;
 *   - input_forget sets f = 1 - i;
 *   - a reverse pass starts at the last valid step of its sequence;
 *   - y is zero past a sequence's length, and so is the final state of an empty sequence.
 */
#include <math.h>
#include <stdlib.h>

#include "onnxfuzz.h"

enum { INPUT_GATE, OUTPUT_GATE, FORGET_GATE, CELL_GATE, GATES };

/* Activations */

typedef struct {
    onnxfuzz_activation kind;
    float alpha, beta;
} activation;

/* The parameters that each activation has, and the defaults of the operator of the same name. */
static const struct {
    bool has_alpha, has_beta;
    float alpha, beta;
} PARAMETERS[ONNXFUZZ_SOFTPLUS + 1] = {
    [ONNXFUZZ_AFFINE] = {true, true, 1.0f, 0.0f},
    [ONNXFUZZ_LEAKY_RELU] = {true, false, 0.01f, 0.0f},
    [ONNXFUZZ_THRESHOLDED_RELU] = {true, false, 1.0f, 0.0f},
    [ONNXFUZZ_SCALED_TANH] = {true, true, 1.0f, 1.0f},
    [ONNXFUZZ_HARD_SIGMOID] = {true, true, 0.2f, 0.5f},
    [ONNXFUZZ_ELU] = {true, false, 1.0f, 0.0f},
};

static void resolve_activations(const onnxfuzz_lstm_params *params, int64_t count, activation *resolved) {
    int32_t next_alpha = 0, next_beta = 0;
    for (int64_t i = 0; i < count; i++) {
        const onnxfuzz_activation kind = params->activations[i];
        resolved[i] = (activation){kind, PARAMETERS[kind].alpha, PARAMETERS[kind].beta};
        if (PARAMETERS[kind].has_alpha && next_alpha < params->alpha_count) {
            resolved[i].alpha = params->alphas[next_alpha++];
        }
        if (PARAMETERS[kind].has_beta && next_beta < params->beta_count) {
            resolved[i].beta = params->betas[next_beta++];
        }
    }
}

/* Unlike fminf and fmaxf, this lets NaN through. */
static float clamp(float x, float lowest, float highest) {
    return x < lowest ? lowest : x > highest ? highest : x;
}

static float activate(activation f, float x) {
    switch (f.kind) {
    case ONNXFUZZ_RELU:
        return x < 0 ? 0 : x;
    case ONNXFUZZ_TANH:
        return tanhf(x);
    case ONNXFUZZ_SIGMOID:
        return 1 / (1 + expf(-x));
    case ONNXFUZZ_AFFINE:
        return f.alpha * x + f.beta;
    case ONNXFUZZ_LEAKY_RELU:
        return x < 0 ? f.alpha * x : x;
    case ONNXFUZZ_THRESHOLDED_RELU:
        return x <= f.alpha ? 0 : x;
    case ONNXFUZZ_SCALED_TANH:
        return f.alpha * tanhf(f.beta * x);
    case ONNXFUZZ_HARD_SIGMOID:
        return clamp(f.alpha * x + f.beta, 0, 1);
    case ONNXFUZZ_ELU:
        return x < 0 ? f.alpha * expm1f(x) : x;
    case ONNXFUZZ_SOFTSIGN:
        return x / (1 + fabsf(x));
    case ONNXFUZZ_SOFTPLUS: /* log(1 + exp(x)), in a form that cannot overflow. */
        return (x < 0 ? 0 : x) + log1pf(expf(-fabsf(x)));
    }
    return NAN;
}

/* One step */

/* The weights and activations of one direction. b and p may be NULL. */
typedef struct {
    const float *w, *r, *b, *p;
    activation f, g, h;
    bool backward;
} layer;

/* hidden_size values each of h and c, and GATES times as many of scratch. */
typedef struct {
    float *h, *c, *gates;
} state;

static float dot(const float *a, const float *b, int64_t count) {
    float sum = 0;
    for (int64_t i = 0; i < count; i++) {
        sum += a[i] * b[i];
    }
    return sum;
}

/* The argument of a gate's activation, for unit j. `cell` is what its peephole sees. */
static float gate_input(const onnxfuzz_lstm_params *params, const layer *l, const state *s, int gate, int64_t j,
                        float cell) {
    const int64_t row = gate * params->hidden_size + j;
    float sum = s->gates[row];
    if (l->p && gate != CELL_GATE) {
        sum += l->p[row] * cell;
    }
    return clamp(sum, -params->clip, params->clip);
}

static void step(const onnxfuzz_lstm_params *params, const layer *l, const float *x, state *s) {
    const int64_t inputs = params->input_size, hidden = params->hidden_size;
    for (int64_t row = 0; row < GATES * hidden; row++) {
        s->gates[row] = dot(l->w + row * inputs, x, inputs) + dot(l->r + row * hidden, s->h, hidden);
        if (l->b) {
            s->gates[row] += l->b[row] + l->b[GATES * hidden + row];
        }
    }
    for (int64_t j = 0; j < hidden; j++) {
        const float previous = s->c[j];
        const float input = activate(l->f, gate_input(params, l, s, INPUT_GATE, j, previous));
        const float forget =
            params->input_forget ? 1 - input : activate(l->f, gate_input(params, l, s, FORGET_GATE, j, previous));
        const float candidate = activate(l->g, gate_input(params, l, s, CELL_GATE, j, previous));
        const float cell = forget * previous + input * candidate;
        const float output = activate(l->f, gate_input(params, l, s, OUTPUT_GATE, j, cell));
        s->c[j] = cell;
        s->h[j] = output * activate(l->h, cell);
    }
}

/* One sequence */

/* Copy `count` values. A missing source stands for zeros, and a missing target is an omitted output. */
static void copy(float *target, int64_t target_at, const float *source, int64_t source_at, int64_t count) {
    for (int64_t i = 0; target && i < count; i++) {
        target[target_at + i] = source ? source[source_at + i] : 0;
    }
}

/* Where one sequence and direction start in each tensor, and how far apart their steps are. Sizes are signed
 * throughout, because the backward pass negates the strides. */
typedef struct {
    int64_t x, x_stride, y, y_stride, state;
} offsets;

static offsets locate(const onnxfuzz_lstm_params *params, int64_t directions, int64_t d, int64_t n) {
    const int64_t steps = params->seq_length, batch = params->batch_size;
    const int64_t inputs = params->input_size, hidden = params->hidden_size;
    offsets at;
    if (params->batch_major) {
        at.x = n * steps * inputs;
        at.x_stride = inputs;
        at.y = (n * steps * directions + d) * hidden;
        at.y_stride = directions * hidden;
        at.state = (n * directions + d) * hidden;
    } else {
        at.x = n * inputs;
        at.x_stride = batch * inputs;
        at.y = (d * batch + n) * hidden;
        at.y_stride = directions * batch * hidden;
        at.state = (d * batch + n) * hidden;
    }
    return at;
}

static void run_sequence(const onnxfuzz_lstm_params *params, const layer *l, offsets at, int64_t length,
                         const float *x, float *y, state *s) {
    const int64_t first = l->backward ? length - 1 : 0;
    const int64_t x_delta = l->backward ? -at.x_stride : at.x_stride;
    const int64_t y_delta = l->backward ? -at.y_stride : at.y_stride;
    int64_t x_at = at.x + first * at.x_stride;
    int64_t y_at = at.y + first * at.y_stride;
    for (int64_t t = 0; t < length; t++, x_at += x_delta, y_at += y_delta) {
        step(params, l, x + x_at, s);
        copy(y, y_at, s->h, 0, params->hidden_size);
    }
    for (int64_t t = length; t < params->seq_length; t++) {
        copy(y, at.y + t * at.y_stride, NULL, 0, params->hidden_size);
    }
}

/* The operator */

onnxfuzz_status onnxfuzz_lstm_float32(const onnxfuzz_lstm_params *params, const float *x, const float *w,
                                      const float *r, const float *b, const int32_t *sequence_lens,
                                      const float *initial_h, const float *initial_c, const float *p, float *y,
                                      float *y_h, float *y_c) {
    const int64_t hidden = params->hidden_size;
    const int64_t directions = params->direction == ONNXFUZZ_BIDIRECTIONAL ? 2 : 1;
    for (int64_t n = 0; sequence_lens && n < params->batch_size; n++) {
        if (sequence_lens[n] < 0 || sequence_lens[n] > params->seq_length) {
            return ONNXFUZZ_INVALID;
        }
    }
    activation activations[6];
    resolve_activations(params, 3 * directions, activations);

    /* One spare element, because malloc(0) may return NULL. */
    float *memory = malloc((size_t)((2 + GATES) * hidden + 1) * sizeof *memory);
    if (!memory) {
        return ONNXFUZZ_NO_MEMORY;
    }
    state s = {.h = memory, .c = memory + hidden, .gates = memory + 2 * hidden};

    for (int64_t d = 0; d < directions; d++) {
        const layer l = {
            .w = w + d * GATES * hidden * params->input_size,
            .r = r + d * GATES * hidden * hidden,
            .b = b ? b + d * 2 * GATES * hidden : NULL,
            .p = p ? p + d * 3 * hidden : NULL,
            .f = activations[3 * d],
            .g = activations[3 * d + 1],
            .h = activations[3 * d + 2],
            .backward = d == 1 || params->direction == ONNXFUZZ_REVERSE,
        };
        for (int64_t n = 0; n < params->batch_size; n++) {
            const int64_t length = sequence_lens ? sequence_lens[n] : params->seq_length;
            const offsets at = locate(params, directions, d, n);
            copy(s.h, 0, initial_h, at.state, hidden);
            copy(s.c, 0, initial_c, at.state, hidden);
            run_sequence(params, &l, at, length, x, y, &s);
            copy(y_h, at.state, length ? s.h : NULL, 0, hidden);
            copy(y_c, at.state, length ? s.c : NULL, 0, hidden);
        }
    }
    free(memory);
    return ONNXFUZZ_OK;
}
