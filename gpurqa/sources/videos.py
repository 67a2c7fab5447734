"""The frames of a video, by number."""

import io
from contextlib import ExitStack
from itertools import pairwise
from typing import IO, cast

import cv2

from gpurqa._core.arrays import Pixels
from gpurqa._core.errors import Status, Unmeasurable

SUFFIXES = (".avi", ".mp4", ".m4v", ".mov", ".mkv", ".webm", ".mpg", ".mpeg", ".wmv", ".mts")
MAX_SKIPPED = 32
"""Decoding this many frames in order costs about what a jump does."""
MAX_ROUNDING = 3
"""The channels of a grey video may come out of its codec this far apart."""
_PACKETS_ONLY = (cv2.CAP_PROP_FORMAT, -1)


class Video(ExitStack):
    """An open video. Its frames are counted, since the number in its header may be an estimate."""

    def __init__(self, opened: IO[bytes]) -> None:
        super().__init__()
        self._opened, self._capture, self._next = opened, cv2.VideoCapture(), 0
        self.callback(self._capture.release)
        self._rewind(*_PACKETS_ONLY)
        self._times: list[float] = []
        while self._capture.grab():
            self._times.append(self._capture.get(cv2.CAP_PROP_POS_MSEC))
        self._times.sort()
        self.count = len(self._times)
        if not self.count:
            self.close()
            raise Unmeasurable(Status.UNREADABLE, "not a video that can be decoded")
        self._can_jump = all(earlier < later for earlier, later in pairwise(self._times))
        self._rewind()

    def read(self, index: int) -> Pixels:
        """Decode a frame as grey or RGB. The first is 0."""
        is_far = not self._next <= index <= self._next + MAX_SKIPPED
        if is_far and not self._jump_before(index):
            self._rewind()
        while self._next <= index:
            is_there, self._next = self._capture.grab(), self._next + 1
        is_decoded, pixels = self._capture.retrieve() if is_there else (False, None)
        if not is_decoded or pixels is None:
            raise Unmeasurable(Status.DAMAGED, f"frame {index + 1} of the video cannot be decoded")
        grey = cv2.cvtColor(pixels, cv2.COLOR_BGR2GRAY)
        tint = cv2.norm(pixels, cv2.cvtColor(grey, cv2.COLOR_GRAY2BGR), cv2.NORM_INF)
        return grey if tint <= MAX_ROUNDING else cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB)

    def _jump_before(self, index: int) -> bool:
        """Go to a frame by the clock, and say if that worked: it does not where the frame rate varies."""
        if not self._can_jump or not 0 < index < self.count:
            return False
        wanted = self._times[index - 1]
        self._capture.set(cv2.CAP_PROP_POS_MSEC, wanted)
        self._next = index
        self._can_jump = self._capture.grab() and self._capture.get(cv2.CAP_PROP_POS_MSEC) == wanted
        return self._can_jump

    def _rewind(self, *options: int) -> None:
        self._capture.release()
        self._opened.seek(0)
        stream = cast("cv2.IStreamReader", cast(io.BufferedIOBase, self._opened))
        self._capture.open(stream, cv2.CAP_FFMPEG, [*options, cv2.CAP_PROP_N_THREADS, 1])
        self._next = 0
