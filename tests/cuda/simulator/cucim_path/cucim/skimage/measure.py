"""`regionprops_table`, taking and giving the stand-in CuPy's arrays."""

from itertools import product

import cupy
import numpy as np
from skimage import measure


def regionprops_table(label_image, intensity_image=None, properties=("label", "bbox"), *, separator="-"):
    images = [image for image in (label_image, intensity_image) if image is not None]
    if not all(isinstance(image, cupy.ndarray) for image in images):
        raise TypeError("cuCIM takes CuPy arrays")
    table = measure.regionprops_table(*map(cupy.asnumpy, images), properties=properties, separator=separator)
    # cuCIM's raw moments stop at the second order, and scikit-image's go on.
    for kind, y, x in product(("moments", "moments_weighted"), range(4), range(4)):
        if y + x > 2:
            table.pop(f"{kind}{separator}{y}{separator}{x}", None)
    # Its areas are float32, and its moments float64.
    return {
        name: cupy.asarray(column, np.float32 if name.startswith("area") else None)
        for name, column in table.items()
    }
