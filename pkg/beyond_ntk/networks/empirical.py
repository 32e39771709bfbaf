"""The tangent kernel of a finite network."""

import warnings
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from itertools import product

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn

from beyond_ntk._device import Device
from beyond_ntk._memory import available_memory, require_memory
from beyond_ntk._validation import Array, check_count
from beyond_ntk.networks._convolution import ConvolutionGradients
from beyond_ntk.networks._cores import Workers, one_thread
from beyond_ntk.networks._factors import contract, contract_in_strips
from beyond_ntk.networks._gradients import LoopedGradients, VectorizedGradients
from beyond_ntk.networks._placement import matching_cpu, placed
from beyond_ntk.networks.evaluation import as_inputs, borrowed, trainable

BATCH_BYTES = 2**27  # the gradients of one batch; two batches are held at a time
DEAR_BATCH_BYTES = 2**30  # the same on a GPU, or if convolutions make them dear to compute again
LARGEST_BATCH = 2048


def empirical_ntk(
    model: nn.Module,
    X: ArrayLike,
    Z: ArrayLike | None = None,
    *,
    batch_size: int | None = None,
    device: Device | None = None,
) -> Array:
    r"""The tangent kernel of any torch model at its current parameters.

    .. math:: K(x, z) = \sum_c \langle \nabla_\theta f_c(x), \nabla_\theta f_c(z) \rangle,

    where :math:`c` runs over the outputs, :math:`\theta` holds the parameters that require a
    gradient, and :math:`f(x)` is the model in evaluation mode on a batch of that one sample.

    A linear layer that acts once on a sample contributes the Gram matrix of its inputs times that
    of its back-propagated signals, with no Jacobian. So does a convolution with few positions.
    All other parameters contribute through their Jacobians, a batch at a time. Models that
    ``torch.vmap`` cannot run, such as those that branch on their input, are differentiated one
    sample at a time.

    Parameters
    ----------
    model : torch.nn.Module
        Returns one tensor. Its modes, parameters, buffers and gradients are left as they were.
    X, Z : arrays of shapes (n, ...) and (m, ...)
        One sample a row; ``Z`` defaults to ``X``. A 1-D array is that many points on the line.
        Integers stay integers if the model uses them as indices.
    batch_size : int, optional
        Samples a batch, which changes the result only by rounding. By default the gradients of
        a batch take 128 MB at most, and all the work a few times that. With convolutions or on a
        GPU they may take an eighth of the device's free memory, up to 1 GB.
    device : str or torch.device, optional
        Where to compute. By default, where the model is. The model is not moved.

    Returns
    -------
    float64 array of shape (n, m)
        As precise as the model's own type: pass ``model.double()`` before inverting it.

    Notes
    -----
    A :class:`Network` with output scale :math:`\alpha` has :math:`\alpha^2` in its kernel.

    Examples
    --------
    A linear model has the kernel :math:`\langle x, z \rangle + 1`.

    >>> empirical_ntk(nn.Linear(2, 1), [[1.0, 0.0], [1.0, 2.0]])
    array([[2., 2.],
           [2., 6.]])
    """
    if batch_size is not None:
        check_count(batch_size, "batch_size")
    model = placed(model, device)
    with (
        torch.inference_mode(False),
        torch.enable_grad(),
        matching_cpu(model),
        warnings.catch_warnings(),
    ):
        warnings.filterwarnings("ignore", "There is a performance drop")  # vmap, as it loops
        with one_thread():
            rows = as_inputs(model, X, "X")
            columns = rows if Z is None else as_inputs(model, Z, "Z")
        if rows.shape[1:] != columns.shape[1:]:
            shapes = f"{tuple(rows.shape[1:])} and {tuple(columns.shape[1:])}"
            raise ValueError(f"X and Z must hold samples of one shape, not {shapes}")
        for where in ("cpu", rows.device):
            require_memory(8 * len(rows) * len(columns), "the empirical NTK", where)
        kinds: list[type[ConvolutionGradients | VectorizedGradients]] = [VectorizedGradients]
        if ConvolutionGradients.suits(model):
            kinds.insert(0, ConvolutionGradients)
        for kind in kinds:
            try:
                with borrowed(model):
                    return _kernel(kind(model, rows[0]), rows, columns, batch_size)
            except torch.OutOfMemoryError:
                raise
            except RuntimeError:
                pass  # if the fault is the model's own, the loop meets it again and reports it
        with borrowed(model):
            return _kernel(LoopedGradients(model, rows[0]), rows, columns, batch_size)


def _kernel(
    gradients: ConvolutionGradients | VectorizedGradients | LoopedGradients,
    X: Tensor,
    Z: Tensor,
    batch_size: int | None,
) -> Array:
    """Sum the kernel over groups of outputs and pairs of batches."""
    shape = len(X), len(Z)
    # NumPy's memory is quicker to fill, as it comes in huge pages.
    K = torch.from_numpy(np.zeros(shape)) if X.is_cpu else X.new_zeros(shape, dtype=torch.float64)
    budget = BATCH_BYTES
    convolutional = any(p.ndim > 2 for p in trainable(gradients.model).values())
    if convolutional or not X.is_cpu:
        budget = min(DEAR_BATCH_BYTES, available_memory(X.device) // 8)
    # Split the outputs before the samples: every pair of batches computes gradients anew.
    size = batch_size or min(max(len(X), len(Z)), LARGEST_BATCH)
    cost = max(gradients.gradient_bytes, 1)
    group = max(budget // (size * cost), 1)
    size = batch_size or min(max(budget // cost, 1), size)

    cores: AbstractContextManager[Workers] = nullcontext(Workers())
    if isinstance(gradients, ConvolutionGradients):
        cores = gradients.sharing_cores(size)
    with cores as workers:
        inner = partial(contract_in_strips, workers=workers) if convolutional else contract
        for first, i in product(range(0, gradients.outputs, group), range(0, len(X), size)):
            outputs = slice(first, first + group)
            left = gradients(X[i : i + size], outputs)
            for j in range(i if Z is X else 0, len(Z), size):
                diagonal = Z is X and i == j
                right = left if diagonal else gradients(Z[j : j + size], outputs)
                if not left:  # no trainable parameter reaches the output
                    continue
                block = inner(left, right)
                K[i : i + size, j : j + size] += (block + block.T) / 2 if diagonal else block
                if Z is X and not diagonal:
                    K[j : j + size, i : i + size] += block.T
    gram = K.cpu().numpy()
    if not np.isfinite(gram).all():
        raise ValueError("model has gradients that are NaN or too large for its type")
    return gram
