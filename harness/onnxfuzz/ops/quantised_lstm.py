"""onnxruntime's LSTM with 8-bit weights."""

from onnxfuzz.kernels.dtypes import FLOAT32, INT32, UINT8
from onnxfuzz.kernels.quantised_lstm import dynamic_quantize_lstm
from onnxfuzz.ops.description import Call, Site, Value
from onnxfuzz.ops.drawing import maybe
from onnxfuzz.ops.heads import whole_numbers
from onnxfuzz.ops.integer_products import levels, scale, zero_point
from onnxfuzz.ops.vendor import BYTES, vendor


def _draw(site: Site) -> Call:
    rng, dtype = site.rng, site.dtype
    steps, batch, width, hidden = site.size(3), site.size(5), site.size(9), site.size(9, 1)
    attrs = maybe(site, 0.6, direction=("forward", "reverse", "bidirectional"))
    attrs |= maybe(site, 0.2, clip=(0.5, 3.0), input_forget=(0, 1)) | {"hidden_size": hidden}
    count = 1 + (attrs.get("direction") == "bidirectional")

    def optional(*shape: int) -> Value | None:
        return site.operand(shape, FLOAT32, "weight") if rng.random() < 0.5 else None

    inputs: list[Value | None] = [site.operand((steps, batch, width), FLOAT32)]
    inputs += [levels(site, (count, rows, 4 * hidden), dtype) for rows in (width, hidden)]
    inputs.append(optional(count, 8 * hidden))
    inputs.append(
        site.literal(whole_numbers(site, (batch,), 0, steps), INT32) if rng.random() < 0.3 else None
    )
    inputs += [optional(count, batch, hidden), optional(count, batch, hidden), optional(count, 3 * hidden)]
    each = rng.choice(((count,), (count, 4 * hidden)))
    for _ in range(2):
        # onnxruntime's quantiser gives all channels one zero point.
        symmetric = site.literal(whole_numbers(site, each, 0, 0) + 128 * (dtype == UINT8), dtype)
        inputs += [
            scale(site, each, 1 / 32),
            symmetric if each[1:] or count > 1 else zero_point(site, dtype, each),
        ]
    return Call(inputs, attrs, (True, rng.random() < 0.7, rng.random() < 0.7))


OPS = [
    vendor(
        "DynamicQuantizeLSTM",
        dynamic_quantize_lstm,
        _draw,
        "The result is that of LSTM on the dequantised and transposed W and R, where X and the hidden state "
        "are rounded to 8 bits before each product.",
        "X:float W:T R:T B?:float sequence_lens?:int32 initial_h?:float initial_c?:float P?:float "
        "W_scale:float W_zero_point:T R_scale:float R_zero_point:T -> Y?:float Y_h?:float Y_c?:float",
        {"T": BYTES},
        like=("LSTM", 7),
        structural=(4,),
    )
]
