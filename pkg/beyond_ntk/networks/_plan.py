"""Choose the rule by which each step of a tape is replayed."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from beyond_ntk.networks._replay import Replay, Rule, channels_last
from beyond_ntk.networks._tape import Slot, Step, Tape, found
from beyond_ntk.networks._windows import Window

_FEW_POSITIONS = 0.2  # for each weight of a patch. Below it, copies of the weights cost too much.

_POOLS = {F.max_pool2d, F.avg_pool2d, F.adaptive_max_pool2d, F.adaptive_avg_pool2d}
_RESHAPES = {Tensor.view, Tensor.reshape, Tensor.flatten, torch.reshape, torch.flatten}
_MEANS = {Tensor.mean, torch.mean}
_ACTIVATIONS = (
    "relu",
    "leaky_relu",
    "elu",
    "gelu",
    "silu",
    "softplus",
    "hardtanh",
    "tanh",
    "sigmoid",
)
_ELEMENTWISE = {
    getattr(home, name + suffix, None)
    for home in (torch, Tensor, F)
    for name in (*_ACTIVATIONS, "add", "sub", "mul", "div")
    for suffix in ("", "_")
}
# The arguments that rules read by position, in order and with their defaults.
_LINEAR = {"input": None, "weight": None, "bias": None}
_SIGNATURES: dict[Callable[..., Any], dict[str, Any]] = {
    F.linear: _LINEAR,
    F.conv2d: _LINEAR | {"stride": 1, "padding": 0, "dilation": 1, "groups": 1},
    F.batch_norm: dict.fromkeys(["input", "running_mean", "running_var", "weight", "bias"])
    | {"training": False, "momentum": 0.1, "eps": 1e-5},
    F.avg_pool2d: {"input": None, "kernel_size": None, "stride": (), "padding": 0}
    | {"ceil_mode": False, "count_include_pad": True, "divisor_override": None},
}


class Tap(NamedTuple):
    """A product whose parameters all samples share. Its input and signal give their gradients."""

    input: Slot
    result: Slot
    weight: Slot | None
    bias: Slot | None
    window: Window | None  # None for a linear layer


class Plan:
    """The ``rules`` with their steps. A parameter is in one of the ``taps``, or else ``dense``."""

    def __init__(self, tape: Tape) -> None:
        self.tape = tape
        self.taps: list[Tap] = []
        self.rules = [(self._rule(step), step) for step in map(_by_position, tape.steps)]
        tapped = {slot for tap in self.taps for slot in (tap.weight, tap.bias)}
        self.dense = {s: p for s, p in tape.parameters.items() if tape.uses[s] and s not in tapped}
        if not (self.taps or self.dense):
            raise RuntimeError("the model uses no trainable parameter")

    def _rule(self, step: Step) -> Rule:
        if not (step.args and isinstance(step.args[0], Slot) and len(step.results) == 1):
            return Replay.any_step
        func, shapes = step.func, self.tape.shapes
        before, after = shapes[step.args[0]], shapes[step.results[0]]
        one_image = len(before) == len(after) == 4 and before[0] == 1
        if func is F.linear and before[:-1].numel() == 1:
            return self._shared(step, None) or Replay.any_step
        if func is F.conv2d and one_image:
            return self._convolution(step, after[2:].numel())
        if func is F.batch_norm and one_image and not step.args[5]:
            return Replay.batch_norm
        if func in _POOLS and one_image and len(step.sources) == 1:
            return partial(Replay.pool, tiled=_averages_tiles(step, before[2:], after[2:]))
        if func in _RESHAPES and not found(torch.dtype, (step.args, step.kwargs)):
            return Replay.reshape
        alike = all(shapes[slot] == after for slot in step.sources)
        if func in _ELEMENTWISE and alike and not found(Tensor, (step.args, step.kwargs)):
            return Replay.elementwise
        return partial(Replay.any_step, any_layout=func in _ELEMENTWISE or func in _MEANS)

    def _convolution(self, step: Step, positions: int) -> Rule:
        _, weight, _, stride, padding, dilation, groups = step.args
        shape = self.tape.shapes[weight] if isinstance(weight, Slot) else weight.shape
        window, frozen = Window.of(shape, stride, padding, dilation), len(step.sources) == 1
        sharing = groups == 1 and positions < _FEW_POSITIONS * shape[1:].numel()
        if (frozen or sharing) and (rule := self._shared(step, window)):
            return rule
        # On one thread, torch leaves oneDNN for a 1 x 1 window, unless it is said to be dilated.
        pointwise = window.size == (1, 1) and self.tape.on_cpu
        return partial(Replay.convolution, dilation=[2, 2] if pointwise else window.dilation)

    def _shared(self, step: Step, window: Window | None) -> Rule | None:
        """The rule for shared weights, if they are constants or parameters with no other use."""
        parameters, given = self.tape.parameters, step.args[1:3]
        if not all(slot in parameters and self.tape.uses[slot] == 1 for slot in step.sources[1:]):
            return None
        weight, bias = (parameters[t] if isinstance(t, Slot) else t for t in given)
        if weight.ndim < 2 or (bias is not None and bias.shape != weight.shape[:1]):
            return None
        if len(step.sources) > 1:
            weight_slot, bias_slot = (t if isinstance(t, Slot) else None for t in given)
            self.taps.append(Tap(step.args[0], step.results[0], weight_slot, bias_slot, window))
        return partial(Replay.shared, weight=channels_last(weight) if window else weight, bias=bias)


def _by_position(step: Step) -> Step:
    if step.func not in _SIGNATURES:
        return step
    defaults = _SIGNATURES[step.func]
    args = (*step.args, *list((defaults | step.kwargs).values())[len(step.args) :])
    return step._replace(args=args, kwargs={}, sources=found(Slot, args))


def _averages_tiles(step: Step, before: torch.Size, after: torch.Size) -> bool:
    """Whether pooling takes plain means over tiles that cover the image."""
    tile, rest = np.divmod(before, after)
    if step.func is not F.avg_pool2d:
        return step.func is F.adaptive_avg_pool2d and not rest.any()
    _, size, stride, padding, _, _, divisor = step.args
    plain = divisor is None and not np.any(padding) and not rest.any()
    return bool(plain and (tile == size).all() and (tile == (stride or size)).all())
