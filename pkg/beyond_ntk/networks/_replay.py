"""Take the steps of a tape for many samples at once, with each sample kept apart.

``vmap`` can take any step. The common layers of a CNN have rules of their own, which cost less to
call and keep channels last, where convolutions and pooling are much quicker.

A value is held in one of two ways. As *rows*, it has the samples on its first axis. *Side by side*,
the images of all samples are groups of channels of one image. A convolution in groups, with a copy
of the weights for each sample, then gives every sample's gradient in its ordinary backward pass.
"""

from collections import Counter
from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor
from torch.func import vmap
from torch.nn import functional as F

from beyond_ntk.networks._tape import Slot, Step, Tape, found, mapped

Rule = Callable[["Replay", Step], list[Tensor]]


class Replay:
    """One forward pass, from ``given``: the samples, and for each a copy of some parameters."""

    def __init__(
        self, tape: Tape, rules: list[tuple[Rule, Step]], given: dict[Slot, Tensor]
    ) -> None:
        self.n, self.shapes, self.values = len(given[tape.sample]), tape.shapes, dict(given)
        self.beside: set[Slot] = set()  # the values that are side by side
        #: The input and the result of each product with shared parameters, by the result's slot.
        self.inputs: dict[Slot, Tensor] = {}
        self.results: dict[Slot, Tensor] = {}
        uses: Counter[Slot] = tape.uses.copy()
        for rule, step in rules:
            self.values.update(zip(step.results, rule(self, step), strict=True))
            for slot in step.sources:  # memory that is used again at once is still in the cache
                uses[slot] -= 1
                if not uses[slot]:
                    self.values.pop(slot, None)
        self.output = self._rows(tape.output, (-1,))

    def _rows(self, slot: Slot, shape: tuple[int, ...]) -> Tensor:
        """A value in the shape (n, *shape)."""
        value, wanted = self.values[slot], (self.n, *shape)
        return value if value.shape == wanted else value.reshape(wanted)

    def _images(self, slot: Slot) -> Tensor:
        return self._rows(slot, self.shapes[slot][1:])

    def _side_by_side(self, slot: Slot) -> Tensor:
        """Images in the shape (1, n * channels, height, width), stored with channels last."""
        if slot in self.beside:
            return channels_last(self.values[slot])
        return self._images(slot).permute(2, 3, 0, 1).contiguous().flatten(2)[None].movedim(-1, 1)

    def _by_channel(self, weights: Slot | Tensor | None) -> Tensor | None:
        """Weights with a row for each channel of the images side by side."""
        if isinstance(weights, Slot):
            table = self.values[weights].reshape(-1, *self.shapes[weights][1:])
        elif weights is not None:
            table = torch.cat([weights] * self.n)
        else:
            return None
        # batch_norm misreads a vector whose stride is 0.
        return channels_last(table) if table.ndim == 4 else table.contiguous()

    def shared(self, step: Step, weight: Tensor, bias: Tensor | None) -> list[Tensor]:
        """A linear layer or a convolution, with one set of weights for all samples."""
        if step.func is F.linear:
            x = self._rows(step.args[0], (-1,))
        else:
            x = channels_last(self._images(step.args[0]))
        result = step.func(x, weight, bias, *step.args[3:])
        if len(step.sources) > 1:
            self.inputs[step.results[0]] = x.detach()
            self.results[step.results[0]] = result.requires_grad_()
        return [result]

    def convolution(self, step: Step, dilation: list[int]) -> list[Tensor]:
        x, weight, bias, stride, padding, _, groups = step.args
        self.beside.update(step.results)
        tensors = self._side_by_side(x), self._by_channel(weight), self._by_channel(bias)
        return [step.func(*tensors, stride, padding, dilation, self.n * groups)]

    def batch_norm(self, step: Step) -> list[Tensor]:
        """In evaluation mode."""
        x, *weights = step.args[:5]
        self.beside.update(step.results)
        return [step.func(self._side_by_side(x), *map(self._by_channel, weights), *step.args[5:])]

    def pool(self, step: Step, tiled: bool) -> list[Tensor]:
        """``tiled``: it takes plain means over tiles that cover the image."""
        slot, *options = step.args
        if slot in self.beside:
            self.beside.update(step.results)
        x = self.values[slot] if slot in self.beside else self._images(slot)
        if not tiled:
            return [step.func(x, *options, **step.kwargs)]
        # torch's own routine transposes the signal twice, and leaves it with channels first.
        height, width = self.shapes[step.results[0]][2:]
        tiles = x.movedim(1, -1).unflatten(2, (width, -1)).unflatten(1, (height, -1))
        return [tiles.mean((2, 4)).movedim(-1, 1)]

    def reshape(self, step: Step) -> list[Tensor]:
        return [self._rows(step.args[0], self.shapes[step.results[0]])]

    def elementwise(self, step: Step) -> list[Tensor]:
        """Of tensors of one shape, and numbers."""
        if self.beside.intersection(step.sources):
            self.beside.update(step.results)
            return _take(step, *map(self._side_by_side, step.sources))
        shape = self.values[step.sources[0]].shape[1:]
        return _take(step, *(self._rows(slot, shape) for slot in step.sources))

    def any_step(self, step: Step, any_layout: bool = False) -> list[Tensor]:
        """By default in the usual layout, as some of torch's routines fail on others or misread."""
        values = (self._rows(slot, self.shapes[slot]) for slot in step.sources)
        laid_out = values if any_layout else map(Tensor.contiguous, values)
        return list(vmap(partial(_take, step))(*laid_out))


def channels_last(x: Tensor) -> Tensor:
    """Unlike ``contiguous``, this also sets the strides of axes with one entry.

    torch reads the layout from those too. If it takes only the weight of a float64 convolution in
    groups to have channels last, that weight's gradient is wrong.
    """
    _, channels, height, width = x.shape
    if x.stride() == (height * width * channels, 1, width * channels, channels):
        return x
    moved = x.movedim(1, -1).contiguous()
    return moved.flatten().view(moved.shape).movedim(-1, 1)


def _take(step: Step, *values: Tensor) -> list[Tensor]:
    """Call a step's function on the values of its sources. It may overwrite only a copy."""
    given = iter(values)
    args, kwargs = mapped(lambda _: next(given), Slot, (step.args, step.kwargs))
    if not step.overwrites:
        return found(Tensor, step.func(*args, **kwargs))
    target = args[0].clone()
    step.func(target, *args[1:], **kwargs)
    return [target]
