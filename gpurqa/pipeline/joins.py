"""What the user brings beside the images: masks, labels, samples and a pixel size."""

import os
from dataclasses import dataclass

from gpurqa.pipeline.parts import digest

PathLike = str | os.PathLike[str]


@dataclass(frozen=True)
class Labelling:
    def apply(self, ids, labels):
        return labels


class Joins:
    def __init__(self, masks=None, labels=None, classes=None, samples=None, pixel_size=None):
        if any(x is not None for x in (masks, labels, classes, samples, pixel_size)):
            raise NotImplementedError
        self.masks, self.labelling, self.fingerprint = None, Labelling(), digest()

    def pixel_sizes(self, samples):
        return {None: None} | {s.name: s.pixel_size_um for s in samples}

    def complete(self, samples):
        return tuple(samples.values())

    def unmatched(self, table):
        return []
