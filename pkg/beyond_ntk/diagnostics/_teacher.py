"""Learn a target that varies in few directions, far better than a fixed kernel can.

Regression and a change of metric take turns. Each fit's gradients show which directions matter,
and the next fit stretches those and shrinks the others. The idea is that of Radhakrishnan et al.
(2022), whose work the survey reports.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import cdist

from .._validation import Array

_CENTRES = 600  # at most; each carries one basis function
_ROUNDS = 12
_CENTRING = 0.7  # the share of the mean gradient left out, lest a trend crowd out the curved parts
_STRETCH = 0.4  # the power of a direction's mean squared gradient
_RIDGES = np.geomspace(1e-9, 1e-2, 22)


class Teacher(NamedTuple):
    """A fit to the pilot that can label any input."""

    predict: Callable[[Array], Array]
    #: Its leave-one-out error. That is a little low, since the metric has seen every sample.
    error: float


def fit_teacher(X: Array, Y: Array) -> Teacher:
    """The best fit of all rounds. ``X`` has a column that varies, and ``Y`` has shape (n, k)."""
    return min(_rounds(X, Y), key=lambda fit: fit.error)


def _rounds(X: Array, Y: Array) -> Iterator[Teacher]:
    n, middle, mean, varies = len(X), X.mean(axis=0), Y.mean(axis=0), np.ptp(X, axis=0) > 0
    units = np.eye(X.shape[1])[:, varies] / X[:, varies].std(axis=0)
    # Evenly through the sorted rows, so that their order does not matter.
    chosen = np.lexsort(X.T)[np.linspace(0, n - 1, min(_CENTRES, n // 3)).astype(int)]
    stretch = np.eye(units.shape[1])

    def predict(metric: Array, weights: Array, points: Array) -> Array:
        basis, _ = _matern((points - middle) @ metric, (X[chosen] - middle) @ metric)
        return mean + basis @ weights

    for _ in range(_ROUNDS):
        Z = (X - middle) @ units @ stretch
        zoom = 1 / np.sqrt(np.sum(Z**2) / n)  # to a cloud whose radius is one length scale
        Z, stretch = zoom * Z, zoom * stretch
        basis, slopes = _matern(Z, Z[chosen])
        weights, error = _tuned_ridge(basis, basis[chosen], Y - mean)
        yield Teacher(partial(predict, units @ stretch, weights), error)

        pulls = (slopes * column for column in weights.T)
        gradients = (
            (pull @ Z[chosen] - pull.sum(axis=1)[:, None] * Z) @ stretch.T for pull in pulls
        )
        centred = (g - _CENTRING * g.mean(axis=0) for g in gradients)
        energies, directions = np.linalg.eigh(sum(g.T @ g for g in centred))
        if not energies[-1] > 0:  # constant labels
            return
        stretch = directions * (energies / energies[-1]).clip(min=0) ** _STRETCH


def _matern(Z: Array, centres: Array) -> tuple[Array, Array]:
    """The Matérn 5/2 kernel, and three times its gradient over the vector to the centre."""
    r = cdist(Z, centres)
    decay = np.exp(-r)
    slopes = (1 + r) * decay
    return slopes + r**2 / 3 * decay, slopes


def _tuned_ridge(basis: Array, penalty: Array, Y: Array) -> tuple[Array, float]:
    """The weights of ``basis`` at the ridge with the least leave-one-out error, and that error."""
    whiten = np.linalg.inv(np.linalg.cholesky(penalty + 1e-8 * np.eye(len(penalty)))).T
    features = basis @ whiten
    values, vectors = np.linalg.eigh(features.T @ features)
    modes = features @ vectors
    inverse, projections = 1 / (values.clip(min=0)[:, None] + len(Y) * _RIDGES), modes.T @ Y
    pairs = zip(Y.T, projections.T, strict=True)
    squares = sum((y[:, None] - modes @ (inverse * p[:, None])) ** 2 for y, p in pairs)
    errors = np.mean(squares / (1 - modes**2 @ inverse) ** 2, axis=0) / Y.shape[1]
    best = errors.argmin()
    return whiten @ (vectors @ (inverse[:, [best]] * projections)), float(errors[best])
