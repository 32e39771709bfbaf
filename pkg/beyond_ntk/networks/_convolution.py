"""Per-sample gradients of a network with two-dimensional convolutions, from its tape.

A convolution's gradient is the sum, over positions, of the signal's outer product with the patch.
Where positions are many, torch's own routine gives it. Elsewhere it is a matrix product, and with
very few positions it is not formed at all.
"""

import math
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from threading import Lock

import numpy as np
import torch
from torch import Tensor, nn

from beyond_ntk.kernels.gram import spans
from beyond_ntk.networks._cores import Workers, one_job_a_core, one_thread
from beyond_ntk.networks._factors import Factors, product
from beyond_ntk.networks._gradients import samples_a_pass
from beyond_ntk.networks._plan import Plan
from beyond_ntk.networks._replay import Replay
from beyond_ntk.networks._tape import Slot, Tape
from beyond_ntk.networks._windows import Window
from beyond_ntk.networks.evaluation import trainable

PASS_BYTES = 2**20  # one layer's activations in one pass, which should stay in a core's cache
SMALL_JOB_BYTES = 2**22  # those of all passes, up to which sharing them out does not pay


class ConvolutionGradients:
    """A few samples a pass. Raises ``RuntimeError`` for a model that no tape describes."""

    @staticmethod
    def suits(model: nn.Module) -> bool:
        """Whether the model is likely to gain. In float64 a CPU takes groups one at a time."""
        weights = [p for p in trainable(model).values() if p.ndim == 4]
        groups = any(isinstance(m, nn.Conv2d) and m.groups > 1 for m in model.modules())
        return any(not (groups and p.is_cpu and p.dtype == torch.float64) for p in weights)

    def __init__(self, model: nn.Module, sample: Tensor) -> None:
        with one_thread():
            self.model, self.plan = model, Plan(Tape(model, sample))
        tape, sizes = self.plan.tape, self.plan.tape.bytes
        self.outputs = tape.shapes[tape.output].numel()
        # The whole pass is held for the backward pass, so a deep model gets fewer samples.
        self.layer_bytes = max(*sizes[tape.sample :], sum(sizes[tape.sample :]) // 32)
        self.gradient_bytes = sum(sizes[slot] for slot in self.plan.dense)  # a sample and output
        for tap in self.plan.taps:
            formed = sizes[tap.weight] if tap.window and tap.weight is not None else 0
            self.gradient_bytes += formed + sizes[tap.input] + sizes[tap.result]
        self.workers = Workers()

    @contextmanager
    def sharing_cores(self, n: int) -> Iterator[Workers]:
        """Give each core its own passes, if there are enough of them for ``n`` samples."""
        large = self.plan.tape.on_cpu and n * self.outputs * self.layer_bytes > SMALL_JOB_BYTES
        with one_job_a_core() if large else nullcontext(Workers()) as self.workers:
            yield self.workers

    def __call__(self, batch: Tensor, outputs: slice) -> list[Factors]:
        n, wanted, workers = len(batch), range(self.outputs)[outputs], self.workers
        # Each worker takes as many passes, and all are of nearly one size.
        rounds = math.ceil(n / samples_a_pass(batch, PASS_BYTES, self.layer_bytes) / workers.size)
        chunk = math.ceil(n / (rounds * workers.size))
        copies = {slot: _copies(p, chunk) for slot, p in self.plan.dense.items()}
        signals: dict[Slot, Tensor] = {}  # of taps and dense parameters, in shape (n, outputs, ...)
        inputs: dict[Slot, Tensor] = {}  # of taps
        lock = Lock()

        def keep(rows: slice) -> None:
            for slot, column, part in self._one_pass(batch[rows], copies, wanted):
                held, sizes = (inputs, [n]) if column is None else (signals, [n, len(wanted)])
                with lock:
                    if slot not in held:
                        held[slot] = _empty(part, *sizes, *part.shape[1:])
                held[slot][rows if column is None else (rows, column)] = part

        list(workers.map(keep, spans(n, chunk)))
        factors = [Factors(signals[slot].flatten(1)) for slot in copies]
        for _, result, weight, bias, window in self.plan.taps:
            signal, h = signals.pop(result), inputs.pop(result)
            if bias is not None and (window or weight is None):
                factors.append(Factors((signal.sum((2, 3)) if window else signal).flatten(1)))
            if weight is not None and window:
                factors.append(_by_patches(window, signal.flatten(2, 3), h, workers))
            elif weight is not None:
                factors.append(Factors(signal.flatten(1), h, bias is not None))
        return factors

    def _one_pass(
        self, batch: Tensor, copies: dict[Slot, Tensor], wanted: range
    ) -> Iterator[tuple[Slot, int | None, Tensor]]:
        """A slot, the place of an output (None for inputs), and what to keep, channels last."""
        own = {slot: copy[: len(batch)].requires_grad_() for slot, copy in copies.items()}
        run = Replay(self.plan.tape, self.plan.rules, own | {self.plan.tape.sample: batch})
        yield from ((slot, None, h.movedim(1, -1)) for slot, h in run.inputs.items())
        sources = own | run.results
        for column, output in enumerate(wanted):
            pull, again = torch.zeros_like(run.output), output != wanted[-1]
            pull[:, output] = 1
            found = torch.autograd.grad(
                run.output, [*sources.values()], pull, again, materialize_grads=True
            )
            for slot, part in zip(sources, found, strict=True):
                yield slot, column, part.movedim(-3, -1) if part.ndim > 3 else part


def _copies(parameter: Tensor, n: int) -> Tensor:
    """One for each sample. Those of a convolution are stored as it will read them."""
    copies = parameter.expand(n, *parameter.shape)
    return copies.movedim(2, -1).contiguous().movedim(-1, 2) if parameter.ndim == 4 else copies


def _by_patches(window: Window, signals: Tensor, images: Tensor, workers: Workers) -> Factors:
    """From signals of shape (n, outputs, positions, channels), in the form that costs least."""
    n, outputs, positions, channels = signals.shape
    pulls, weights = outputs * channels, math.prod(window.size) * images.shape[3]
    if positions**2 * (pulls + weights) < pulls * weights:  # the work for a pair of samples
        return Factors(signals.transpose(1, 2).flatten(2), window.patches(images))
    gradients = _empty(signals, n, pulls, weights)
    numbers = 2**19 if signals.is_cpu else 2**25

    def fill(rows: slice) -> None:
        left, right = signals[rows].mT.flatten(1, 2), window.patches(images[rows]).mT
        if signals.is_cpu and pulls * positions * weights > 2**20:
            for gradient, a, b in zip(gradients[rows], left, right, strict=True):
                gradient.copy_(product(a, b, large=True))
        else:
            torch.bmm(left, right.mT, out=gradients[rows])

    step = min(max(numbers // (positions * weights), 1), math.ceil(n / workers.size))
    list(workers.map(fill, spans(n, step)))
    return Factors(gradients.flatten(1))


def _empty(like: Tensor, *shape: int) -> Tensor:
    if not like.is_cpu:
        return like.new_empty(shape)
    # NumPy asks the system for huge pages, which take a seventh of the time to fill.
    memory = torch.from_numpy(np.empty(math.prod(shape) * like.itemsize, np.uint8))
    return memory.view(like.dtype).view(shape)
