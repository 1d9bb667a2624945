"""Fourier transforms, the windows that they use, and the mel filter bank."""

from math import prod
from typing import Any

from onnxfuzz.kernels import signal
from onnxfuzz.kernels.casting import CODES
from onnxfuzz.kernels.dtypes import BOOL, FLOAT16, FLOAT32, FLOAT64, NAMES
from onnxfuzz.ops.description import Call, Op, Site
from onnxfuzz.ops.drawing import index_dtype, maybe, spelled

_OUTPUTS = [CODES[dtype] for dtype in (*NAMES, *(FLOAT32, FLOAT64, FLOAT16) * 4) if dtype != BOOL]


def _draw_dft(site: Site) -> Call:
    rng, x = site.rng, site.upstream(2, 5)
    if x is None or x.shape[-1] not in (1, 2) or not all(x.shape):
        others = [site.size(3, 1) for _ in range(rng.choice((0, 1, 1, 2)))]
        others.insert(rng.randint(0, len(others)), site.size(130 // prod(others) + 2, 1))
        x = site.operand((*others, rng.choice((1, 2))))
    rank, attrs = len(x.shape), maybe(site, 0.5, inverse=(0, 1, 1))
    default = 1 if site.opset < 20 else rank - 2
    axis = default if default < rank - 1 and rng.random() < 0.4 else rng.randrange(rank - 1)
    if x.shape[-1] == 1 + attrs.get("inverse", 0) and x.shape[axis] > 1:
        attrs |= maybe(site, 0.5, onesided=(0, 1, 1))
    length = None
    if rng.random() < 0.4:
        length = site.literal(rng.randint(1, 2 * min(x.shape[axis], 40) + 1), index_dtype(site))
    if axis == default and rng.random() < 0.7:
        return Call([x, length], attrs)
    return Call([x, length, site.literal(spelled(site, axis, rank))], attrs)


def _draw_stft(site: Site) -> Call:
    rng, x, counts = site.rng, site.upstream(3, 3), index_dtype(site)
    if x is None or x.shape[-1] not in (1, 2) or not all(x.shape):
        x = site.operand((site.size(3, 1), site.size(70, 1), rng.choice((1, 1, 2))))
    length = site.size(min(x.shape[1], 33), 1)
    window = site.operand((length,), role="weight") if rng.random() < 0.6 else None
    given = site.literal(length, counts) if rng.random() < (0.5 if window else 0.9) else None
    attrs = {"onesided": 0} if x.shape[-1] == 2 else maybe(site, 0.7, onesided=(0, 1))
    return Call([x, site.literal(rng.randint(1, length + 1), counts), window, given], attrs)


def _draw_window(site: Site) -> Call:
    size = site.literal(site.size(300, 1), site.dtype)
    return Call([size], maybe(site, 0.5, periodic=(0, 0, 1), output_datatype=_OUTPUTS))


def _draw_hamming_window(site: Site) -> Call:
    call = _draw_window(site)
    factors = maybe(site, 0.4 * (site.opset >= 29), alpha=(0.5, 0.6, 1.0), beta=(0.5, 0.4, 0.0))
    return call._replace(attrs={**call.attrs, **factors})


def _draw_mel(site: Site) -> Call:
    rng = site.rng
    rate = rng.choice((100, 8000, 16000, 44100))
    edges = (rng.choice((0, rate * rng.random() / 8)), rate * rng.uniform(0.15, 0.49))
    counts = (site.size(20, 1), site.size(130, 1), rate)
    attrs: dict[str, Any] = maybe(site, 0.5, output_datatype=_OUTPUTS)
    return Call(
        [*(site.literal(n, site.dtype) for n in counts), *(site.literal(hertz, FLOAT32) for hertz in edges)],
        attrs,
    )


_PERIOD = ", where the period is the size, or one less with periodic=0."

OPS = [
    Op(
        "DFT",
        signal.dft,
        _draw_dft,
        "The result is the discrete Fourier transform along the axis, of the signal cut or padded with zeros "
        "to dft_length. The inverse divides by that length.",
        structural=(1, 2),
    ),
    Op(
        "STFT",
        signal.stft,
        _draw_stft,
        "The result is the discrete Fourier transform of each frame times the window. The frames lie "
        "frame_step apart, and are as long as frame_length, or else the window, or else the signal.",
        structural=(1, 3),
    ),
    Op(
        "HannWindow",
        signal.hann_window,
        _draw_window,
        "Element n is 0.5 - 0.5 * cos(2 * pi * n / period)" + _PERIOD,
        structural=(0,),
    ),
    Op(
        "HammingWindow",
        signal.hamming_window,
        _draw_hamming_window,
        "Element n is alpha - beta * cos(2 * pi * n / period)" + _PERIOD,
        structural=(0,),
    ),
    Op(
        "BlackmanWindow",
        signal.blackman_window,
        _draw_window,
        "Element n is 0.42 - 0.5 * cos(2 * pi * n / period) + 0.08 * cos(4 * pi * n / period)" + _PERIOD,
        structural=(0,),
    ),
    Op(
        "MelWeightMatrix",
        signal.mel_weight_matrix,
        _draw_mel,
        "Each column is a triangle of height 1, with its corners evenly spaced in mels as in ONNX's test "
        "case.",
        structural=(0, 1, 2, 3, 4),
    ),
]
