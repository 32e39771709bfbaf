"""Find the linear layers of a model as it runs, and tap what goes in and comes out."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.autograd import forward_ad
from torch.nn import functional as F
from torch.overrides import TorchFunctionMode

from beyond_ntk.networks._tape import found


class Call(NamedTuple):
    """One product, with the names of the parameters in it."""

    weight: str | None
    bias: str | None


class Products(TorchFunctionMode):
    """Notes each ``F.linear`` of a single row with one of the parameters, and what went in."""

    def __init__(self, parameters: dict[str, Tensor], probes: list[Tensor]) -> None:
        super().__init__()
        self.names = {id(p): name for name, p in parameters.items()}
        self.probes = probes
        self.calls: list[Call] = []
        self.inputs: list[Tensor] = []

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        return (self._linear if func is F.linear else func)(*args, **(kwargs or {}))

    def _linear(self, input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
        call = Call(self.names.get(id(weight)), self.names.get(id(bias)))
        plain = weight.ndim == 2 and (bias is None or bias.shape == weight.shape[:1])
        if not (any(call) and plain and input.numel() == weight.shape[1]):
            return F.linear(input, weight, bias)
        self.calls.append(call)
        self.inputs.append(input.reshape(-1).clone())
        return self._product(input, weight, bias)

    def _product(self, input: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        """Add a zero probe. Its gradient is the signal, even if the result is overwritten."""
        if len(self.calls) > len(self.probes):
            raise RuntimeError("the model took another route than when it was traced")
        return F.linear(input, weight, bias) + self.probes[len(self.calls) - 1]


class Trace(Products):
    """Cuts the parameters out of the graph at those products, and keeps the activations."""

    def __init__(self, parameters: dict[str, Tensor], batch: Tensor) -> None:
        super().__init__(parameters, [])
        self.activations = {id(batch): batch}

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        # A derivative taken inside the model uses the weights again, where the cut would hide it.
        if self.calls and func is torch.autograd.grad:
            raise RuntimeError("the model differentiates itself")
        result = super().__torch_function__(func, types, args, kwargs)
        if any(id(t) in self.activations for t in found(Tensor, (args, kwargs))):
            self.activations.update({id(t): t for t in found(Tensor, result)})
        return result

    def _product(self, input: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        wrapped = torch.func.debug_unwrap(input) is not input
        if wrapped or forward_ad.unpack_dual(input).tangent is not None:
            raise RuntimeError("the model maps or differentiates its own layers")
        weight = weight.detach() if id(weight) in self.names else weight
        bias = bias.detach() if bias is not None and id(bias) in self.names else bias
        result = F.linear(input, weight, bias)
        self.probes.append(torch.zeros_like(result))
        return result
