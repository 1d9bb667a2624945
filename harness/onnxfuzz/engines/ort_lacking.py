"""The limits that onnxruntime declares: each message's pattern, and what it is about (`lacking.py`)."""

from onnxfuzz.engines.adapter import ANYTHING, NAMED, RECURRENT, VENDORS

_POOLS = "AveragePool | MaxPool | LpPool | com.microsoft.QLinearAveragePool | com.microsoft.NhwcMaxPool"
_GLOBAL_POOLS = "GlobalAveragePool | GlobalMaxPool | GlobalLpPool"
_CONVOLUTIONS = "Conv | ConvInteger | QLinearConv | com.microsoft.QLinearConv | com.microsoft.FusedConv"
_RECURRENT = f"{RECURRENT} | com.microsoft.DynamicQuantizeLSTM"
_FLOAT6 = "float6_e2m3fn | float6_e3m2fn"
_RESIZES = "Resize | Upsample"

LACKING = {
    r"NOT_IMPLEMENTED : (Could not find an implementation|Failed to find kernel) for (?P<op>[\w.]+)": NAMED,
    r"NOT_IMPLEMENTED : Non-zero status code returned while running (?P<op>\w+) node": NAMED,
    r"NOT_IMPLEMENTED : (?!Could not find|Failed to find|Non-zero status)": ANYTHING,
    r"(?P<op>\w+)\(-?\d+\) is not a registered function/op": NAMED,
    r"INVALID_ARGUMENT : .*while running (?P<op>\w+) node": VENDORS,
    r"Type 'tensor\(\w+\)' of input parameter \(\w*\) of operator \((?P<op>\w+)\)": VENDORS,
    r"Unrecognized attribute: \w+ for operator (?P<op>\w+)": VENDORS,
    r"(?P<op>\w+) only supports? \S*bits": VENDORS,
    r"quantization is supported for (?P<op>\w+)": VENDORS,
    # What the machine lacks, and not the runtime.
    r"No module named 'ml_dtypes'": "bfloat16 | small dtype",
    r"Failed to construct locale": "StringNormalizer",
    r"No Op registered for (?P<op>\w+)": NAMED,
    r"only \*guarantees\* support for models stamped with official released onnx opset": ANYTHING,
    r"Unsupported model IR version": ANYTHING,
    # An operator with no kernel for the dtype is expanded from its function body, into nameless nodes.
    r"Type 'tensor\(bfloat16\)' of input parameter .* in node \(\) is invalid": "function & bfloat16",
    r"Numpy_type \d+ can't be converted to MLDataType": "small dtype | container",
    r"No corresponding Numpy type for Tensor Type": "small dtype | container",
    r"MLDataType for: tensor\(float6\w+\) is not currently registered": _FLOAT6,
    r"getInputData.* NOT_IMPLEMENTED": _FLOAT6,
    r"max_gram_length must be inbounds|min_gram_length must be inbounds": "TfIdfVectorizer",
    # The Python binding makes only a map of floats from a dict, and none from an empty one.
    r"Actual: \(\(map\(|cannot be linked to C type|Size of dictionary is empty": "container",
    r"MemberShip values is only implemented for integers": "ai.onnx.ml.TreeEnsemble",
    r"Input data with index: \d+ is NaN": "ai.onnx.ml.Binarizer",
    r"Invalid Y argument: num_indices = 0": "ai.onnx.ml.ArrayFeatureExtractor",
    r"\[C\] or \[B,C\] dimensions with B > 0": "TfIdfVectorizer",
    r"Batchwise recurrent operations \(layout == 1\)": "LSTM layout=1 | GRU layout=1 | RNN layout=1",
    r"does not support double": "float64",
    r"clip_ > 0\.f was false": _RECURRENT,
    r'GetAttr\("hidden_size", &\w+\)\.IsOK\(\)': _RECURRENT,
    r"data type is not supported with Scatter": "ScatterND reduction | ScatterElements reduction",
    r"Attribute (saturate|round_mode) is only used for cast to float": "Cast | CastLike",
    r"Unsupported value attribute datatype": "ConstantOfShape & small dtype",
    r"Subgraph must have the shape set for all outputs": "Scan",
    r"Loop subgraph input \d+ has unknown shape": "Loop",
    r"type float8 should have no zero point": "DequantizeLinear input x_zero_point",
    # Shape inference wants these sizes to be known at load.
    r"dimension size (is )?known": "com.microsoft.EmbedLayerNormalization"
    " | com.microsoft.QEmbedLayerNormalization",
    r"bias shape must be \[N\]": "com.microsoft.MatMulNBits",
    r"zero points shape and scales shape": "com.microsoft.GatherBlockQuantized",
    r"AffineGrid: size.* must be positive": "AffineGrid",
    r"dim\[1\] \(0\) must be a positive multiple": "Col2Im",
    r"Scale value should be greater than 0": _RESIZES,
    r"present_key and present_value must be requested together": "Attention",
    r"attn_mask must be 2D or 3D or 4D": "Attention input attn_mask",
    r"cycle or shared internal node": "ai.onnx.ml.TreeEnsemble",
    r"either \[C\] or \[1,C\] dimensions": "StringNormalizer",
    r"CPU QuantizeLinear only supports precision": "QuantizeLinear precision",
    r"Dilation not supported for AutoPadType": _CONVOLUTIONS,
    r"Pad should be smaller than kernel": _POOLS,
    r"Unsupported pooling size": f"{_POOLS} | {_GLOBAL_POOLS}",
    r"Invalid input shape\. Only N can be zero": f"{_POOLS} | {_GLOBAL_POOLS}",
    r"Pad: invalid mode: \d+ with zero effective input extent": "Pad mode",
    r"is not defined for empty set with bool type": "ReduceMax | ReduceMin",
    r"'(Linear|Cubic)' mode only support": _RESIZES,
    r"exclude_outside can be set to 1 when": "Resize exclude_outside=1",
    r"Unsupported data type: \w+PrimitiveDataType": "com.microsoft.UnfoldTensor",
    r"input1 zero point must be a scalar": "MatMulInteger input a_zero_point",
    r"input (zero point|scale) must be a scalar": "QLinearMatMul",
    r"Non per-tensor quantization is not supported": "ConvInteger",
    r"Updating cos_cache and sin_cache": "RotaryEmbedding | com.microsoft.RotaryEmbedding",
    r"lrn\.\w+:.*(size_ % 2 == 1|NumDimensions\(\) == 4)": "LRN",
    r"Attention.* must be greater than 0": "Attention",
    r"only supports interleaved SwiGLU|MoE.* must be positive": "com.microsoft.MoE",
    r"does not support 8-bit weights with floating-point zero": "com.microsoft.MatMulNBits",
}
