"""How TFLite's operators are written as nodes."""

import math

DOMAIN = "tflite"
DIV = "TfliteDiv"

FUSED_LIMITS = {
    "NONE": (-math.inf, math.inf),
    "RELU": (0.0, math.inf),
    "RELU_N1_TO_1": (-1.0, 1.0),
    "RELU6": (0.0, 6.0),
}
"""The fused activations that only clamp."""
