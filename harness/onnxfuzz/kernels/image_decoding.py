"""ImageDecoder. Pillow reads the file formats."""

import io
import warnings

import numpy as np

from onnxfuzz.kernels.bounds import Bounds
from onnxfuzz.kernels.dtypes import UINT8
from onnxfuzz.kernels.errors import CannotJudge, affordable, require

FORMATS = ("BMP", "JPEG", "JPEG2000", "TIFF", "PNG", "WEBP", "PPM")
_LOSSY = ("JPEG", "JPEG2000", "WEBP")
_LOSSY_LEVELS = 3
"""An inverse transform may be off by one level, and the conversion from YCbCr nearly triples that."""


def image_decoder(encoded_stream: Bounds, *, pixel_format: str = "RGB") -> Bounds:
    from PIL import Image

    require(pixel_format in ("RGB", "BGR", "Grayscale"), f"there is no pixel_format {pixel_format!r}")
    require(encoded_stream.ndim == 1, "the stream must have rank 1")
    stream = io.BytesIO(encoded_stream.known().tobytes())
    try:
        with warnings.catch_warnings(action="error"), Image.open(stream, formats=FORMATS) as image:
            affordable((*image.size, 3))
            if image.mode not in ("RGB", "L"):
                raise CannotJudge("how a palette, transparency or deeper colour is reduced is not said")
            gray = pixel_format == "Grayscale"
            pixels = np.atleast_3d(np.asarray(image.convert("L" if gray else "RGB"))).astype(np.int16)
            levels = _LOSSY_LEVELS * (image.format in _LOSSY) + (gray and image.mode != "L")
    except (OSError, ValueError, SyntaxError, Warning, Image.DecompressionBombError):
        raise CannotJudge("the shape of the empty result for a stream that is no image is not said") from None
    pixels = pixels[..., ::-1] if pixel_format == "BGR" else pixels
    lo, hi = (np.clip(pixels + step, 0, 255).astype(UINT8) for step in (-levels, levels))
    return Bounds(lo, hi if levels else lo, UINT8)
