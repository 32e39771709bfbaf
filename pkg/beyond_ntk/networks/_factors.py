"""The gradients of a batch in factored form, and their inner products."""

from typing import NamedTuple

import torch
from torch import Tensor

from beyond_ntk.kernels.gram import spans
from beyond_ntk.networks._cores import Workers


class Factors(NamedTuple):
    """Gradients, one row a sample. They add ``(S S^T) * (H H^T + bias)`` to the kernel.

    Those of a convolution may have a middle axis of positions. Then each pair of them adds that.
    """

    signals: Tensor
    inputs: Tensor | None = None  # None: the signals are the gradients themselves
    bias: bool = False

    def rows(self, span: slice) -> "Factors":
        """Those of some of the samples."""
        inputs = None if self.inputs is None else self.inputs[span]
        return Factors(self.signals[span], inputs, self.bias)


def contract(left: list[Factors], right: list[Factors]) -> Tensor:
    """Inner products of two batches of gradients."""
    terms = (
        (_term if a.signals.ndim == 2 else _over_positions)(a, b)
        for a, b in zip(left, right, strict=True)
    )
    total = next(terms)
    for term in terms:
        total += term
    return total


def contract_in_strips(left: list[Factors], right: list[Factors], workers: Workers) -> Tensor:
    """The same for long gradients. Within one batch, strips that stop at the diagonal save half."""
    shape, symmetric = (len(left[0].signals), len(right[0].signals)), left is right
    total = left[0].signals.new_zeros(shape, dtype=torch.float64)
    jobs = [
        (slice(columns.stop if symmetric else None), columns, a, b)
        for columns in reversed(spans(shape[1], 64 if total.is_cpu else 1024))
        for a, b in zip(left, right, strict=True)
    ]
    terms = workers.map(lambda job: contract([job[2].rows(job[0])], [job[3].rows(job[1])]), jobs)
    for (rows, columns, _, _), term in zip(jobs, terms, strict=True):
        total[rows, columns] += term
    return total.triu() + total.triu(1).T if symmetric else total


def _term(a: Factors, b: Factors) -> Tensor:
    term = _gram(a.signals, b.signals)
    if a.inputs is not None and b.inputs is not None:
        term *= _gram(a.inputs, b.inputs).add_(a.bias)
    return term


def _over_positions(a: Factors, b: Factors) -> Tensor:
    """Sum over the pairs of positions, a few rows at a time, as there are many."""
    n, positions, _ = a.signals.shape
    strips = spans(n, max((256 if a.signals.is_cpu else 2048) // positions, 1))
    terms = (
        _term(a.rows(rows), b).view(-1, positions, len(b.signals), positions) for rows in strips
    )
    return torch.cat([term.sum(1).sum(2) for term in terms])


def _gram(A: Tensor, B: Tensor) -> Tensor:
    dtype = torch.promote_types(A.dtype, torch.float32)  # half precision would overflow
    A, B = A.flatten(0, -2).to(dtype), B.flatten(0, -2).to(dtype)
    return product(A, B.contiguous(), large=len(A) * B.numel() > 2**24)


def product(A: Tensor, B: Tensor, *, large: bool) -> Tensor:
    """``A @ B.T``. A large one repays the set-up of oneDNN."""
    if large and A.dtype == torch.float32 and A.is_cpu and torch.backends.mkldnn.is_available():
        # Twice as fast as torch's own product on AMD cores, and in the same pool of threads.
        # The public route, through to_mkldnn, loses the gain in copies.
        return torch.ops.mkldnn._linear_pointwise(A, B, None, "none", [], "")
    return A @ B.T
