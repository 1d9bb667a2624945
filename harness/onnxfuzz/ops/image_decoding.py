"""ImageDecoder."""

import io

import numpy as np

from onnxfuzz.kernels import image_decoding
from onnxfuzz.kernels.dtypes import UINT8
from onnxfuzz.ops.description import Call, Op, Site
from onnxfuzz.ops.drawing import maybe, uniform


def _draw(site: Site) -> Call:
    from PIL import Image

    shape = (site.size(20, 1), site.size(20, 1), *site.rng.choice(((3,), (3,), ())))
    stream = io.BytesIO()
    Image.fromarray(uniform(site, shape, 0, 255).astype(UINT8)).save(
        stream, site.rng.choice(image_decoding.FORMATS)
    )
    encoded = site.literal(np.frombuffer(stream.getvalue(), UINT8), UINT8)
    return Call([encoded], maybe(site, 0.6, pixel_format=("RGB", "BGR", "Grayscale")))


OPS = [
    Op(
        "ImageDecoder",
        image_decoding.image_decoder,
        _draw,
        "The result is the image's pixels, by height, width and channel.",
        structural=(0,),
        dynamic=True,
    )
]
