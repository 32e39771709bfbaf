"""Per-sample gradients of any model, in factored form wherever that is exact.

If a weight matrix enters a sample's output only through one product ``z = W h``, its gradient is
the outer product of the signal ``df/dz`` with ``h``, and need never be formed. Two things make
this safe. Eligibility is read from the autograd graph, not from the types of the layers. And the
model only ever sees one sample, under ``vmap``, so no reshape can mix two of them.
"""

from collections import Counter
from typing import Any

import torch
from torch import Tensor, nn
from torch.func import functional_call, vjp, vmap

from beyond_ntk._memory import available_memory
from beyond_ntk.networks._factors import Factors
from beyond_ntk.networks._placement import generators
from beyond_ntk.networks._tracing import Products, Trace
from beyond_ntk.networks.evaluation import as_rows, leaves, misfit, trainable

PASS_BYTES = 2**26  # the activations of one pass through the model
GPU_PASS_BYTES = 2**30


def samples_a_pass(batch: Tensor, budget: int, sample_bytes: int) -> int:
    """How many samples' activations fit in ``budget``. A GPU has a budget of its own."""
    if not batch.is_cpu:
        budget = min(GPU_PASS_BYTES, available_memory(batch.device) // 16)
    return max(budget // sample_bytes, 1)


class LoopedGradients:
    """One backward pass a sample and output: slow, but right for whatever autograd can run."""

    def __init__(self, model: nn.Module, sample: Tensor) -> None:
        self.model, self.parameters = model, list(trainable(model).values())
        states = {g: g.get_state() for g in generators(sample.device)}
        try:
            self.outputs = as_rows(model(sample[None].clone()), 1).numel()
        except (RuntimeError, IndexError) as error:
            raise misfit(sample, "X", error) from error
        # vmap refuses random models, so they end here.
        if not all(torch.equal(state, g.get_state()) for g, state in states.items()):
            raise ValueError("model draws random numbers even in evaluation mode")
        self.gradient_bytes = sum(p.nbytes for p in self.parameters)  # a sample and output

    def __call__(self, batch: Tensor, outputs: slice) -> list[Factors]:
        shape = (len(batch), len(range(self.outputs)[outputs]))
        jacobians = [p.new_zeros(shape + p.shape) for p in self.parameters]
        for i, sample in enumerate(batch):
            values = as_rows(self.model(sample[None].clone()), 1)[0, outputs]
            for c, value in enumerate(values if values.requires_grad else ()):
                found = torch.autograd.grad(
                    value, self.parameters, retain_graph=True, allow_unused=True
                )
                for jacobian, gradient in zip(jacobians, found, strict=True):
                    if gradient is not None:
                        jacobian[i, c] = gradient.to_dense()
        return [Factors(jacobian.flatten(1)) for jacobian in jacobians]


class VectorizedGradients:
    """All samples in one pass. Raises ``RuntimeError`` for a model that cannot be run that way."""

    def __init__(self, model: nn.Module, sample: Tensor) -> None:
        originals = trainable(model)
        self.model = model
        self.values = {name: p.detach() for name, p in originals.items()}

        # Trace one sample with the candidates cut out of the graph at their products. One that
        # the graph still reaches has another use.
        stand_ins = {name: p.detach().requires_grad_() for name, p in originals.items()}
        batch = sample[None].clone()
        with Trace(stand_ins, batch) as trace:
            output = functional_call(model, stand_ins, batch)
        reached = set(map(id, leaves(as_rows(output, 1))))
        if any(id(p) in reached for p in originals.values()):
            raise RuntimeError("a parameter is used through a reference that torch cannot swap")
        uses = Counter(name for call in trace.calls for name in call if name)
        elsewhere = {name for name, p in stand_ins.items() if id(p) in reached}
        self.factored = {name for name in uses if uses[name] == 1 and name not in elsewhere}
        self.dense = {
            name: value
            for name, value in self.values.items()
            if name in elsewhere or uses[name] > 1
        }
        self.calls, self.probes = trace.calls, trace.probes
        self.outputs = output.numel()
        kept = [*self.dense.values(), *self.probes, *trace.inputs]
        self.gradient_bytes = sum(t.nbytes for t in kept)
        self.forward_bytes = sum(t.numel() * t.itemsize for t in trace.activations.values())

    def __call__(self, batch: Tensor, outputs: slice) -> list[Factors]:
        wanted = len(range(self.outputs)[outputs])
        chunk = samples_a_pass(batch, PASS_BYTES, self.forward_bytes * wanted)
        run = vmap(self._one_sample, chunk_size=chunk if chunk < len(batch) else None)
        with torch.no_grad():  # vjp keeps its own graph
            signals, jacobians, inputs = run(batch, outputs=outputs)
        factors = [Factors(jacobian.flatten(1)) for jacobian in jacobians.values()]
        for (weight, bias), signal, h in zip(self.calls, signals, inputs, strict=True):
            if weight in self.factored:
                factors.append(Factors(signal.flatten(1), h.flatten(1), bias in self.factored))
            elif bias in self.factored:
                factors.append(Factors(signal.flatten(1)))
        return factors

    def _one_sample(self, sample: Tensor, outputs: slice) -> tuple[Any, ...]:
        def forward(probes: list[Tensor], dense: dict[str, Tensor]) -> tuple[Tensor, list[Tensor]]:
            values = self.values | dense
            with Products(values, probes) as run:
                output = functional_call(self.model, values, sample[None].clone())
            if run.calls != self.calls:
                raise RuntimeError("the model took another route than when it was traced")
            return output.reshape(-1)[outputs], run.inputs

        output, pull_back, *inputs = vjp(forward, self.probes, self.dense, has_aux=True)
        basis = torch.eye(len(output), dtype=output.dtype, device=output.device)
        return *vmap(pull_back)(basis), *inputs
