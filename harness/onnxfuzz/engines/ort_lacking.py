"""The limits that onnxruntime declares: each message's pattern, and what it is about (`lacking.py`).

The comment above each entry gives its source or its reason. Numbers are of onnxruntime's issues.
"""

from onnxfuzz.engines.adapter import ANYTHING, NAMED, RECURRENT, VENDORS

_POOLS = "AveragePool | MaxPool | LpPool | com.microsoft.QLinearAveragePool | com.microsoft.NhwcMaxPool"
_ALL_POOLS = f"{_POOLS} | GlobalAveragePool | GlobalMaxPool | GlobalLpPool"
_CONVOLUTIONS = "Conv | ConvInteger | QLinearConv | com.microsoft.QLinearConv | com.microsoft.FusedConv"
_QUANTISED_LSTM = "com.microsoft.DynamicQuantizeLSTM"
_RECURRENT = f"{RECURRENT} | {_QUANTISED_LSTM}"
_FLOAT6 = "float6_e2m3fn | float6_e3m2fn"
_SAYS_IT_LACKS = r"(?i:not (\w+ )?(support|implement)|only (\w+ ){0,4}support|supports only|unsupported)"

LACKING = {
    # The kernel registry has nothing for this operator, opset and dtype.
    r"NOT_IMPLEMENTED : (Could not find an implementation|Failed to find kernel) for (?P<op>[\w.]+)": NAMED,
    r"(?P<op>\w+)\(-?\d+\) is not a registered function/op": NAMED,
    r"No Op registered for (?P<op>\w+)": NAMED,
    # It keeps this status for what it lacks.
    r"NOT_IMPLEMENTED : Non-zero status code returned while running (?P<op>\w+) node": NAMED,
    r"NOT_IMPLEMENTED : (?!Could not find|Failed to find|Non-zero status)": ANYTHING,
    # The model is newer than the release, by its table of compatibility.
    r"only \*guarantees\* support for models stamped with official released onnx opset": ANYTHING,
    r"Unsupported model IR version": ANYTHING,
    # A vendor's operator gains options, dtypes and attributes from release to release under one version.
    rf"(?s)INVALID_ARGUMENT : .*while running (?P<op>\w+) node.*{_SAYS_IT_LACKS}": VENDORS,
    r"Type 'tensor\(\w+\)' of input parameter \(\w*\) of operator \((?P<op>\w+)\)": VENDORS,
    r"Unrecognized attribute: \w+ for operator (?P<op>\w+)": VENDORS,
    r"(?P<op>\w+) only supports? \S*bits": VENDORS,
    r"quantization is supported for (?P<op>\w+)": VENDORS,
    # The machine lacks these, and not the runtime.
    r"No module named 'ml_dtypes'": "small dtype",
    r"Failed to construct locale": "StringNormalizer",
    # An operator with no kernel for the dtype is expanded from its function body, into nameless nodes.
    r"Type 'tensor\(bfloat16\)' of input parameter .* in node \(\) is invalid": "function & bfloat16",
    # It lacks these statistics. The function body that it tries instead may fail before it gets to say so.
    r"Node \(\) Op \(\w+\) \[ShapeInferenceError": "LayerNormalization with statistics in bfloat16",
    # The Python binding has no form for these values. It makes only a map of floats, and no empty one.
    r"Numpy_type \d+ can't be converted to MLDataType": "small dtype | container",
    r"No corresponding Numpy type for Tensor Type": "small dtype | container",
    r"Actual: \(\(map\(|cannot be linked to C type|Size of dictionary is empty": "container",
    # Dtypes that it says it lacks, in all operators or in one.
    r"MLDataType for: tensor\(float6\w+\) is not currently registered": _FLOAT6,
    r"getInputData.* NOT_IMPLEMENTED": _FLOAT6,
    r"does not support double": "float64",
    r"data type is not supported with Scatter": "ScatterND reduction | ScatterElements reduction"
    " with data of float16 or bfloat16 or bool or string",
    r"Unsupported value attribute datatype": "ConstantOfShape & small dtype",
    r"Unsupported data type: \w+PrimitiveDataType": "com.microsoft.UnfoldTensor",
    r"CPU QuantizeLinear only supports precision": "QuantizeLinear precision",
    # Empty tensors, which these kernels check for and refuse in so many words.
    r"Invalid Y argument: num_indices = 0": "ai.onnx.ml.ArrayFeatureExtractor with an empty tensor",
    r"\[C\] or \[B,C\] dimensions with B > 0": "TfIdfVectorizer with an empty tensor",
    r"either \[C\] or \[1,C\] dimensions": "StringNormalizer with an empty tensor",
    r"AffineGrid: size.* must be positive": "AffineGrid with an empty tensor",
    r"dim\[1\] \(0\) must be a positive multiple": "Col2Im with an empty tensor",
    r"(In|Out)put channels (C|M \(oC\)) must be positive": "DeformConv with an empty tensor",
    r"Scale value should be greater than 0": "Resize | Upsample with an empty tensor",
    r"Invalid input shape\. Only N can be zero": f"{_ALL_POOLS} with an empty tensor",
    r"Attention.* must be greater than 0": "Attention with an empty tensor",
    r"MoE.* must be positive": "com.microsoft.MoE with an empty tensor",
    # Negative pads have left nothing to reflect, repeat or wrap.
    r"Pad: invalid mode: \d+ with zero effective input extent": "Pad mode",
    # It has no window that lies wholly in the padding (801, 23088). That it ignores dilation is a bug.
    r"Pad should be smaller than kernel": f"{_POOLS} with a pad as wide as the dilated window",
    # It has never had this combination (20582).
    r"Dilation not supported for AutoPadType": f"{_CONVOLUTIONS} with dilations and SAME padding",
    # Its kernels are written for these ranks, sizes and axes, as the messages say.
    r"Unsupported pooling size": f"{_ALL_POOLS} with a rank other than 3 or 4 or 5",
    r"lrn\.\w+:.*size_ % 2 == 1": "LRN with an even size",
    r"lrn\.\w+:.*NumDimensions\(\) == 4": "LRN with a rank other than 4",
    r"'Linear' mode only support": "Resize mode=linear | Upsample mode=linear with a rank other than 2 or 3",
    r"'Cubic' mode only support": "Resize mode=cubic with a rank other than 2",
    r"attn_mask must be 2D or 3D or 4D": "Attention input attn_mask",
    r"head_size must be a multiple of 8": "com.microsoft.GroupQueryAttention"
    " with heads whose size is no multiple of 8",
    r"head_size shall be a multiple of 16": "com.microsoft.GroupQueryAttention"
    " with heads whose size is no multiple of 16",
    r"cos_cache dimension 1 must be .* a multiple of 8": "com.microsoft.GroupQueryAttention"
    " with rows of operand 7 whose length is no multiple of 8",
    r"Invalid argument: input has empty dimensions": "ai.onnx.ml.Scaler with a scalar input",
    # The scales of a scalar are empty, and in opset 11 that is how a model leaves them out.
    r"Either scales or sizes MUST be provided": "Resize with a scalar input",
    # Its integer kernels take one scale and one zero point for these operands.
    r"input1 zero point must be a scalar": "MatMulInteger with a value for each row in operand 2",
    r"input (zero point|scale) must be a scalar": "QLinearMatMul with several values in operand 1 or 2",
    r"Non per-tensor quantization is not supported": "ConvInteger with several values in operand 3",
    # Its quantised LSTM takes one zero point for all channels of W or R, and that is zero for int8.
    r"InputWeight point must be constant": f"{_QUANTISED_LSTM} with unequal channels in operand 9",
    r"RecurrentWeight point must be constant": f"{_QUANTISED_LSTM} with unequal channels in operand 11",
    r"InputWeight zero point must be zero": f"{_QUANTISED_LSTM} with a value other than zero in operand 9",
    r"RecurrentWeight zero point must be zero": _QUANTISED_LSTM
    + " with a value other than zero in operand 11",
    # The specification says that a float8 zero point is usually not used.
    r"type float8 should have no zero point": "DequantizeLinear with a value other than zero in operand 2",
    # Recurrent operators: it lacks batch-first data, needs the optional hidden_size, and cannot clip to zero.
    r"Batchwise recurrent operations \(layout == 1\)": "LSTM layout=1 | GRU layout=1 | RNN layout=1",
    r'GetAttr\("hidden_size", &\w+\)\.IsOK\(\)': f"{_RECURRENT} with no positive hidden_size",
    r"clip_ > 0\.f was false": f"{_RECURRENT} with a clip of zero",
    # It refuses an attribute in combinations that it does not implement, and names those that it does.
    r"exclude_outside can be set to 1 when": "Resize exclude_outside=1",
    r"present_key and present_value must be requested together": "Attention",
    r"only supports interleaved SwiGLU": "com.microsoft.MoE activation_type=swiglu",
    r"does not support 8-bit weights with floating-point zero": "com.microsoft.MatMulNBits input zero_points",
    r"Updating cos_cache and sin_cache": "RotaryEmbedding | com.microsoft.RotaryEmbedding",
    # The operator's schema says that this attribute is for CUDA only.
    r"extended attributes require channels_last=1|does not support extended channel/state options": (
        "com.microsoft.CausalConvWithState with the attribute state_channels_last"
    ),
    # It sizes these buffers at load, from declared shapes.
    r"Subgraph must have the shape set for all outputs": "Scan",
    r"Loop subgraph input \d+ has unknown shape": "Loop",
    # The shape inference of these operators wants the sizes of their weights at load.
    r"dimension size (is )?known|EmbedLayerNormalization\) .*Input [2-6] must have a non null shape": (
        "com.microsoft.EmbedLayerNormalization fed operand"
        " | com.microsoft.QEmbedLayerNormalization fed operand"
    ),
    r"bias shape must be \[N\]": "com.microsoft.MatMulNBits fed operand",
    r"zero points shape and scales shape": "com.microsoft.GatherBlockQuantized fed operand",
    # Classical operators: each message names a form of the attributes, or a value, that the kernel lacks.
    r"(max|min)_gram_length must be inbounds": "TfIdfVectorizer with longer n-grams than its pool lists",
    r"MemberShip values is only implemented for integers": "ai.onnx.ml.TreeEnsemble"
    " with the attribute membership_values",
    r"cycle or shared internal node": "ai.onnx.ml.TreeEnsemble",
    r"Input data with index: \d+ is NaN": "ai.onnx.ml.Binarizer with a NaN",
}
