"""Write down what a model does to one sample, so that it can be done again without the model.

The model runs once, under ``vmap``. There no value of the sample can reach Python, so every other
sample would take the same steps. Whatever the steps would not capture raises ``RuntimeError``.
"""

from collections import Counter
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.func import debug_unwrap, vmap
from torch.overrides import TorchFunctionMode

from beyond_ntk.networks.evaluation import as_rows, trainable

# These act on the graph or on the layout in memory, and a replay has its own of both.
_BEYOND_VALUES = {"__set__", "as_strided", "as_strided_", "detach_", "grad", "register_hook"}


class Slot(int):
    """The number of a tensor that depends on the sample or on a trainable parameter."""


class Step(NamedTuple):
    """One call of a torch function, with slots in place of such tensors."""

    func: Callable[..., Any]
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    sources: list[Slot]
    results: list[Slot]
    overwrites: bool  # its first argument, whose new value is then its only result


class Tape(TorchFunctionMode):
    """The steps from ``sample`` and the ``parameters`` to ``output``, all of which are slots."""

    def __init__(self, model: nn.Module, sample: Tensor) -> None:
        super().__init__()
        self.steps: list[Step] = []
        self.on_cpu = sample.is_cpu
        self._tensors: list[Tensor] = []  # holding them keeps their ids apart
        self._slots: dict[int, tuple[Slot, int]] = {}
        self._constants: list[tuple[Tensor, int]] = []
        self._faults: list[str] = []  # raised afterwards, where the model cannot catch them
        self.parameters = {self._add(p): p.detach() for p in trainable(model).values()}

        def run(x: Tensor) -> Tensor:
            self.sample = self._add(x)
            with self:
                output = model(x)
            as_rows(output, 1)
            self.output: Any = self._find(output)
            return output

        vmap(run)(sample[None, None].clone())
        if not isinstance(self.output, Slot):
            self._faults.append("the output depends on nothing")
        if any(_version(tensor) != version for tensor, version in self._constants):
            self._faults.append("the model overwrites a constant that it used")
        if self._faults:
            raise RuntimeError(self._faults[0])
        self.uses = Counter([self.output, *(slot for step in self.steps for slot in step.sources)])
        self.shapes = [tensor.shape for tensor in self._tensors]
        self.bytes = [tensor.numel() * tensor.itemsize for tensor in self._tensors]

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        positional, named = mapped(self._find, Tensor, (args, kwargs))
        sources = found(Slot, (positional, named))
        result = func(*args, **kwargs)
        if not sources:
            return result
        if getattr(func, "__name__", "") in _BEYOND_VALUES:
            self._faults.append(f"the model calls {func.__name__}")
        overwrites = bool(args) and self._changed(args[0])
        results = [args[0]] if overwrites else found(Tensor, result)
        if overwrites or (results and not (args and result is args[0])):
            if not torch.is_grad_enabled() or torch.is_autocast_enabled(results[0].device.type):
                self._faults.append("the model changes how torch computes")
            slots = list(map(self._add, results))
            self.steps.append(Step(func, positional, named, sources, slots, overwrites))
        if any(self._changed(self._tensors[slot]) for slot in sources):
            self._faults.append("a function overwrites an argument other than its first")
        return result

    def _add(self, tensor: Tensor) -> Slot:
        slot = Slot(len(self._tensors))
        self._tensors.append(tensor)
        self._slots[id(tensor)] = slot, _version(tensor)
        return slot

    def _changed(self, value: Any) -> bool:
        return id(value) in self._slots and self._slots[id(value)][1] != _version(value)

    def _find(self, tensor: Tensor) -> Slot | Tensor:
        """Its slot, or the tensor itself if it is the same for all samples and parameters."""
        if self._changed(tensor):
            self._faults.append("a tensor was overwritten through another")
        if id(tensor) in self._slots:
            return self._slots[id(tensor)][0]
        if tensor.requires_grad or debug_unwrap(tensor) is not tensor:
            self._faults.append("a tensor was computed out of sight")
        self._constants.append((tensor, _version(tensor)))
        return tensor


def _version(tensor: Tensor) -> int:
    """Counts the writes to a tensor and to its views."""
    return int(debug_unwrap(tensor)._version)


def mapped(function: Callable[[Any], Any], kind: type, nested: Any) -> Any:
    """Nested tuples, lists and dictionaries, with ``function`` applied to each ``kind`` in them."""
    if isinstance(nested, kind):
        return function(nested)
    if isinstance(nested, tuple | list):
        items = [mapped(function, kind, item) for item in nested]
        return items if isinstance(nested, list) else tuple(items)
    if isinstance(nested, dict):
        return {key: mapped(function, kind, item) for key, item in nested.items()}
    return nested


def found(kind: type, nested: Any) -> list[Any]:
    """Each ``kind`` in nested tuples, lists and dictionaries."""
    if isinstance(nested, kind):
        return [nested]
    items = nested.values() if isinstance(nested, dict) else nested
    inside = isinstance(nested, tuple | list | dict)
    return [leaf for item in items for leaf in found(kind, item)] if inside else []
