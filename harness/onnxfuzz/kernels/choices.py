"""Every reading of the specification that the judge accepts beside the usual one, and why it is open.

A kernel asks for a reading by its name, with `readings.chosen`. A reading belongs here only if ONNX's text,
function bodies, reference and test cases are silent or disagree. What one runtime does is no reason, and
behaviour that upstream has fixed as a bug is a bug. docs/readings.md describes them for users.
"""

from typing import NamedTuple


class OpenChoice(NamedTuple):
    accepts: str
    """What the reading accepts in place of the usual result."""
    basis: str
    """The passage or the thread that leaves the choice open."""


CHOICES = {
    "regrouped": OpenChoice(
        "Infinity or NaN where another order of neighbouring products and sums overflows, and the loss where"
        " it underflows. A finite float16 result must stay finite. A factor that is folded into an exact sum"
        " may round its terms.",
        "ONNX gives formulas over real numbers, and prescribes no order for floating-point operations.",
    ),
    "mod-by-formula": OpenChoice(
        "From opset 28, a float Mod with each step rounded, if that is a remainder with the stated sign.",
        'Mod-28 says "the output is calculated as A - trunc(A / B) * B", where Mod-13 says "exactly".',
    ),
    "softplus-overflows": OpenChoice(
        "Infinity from Softplus where exp(x) overflows.",
        "ONNX's function for Softplus is Log(Exp(x) + 1).",
    ),
    "log-of-softmax": OpenChoice(
        "Minus infinity from LogSoftmax where the softmax underflows.",
        'The text defines LogSoftmax as "Log(Softmax(input, axis=axis))". Its function body stays finite.',
    ),
    "softmax-subnormal": OpenChoice(
        "With log-of-softmax, the logarithm of a softmax that was rounded to a subnormal number.",
        "The same definition as for log-of-softmax.",
    ),
    "exponentials-unshifted": OpenChoice(
        "An infinity from ReduceLogSumExp where exp leaves the range of float64.",
        "ONNX's function casts to double and takes the exponentials without subtracting the maximum.",
    ),
    "deviation-without-epsilon": OpenChoice(
        "Before opset 29, MeanVarianceNormalization without 1e-9 added to the deviation.",
        "The text's formula has no epsilon, and the function body has one.",
    ),
    "zero-range-scale": OpenChoice(
        "A scale of 0 from DynamicQuantizeLinear where x is empty or all zero.",
        "The text's formula and the function body give 0. ONNX's reference gives 1.",
    ),
    "same-pads-negative": OpenChoice(
        "Negative SAME padding in a pool, which removes elements.",
        "The text's formula for pad_shape can be negative, and ONNX's shape inference raises it to 0.",
    ),
    "same-pads-floored": OpenChoice(
        "Negative SAME padding in a pool, whose half is rounded down and not toward zero.",
        "The text does not say which end gets the extra of an odd negative amount. ONNX's reference rounds"
        " its half down.",
    ),
    "valid-rounds-down": OpenChoice(
        "A pool with auto_pad=VALID whose size ceil_mode does not round up.",
        "The text's formula for VALID and ONNX's shape inference give different sizes.",
    ),
    "corners-fractional": OpenChoice(
        "Resize with align_corners that aligns length * scale before it is rounded down.",
        "The text divides by length_resized - 1. ONNX's test cases use the fractional length.",
    ),
    "scale-of-lengths": OpenChoice(
        "Resize and Upsample that place samples by the ratio of the whole lengths.",
        'The text says "scale = length_resized / length_original". The test cases use the given scale.',
    ),
    "scales-of-crop": OpenChoice(
        "Resize with tf_crop_and_resize whose scales apply to the region, and not to the whole axis.",
        'The text says "input_dimension * (roi_end - roi_start) * scale". ONNX\'s reference and shape'
        " inference leave the region out: https://github.com/onnx/onnx/issues/5783",
    ),
    "unpool-then-pad": OpenChoice(
        "MaxUnpool whose indices count in the shape that the attributes give, and not in output_shape.",
        "The text takes the indices from MaxPool's input. ONNX's test case with output_shape does not.",
    ),
    "roi-max-interpolates": OpenChoice(
        "RoiAlign whose max mode takes the largest interpolated sample.",
        "The text says that samples are interpolated. ONNX's test case takes the largest weighted pixel.",
    ),
    "score-threshold-exclusive": OpenChoice(
        "NonMaxSuppression that removes a box whose score equals the threshold.",
        'The text removes scores "less than score_threshold". The reference keeps only greater ones.',
    ),
    "map-as-vector": OpenChoice(
        "A vector from CastMap and DictVectorizer, in place of a table of one row.",
        'DictVectorizer\'s text speaks of a "1-D tensor", and its readers in ai.onnx.ml take [N, C].',
    ),
    "clip-cell": OpenChoice(
        "LSTM whose clip also limits the cell state that h receives.",
        'The "cell clip threshold" is "applied to the input of activations", and no equation shows it:'
        " https://github.com/microsoft/onnxruntime/issues/27224",
    ),
    "coupled-from-forget": OpenChoice(
        "LSTM whose input_forget means i = 1 - f.",
        'The text says only "couple the input and forget gates", and its review gave both answers:'
        " https://github.com/onnx/onnx/pull/149",
    ),
    "parameter-slots": OpenChoice(
        "Every activation consumes an alpha and a beta, even one that has no parameter.",
        'The values are "consumed in the order of activation functions, for example (f, g, h)".',
    ),
    "unit-defaults": OpenChoice(
        "Affine and ScaledTanh default to alpha = 1, and ScaledTanh to beta = 1.",
        'The defaults are those "of corresponding ONNX operators", and ONNX has removed these two.',
    ),
    "threshold-inclusive": OpenChoice(
        "The recurrent activation ThresholdedRelu passes alpha itself.",
        'The recurrent operators define it by "x >= alpha", and the operator of that name by "x > alpha".',
    ),
    "absent-state-skipped": OpenChoice(
        "With no initial_h, a sequence's first step does not read R, even if R holds NaN or infinity.",
        'An omitted state is "assumed to be 0". The text does not say whether that 0 is multiplied.',
    ),
    "absent-peepholes-zero": OpenChoice(
        "NaN where omitted peepholes are multiplied by an infinite cell state.",
        'Omitted peepholes are "assumed to be 0". The text does not say whether that 0 is multiplied.',
    ),
    "empty-keeps-state": OpenChoice(
        "A sequence of length 0 returns its initial state, in place of zeros.",
        "The text does not define the last output of no steps: https://github.com/onnx/onnx/issues/1674",
    ),
}
