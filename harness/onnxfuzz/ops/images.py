"""ImageDecoder."""

import io

import numpy as np

from onnxfuzz.kernels.dtypes import UINT8
from onnxfuzz.kernels.images import image_decoder
from onnxfuzz.ops.description import Call, Op, Site
from onnxfuzz.ops.drawing import maybe, uniform


def _draw(site: Site) -> Call:
    from PIL import Image  # Slow to import, and seldom needed.

    shape = (site.size(17, 1), site.size(17, 1), *site.rng.choice(((3,), (3,), ())))
    stream = io.BytesIO()
    image = Image.fromarray(uniform(site, shape, 0, 255).astype(UINT8))
    image.save(stream, site.rng.choice(("BMP", "JPEG", "PNG", "PPM", "TIFF")))
    attrs = maybe(site, 0.6, pixel_format=("RGB", "BGR", "Grayscale"))
    return Call([site.literal(np.frombuffer(stream.getvalue(), UINT8), UINT8)], attrs)


OPS = [
    Op(
        "ImageDecoder",
        image_decoder,
        _draw,
        "The result is the decoded image, as (height, width, channel).",
        structural=(0,),
    )
]
