"""ImageDecoder, by way of Pillow."""

import io

import numpy as np

from onnxfuzz.kernels.bounds import Bounds
from onnxfuzz.kernels.dtypes import UINT8
from onnxfuzz.kernels.errors import CannotJudge, affordable, require

_FORMATS = ("BMP", "JPEG", "JPEG2000", "TIFF", "PNG", "WEBP", "PPM")
_LOSSY = ("JPEG", "JPEG2000", "WEBP")
_LUMA = np.array([(0.299, 0.587, 0.114), (0.2126, 0.7152, 0.0722)])
"""The weights of BT.601 and BT.709."""
_DECODING_ERROR = 4
"""An inverse transform may be off by 1 in each plane, and the conversion to RGB adds those up."""


def image_decoder(stream: Bounds, *, pixel_format: str = "RGB") -> Bounds:
    """The text gives no formula for grey, so it may lie anywhere between the usual weighted means."""
    from PIL import Image  # Slow to import, and seldom needed.

    require(pixel_format in ("RGB", "BGR", "Grayscale"), f"unknown pixel_format {pixel_format!r}")
    require(stream.ndim == 1, "the stream must have rank 1")
    try:
        with Image.open(io.BytesIO(stream.known().tobytes()), formats=_FORMATS) as image:
            affordable((*image.size, 3))
            if image.mode not in ("RGB", "L", "P", "1"):
                raise CannotJudge(f"the text does not say how to convert an image of mode {image.mode}")
            pixels = np.asarray(image.convert("RGB")).astype(int)
            error = _DECODING_ERROR if image.format in _LOSSY else 0
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError):
        raise CannotJudge('the text gives no shape for the "empty matrix" of a damaged image') from None
    lo = hi = pixels[..., ::-1] if pixel_format == "BGR" else pixels
    if pixel_format == "Grayscale":
        greys = pixels @ _LUMA.T
        lo, hi = np.floor(greys.min(-1, keepdims=True)), np.ceil(greys.max(-1, keepdims=True))
    return Bounds(np.maximum(lo - error, 0).astype(UINT8), np.minimum(hi + error, 255).astype(UINT8), UINT8)
