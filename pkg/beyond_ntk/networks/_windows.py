"""A convolution as a linear layer that acts on the patch at each position of an image."""

from typing import Any, NamedTuple

import numpy as np
from torch import Tensor
from torch.nn import functional as F


class Window(NamedTuple):
    """Where a convolution looks, along the height and along the width."""

    size: tuple[int, ...]
    stride: list[int]
    dilation: list[int]
    padding: list[tuple[int, int]]

    @classmethod
    def of(cls, shape: tuple[int, ...], stride: Any, padding: Any, dilation: Any) -> "Window":
        """Read the arguments of ``F.conv2d``, with the shape of its weight."""
        size = tuple(shape[2:])
        stride, dilation = (np.broadcast_to(value, 2).tolist() for value in (stride, dilation))
        if isinstance(padding, str):
            reaches = zip(dilation, size, strict=True)
            totals = [gap * (k - 1) * (padding == "same") for gap, k in reaches]
        else:
            totals = (2 * np.broadcast_to(padding, 2)).tolist()
        return cls(size, stride, dilation, [(total // 2, total - total // 2) for total in totals])

    def patches(self, images: Tensor) -> Tensor:
        """From (n, height, width, channels) to (n, positions, weights), faster than F.unfold."""
        x = F.pad(images, [0, 0, *self.padding[1], *self.padding[0]])
        for axis, (k, step, gap) in enumerate(zip(*self[:3], strict=True), start=1):
            x = x.unfold(axis, gap * (k - 1) + 1, step)[..., ::gap]
        return x.movedim(3, -1).flatten(3).flatten(1, 2)
