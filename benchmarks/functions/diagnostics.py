"""Alignments, forecasts and reports, beside their formulas or the factorization under them."""

from functools import partial
from typing import Any

import numpy as np
import torch

from beyond_ntk import diagnostics
from beyond_ntk._validation import Array
from beyond_ntk.kernels import NTK
from beyond_ntk.networks import StandardNetwork, empirical_ntk

from .case import RESULT, Case, labelled
from .networks import FLOAT32, digits, tensor

TOP = [1, 10, 30]


def _gram(n: int) -> tuple[Array, Array]:
    X, y = labelled(n)
    return NTK()(X), y


def _ripple(n: int) -> tuple[Array, Array]:
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n, 4))
    return X, np.cos(2 * (X[:, 0] + X[:, 1])) + 0.2 * rng.standard_normal(n)


def _forecast(X: Array, y: Array) -> diagnostics.Forecast:
    return diagnostics.forecast_learning_curve(NTK(), X, y, [4000, 16_000])


def _shares(features: Array, y: Array) -> Array:
    energies = np.cumsum((y @ np.linalg.svd(features, full_matrices=False).U) ** 2)
    return energies[np.subtract(TOP, 1)] / energies[-1]


def _kernel_alignment(K: Array, y: Array) -> float:
    K, y = K - K.mean(axis=0) - K.mean(axis=1, keepdims=True) + K.mean(), y - y.mean()
    return y @ K @ y / (np.linalg.norm(K) * (y @ y))


def _feature_alignment(features: Array, y: Array) -> float:
    F, y = features - features.mean(axis=0), y - y.mean()
    return np.sum((y @ F) ** 2) / (np.linalg.norm(F.T @ F) * (y @ y))


def _features(model: Any, X: Array, _: Array) -> Array:
    with torch.no_grad():
        return model.features(tensor(X, model)).double().numpy()


def _gradient_products(model: Any, X: Array, _: Array) -> Array:
    x = tensor(X, model).requires_grad_()
    gradients = torch.autograd.grad(model(x).sum(), x)[0]
    return (gradients.T @ gradients / len(X)).numpy()


def _two_svds(model: Any, X: Array, y: Array) -> list[Array]:
    features = _features(model, X, y)
    return [_shares(features, y), _shares(features - features.mean(axis=0), y - y.mean())]


def _recorded_shares(model: Any, X: Array, y: Array) -> list[list[Any]]:
    record = diagnostics.measure_alignment(model, X, y, top=TOP)
    return [[record[f"{kind}share_{p}"] for p in TOP] for kind in ("", "centered_")]


def _checkpoints(n: int) -> tuple[Any, ...]:
    X, y = labelled(n + 100)
    return [StandardNetwork(32, 256, rng=seed) for seed in (0, 1)], X[:n], y[:n], X[n:], y[n:]


def _eigh(X: Array, _: Array) -> Any:
    return np.linalg.eigh(NTK()(X))


CASES = [
    Case(
        "label_projections, Projections", "n samples of 500 features", 2000,
        partial(labelled, d=500), lambda F, y: diagnostics.label_projections(F, y).shares(TOP),
        "NumPy `svd`", _shares,
    ),
    Case(
        "kernel_alignment", "n samples", 400, _gram, diagnostics.kernel_alignment,
        "Plain NumPy", _kernel_alignment,
    ),
    Case(
        "feature_alignment", "n samples of 500 features", 2000, partial(labelled, d=500),
        diagnostics.feature_alignment, "Floor: the features' product", _feature_alignment,
    ),
    Case(
        "label_complexity", "n samples", 300, _gram, diagnostics.label_complexity,
        "NumPy `solve`", lambda K, y: y @ np.linalg.solve(K, y),
    ),
    Case(
        "hidden_features", "n points, 784-500-500-1", 2000, digits,
        lambda model, X, _: diagnostics.hidden_features(model, X),
        "Floor: one forward pass", _features, tolerance=FLOAT32,
    ),
    Case(
        "gradient_outer_product", "n points, 784-500-500-1", 1000, digits,
        lambda model, X, _: diagnostics.gradient_outer_product(model, X),
        "Floor: one backward pass", _gradient_products, tolerance=1e-3,
    ),
    Case(
        "measure_alignment", "n points, 784-500-500-1", 1000, digits, _recorded_shares,
        "NumPy `svd`, plain and centred", _two_svds, tolerance=FLOAT32,
    ),
    Case(
        "forecast_learning_curve", "A pilot of n points, d = 784", 200, lambda n: labelled(n, 784),
        _forecast, "Floor: NumPy `eigh`", _eigh, tolerance=None, small=32,
    ),
    Case(
        "forecast_learning_curve", "A pilot of n points, d = 4, rehearsed", 200, _ripple,
        _forecast, "Floor: NumPy `eigh`", _eigh, tolerance=None, small=160,
    ),
    Case(
        "kernel_report", "n points", 300, labelled, partial(diagnostics.kernel_report, NTK()),
        "Floor: NumPy `eigh`", _eigh, tolerance=None, small=200,
    ),
    Case(
        "network_report", "2 checkpoints, n points, 32-256-1", 200, _checkpoints,
        diagnostics.network_report, "Floor: `empirical_ntk` and NumPy `eigh`, twice",
        lambda models, X, *_: [np.linalg.eigh(empirical_ntk(model, X)) for model in models],
        tolerance=None,
    ),
]  # fmt: skip

NO_CASE = dict.fromkeys(["Estimate", "Forecast", "KernelReport", "NetworkReport"], RESULT)
