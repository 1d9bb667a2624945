/* Div for every type in onnxfuzz.h: one function per kind of number, and one broadcasting loop around them. */
#include <math.h>

#include "onnxfuzz.h"

/* Broadcasting */

/* A position in the output, and the elements of the operands that belong to it. */
typedef struct {
    const onnxfuzz_shape *shape;
    int64_t index[ONNXFUZZ_MAX_RANK];
    int64_t a_strides[ONNXFUZZ_MAX_RANK], b_strides[ONNXFUZZ_MAX_RANK];
    int64_t a, b;
} cursor;

static int64_t element_count(const onnxfuzz_shape *shape) {
    int64_t count = 1;
    for (int64_t axis = 0; axis < shape->rank; axis++) {
        count *= shape->dims[axis];
    }
    return count;
}

/* Shapes are aligned at their last axis. An operand's stride is 0 along an axis that is absent or of size 1. */
static void set_strides(const onnxfuzz_shape *operand, int64_t out_rank, int64_t *strides) {
    const int64_t missing = out_rank - operand->rank;
    int64_t stride = 1;
    for (int64_t axis = operand->rank - 1; axis >= 0; axis--) {
        strides[missing + axis] = operand->dims[axis] == 1 ? 0 : stride;
        stride *= operand->dims[axis];
    }
}

static cursor first_element(const onnxfuzz_div_params *params) {
    cursor at = {.shape = &params->out};
    set_strides(&params->a, params->out.rank, at.a_strides);
    set_strides(&params->b, params->out.rank, at.b_strides);
    return at;
}

static void advance(cursor *at) {
    for (int64_t axis = at->shape->rank - 1; axis >= 0; axis--) {
        if (++at->index[axis] < at->shape->dims[axis]) {
            at->a += at->a_strides[axis];
            at->b += at->b_strides[axis];
            return;
        }
        at->index[axis] = 0;
        at->a -= at->a_strides[axis] * (at->shape->dims[axis] - 1);
        at->b -= at->b_strides[axis] * (at->shape->dims[axis] - 1);
    }
}

/* The body of a kernel. `divide` is a call that reads a[at.a] and b[at.b], sets `quotient` and gives a status. */
#define FOR_EACH_ELEMENT(shapes, type, quotient_type, divide) \
    const int64_t count = element_count(&(shapes)->out);      \
    cursor at = first_element(shapes);                        \
    for (int64_t i = 0; i < count; i++, advance(&at)) {       \
        quotient_type quotient;                               \
        const onnxfuzz_status status = divide;                \
        if (status != ONNXFUZZ_OK) {                          \
            return status;                                    \
        }                                                     \
        out[i] = (type)quotient;                              \
    }                                                         \
    return ONNXFUZZ_OK

/* Floats. A zero divisor is not an error: it gives an infinity or NaN. */

static float half_to_float(uint16_t bits) {
    const int exponent = bits >> 10 & 0x1F;
    const int fraction = bits & 0x3FF;
    float magnitude;
    if (exponent == 0x1F) {
        magnitude = fraction ? NAN : INFINITY;
    } else if (exponent == 0) {
        magnitude = ldexpf((float)fraction, -24);
    } else {
        magnitude = ldexpf((float)(0x400 + fraction), exponent - 25);
    }
    return bits & 0x8000 ? -magnitude : magnitude;
}

static uint16_t float_to_half(float value) {
    const int sign = signbit(value) ? 0x8000 : 0;
    const float magnitude = fabsf(value);
    if (isnan(value)) {
        return 0x7E00;
    }
    if (magnitude >= 65520.0f) { /* Halfway from the largest float16 to the next power of two. */
        return (uint16_t)(sign | 0x7C00);
    }
    const int exponent = magnitude < 0x1p-14f ? -14 : ilogbf(magnitude);
    const int significand = (int)nearbyintf(ldexpf(magnitude, 10 - exponent));
    /* The significand's leading bit, and a carry out of the rounding, add to the exponent field. */
    return (uint16_t)(sign | (((exponent + 14) << 10) + significand));
}

/* float has more than twice float16's precision, so rounding twice gives the correctly rounded quotient. */
static onnxfuzz_status divide_half(uint16_t a, uint16_t b, uint16_t *quotient) {
    *quotient = float_to_half(half_to_float(a) / half_to_float(b));
    return ONNXFUZZ_OK;
}

static onnxfuzz_status divide_float(float a, float b, float *quotient) {
    *quotient = a / b;
    return ONNXFUZZ_OK;
}

static onnxfuzz_status divide_double(double a, double b, double *quotient) {
    *quotient = a / b;
    return ONNXFUZZ_OK;
}

ONNXFUZZ_DIV(onnxfuzz_div_float16, uint16_t) {
    FOR_EACH_ELEMENT(params, uint16_t, uint16_t, divide_half(a[at.a], b[at.b], &quotient));
}

ONNXFUZZ_DIV(onnxfuzz_div_float32, float) {
    FOR_EACH_ELEMENT(params, float, float, divide_float(a[at.a], b[at.b], &quotient));
}

ONNXFUZZ_DIV(onnxfuzz_div_float64, double) {
    FOR_EACH_ELEMENT(params, double, double, divide_double(a[at.a], b[at.b], &quotient));
}

/* Integers. C's division truncates toward zero, as ONNX's does; its two undefined cases trap on x86. */

static onnxfuzz_status divide_signed(int64_t a, int64_t b, int64_t type_min, int64_t *quotient) {
    if (b == 0) {
        return ONNXFUZZ_ZERO_DIVISOR;
    }
    if (a == type_min && b == -1) {
        return ONNXFUZZ_OVERFLOW;
    }
    *quotient = a / b;
    return ONNXFUZZ_OK;
}

static onnxfuzz_status divide_unsigned(uint64_t a, uint64_t b, uint64_t *quotient) {
    if (b == 0) {
        return ONNXFUZZ_ZERO_DIVISOR;
    }
    *quotient = a / b;
    return ONNXFUZZ_OK;
}

ONNXFUZZ_DIV(onnxfuzz_div_int8, int8_t) {
    FOR_EACH_ELEMENT(params, int8_t, int64_t, divide_signed(a[at.a], b[at.b], INT8_MIN, &quotient));
}

ONNXFUZZ_DIV(onnxfuzz_div_int16, int16_t) {
    FOR_EACH_ELEMENT(params, int16_t, int64_t, divide_signed(a[at.a], b[at.b], INT16_MIN, &quotient));
}

ONNXFUZZ_DIV(onnxfuzz_div_int32, int32_t) {
    FOR_EACH_ELEMENT(params, int32_t, int64_t, divide_signed(a[at.a], b[at.b], INT32_MIN, &quotient));
}

ONNXFUZZ_DIV(onnxfuzz_div_int64, int64_t) {
    FOR_EACH_ELEMENT(params, int64_t, int64_t, divide_signed(a[at.a], b[at.b], INT64_MIN, &quotient));
}

ONNXFUZZ_DIV(onnxfuzz_div_uint8, uint8_t) {
    FOR_EACH_ELEMENT(params, uint8_t, uint64_t, divide_unsigned(a[at.a], b[at.b], &quotient));
}

ONNXFUZZ_DIV(onnxfuzz_div_uint16, uint16_t) {
    FOR_EACH_ELEMENT(params, uint16_t, uint64_t, divide_unsigned(a[at.a], b[at.b], &quotient));
}

ONNXFUZZ_DIV(onnxfuzz_div_uint32, uint32_t) {
    FOR_EACH_ELEMENT(params, uint32_t, uint64_t, divide_unsigned(a[at.a], b[at.b], &quotient));
}

ONNXFUZZ_DIV(onnxfuzz_div_uint64, uint64_t) {
    FOR_EACH_ELEMENT(params, uint64_t, uint64_t, divide_unsigned(a[at.a], b[at.b], &quotient));
}

/* Quantised integers */

static double clamp(double value, double lowest, double highest) {
    return fmin(fmax(value, lowest), highest);
}

/* In double, no product or quotient of these 17-bit integers and float scales overflows or underflows. */
static onnxfuzz_status divide_quantised(const onnxfuzz_quantised_div_params *params, int32_t a, int32_t b,
                                        int32_t type_min, int32_t type_max, int32_t *quotient) {
    const int32_t dividend = a - params->a.zero_point;
    const int32_t divisor = b - params->b.zero_point;
    if (divisor == 0) {
        return ONNXFUZZ_ZERO_DIVISOR;
    }
    const double ratio = (double)dividend / divisor;
    const double real = clamp(ratio * params->a.scale / params->b.scale, params->lowest, params->highest);
    const double raw = round(real / params->out.scale) + params->out.zero_point;
    *quotient = (int32_t)clamp(raw, type_min, type_max);
    return ONNXFUZZ_OK;
}

ONNXFUZZ_QUANTISED_DIV(onnxfuzz_quantised_div_uint8, uint8_t) {
    FOR_EACH_ELEMENT(&params->div, uint8_t, int32_t,
                     divide_quantised(params, a[at.a], b[at.b], 0, UINT8_MAX, &quotient));
}

ONNXFUZZ_QUANTISED_DIV(onnxfuzz_quantised_div_int8, int8_t) {
    FOR_EACH_ELEMENT(&params->div, int8_t, int32_t,
                     divide_quantised(params, a[at.a], b[at.b], INT8_MIN, INT8_MAX, &quotient));
}

ONNXFUZZ_QUANTISED_DIV(onnxfuzz_quantised_div_int16, int16_t) {
    FOR_EACH_ELEMENT(&params->div, int16_t, int32_t,
                     divide_quantised(params, a[at.a], b[at.b], INT16_MIN, INT16_MAX, &quotient));
}
