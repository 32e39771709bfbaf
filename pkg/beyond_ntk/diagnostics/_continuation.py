r"""Continue the error that remains after J modes are learned, beyond the J that a pilot reaches.

The model is a floor plus a falling part, and its slope wanders. With :math:`x = \log J`,

.. math:: \log U = c + \log(\text{floor} + (1 - \text{floor}) g(x)) + \text{a Gaussian process}.

The fall :math:`g` is a power law :math:`e^{-px}`, or a step: level at first, then a power law. The
constants were set on development tasks; the run ``forecast-accuracy`` tests them on others.
"""

import numpy as np

from .._validation import Array

# The prior over power laws, on a grid.
_EXPONENTS = np.geomspace(0.02, 5, 32)
_TYPICAL, _EXPONENT_SPREAD = 0.3, 1.5  # the median exponent, and the deviation of its logarithm
_PULL = 0.25  # how far the exponent moves towards the typical one, beyond the data
_FLOORS = np.array([*np.arange(0.025, 1, 0.05), 0.99, 0.997])
_NO_FLOOR = 0.9  # the chance of none

# The prior over steps.
_STEP_ODDS = 0.6  # against a power law
_STEP_EXPONENTS = np.geomspace(1, 3.3, 5)
_EDGES = np.geomspace(1 / 64, 1, 7)  # the J of the step, as a share of the last J on the path
_SINKINGS = np.array([0, 0.1])  # exponents of the floor

_WANDER, _LEAST_WANDER = 0.1, 0.02  # the exponent's deviation: a share of itself, and a constant
_SINKING_WANDER = 0.3
_MEMORY = 4.0  # the distance in x over which the exponent forgets a deviation
_PLACING = 0.8  # the deviation of the deep reading's x


def continuations(
    x: Array, seen_at: Array, seen: Array, noise: Array, count: int, rng: np.random.Generator
) -> Array:
    """Draw ``count`` curves of log U on the grid ``x`` from the posterior, one in each row.

    ``seen`` holds log U at ``seen_at``, and ``noise`` is its covariance. The last reading is the
    deep one, whose place is known only roughly. The one before it is at 0.
    """
    m, x = len(seen), np.append(seen_at, x)
    prior, mean, slope, scale = map(np.concatenate, zip(_power_laws(x), _steps(x), strict=True))
    process = _spread(x)[:, None] + _spread(x) - _spread(x[:, None] - x)
    misplacement = _PLACING * slope[:, m - 1]

    # Every candidate is a Gaussian model. The added constant leaves the level c free.
    covariance = scale[:, :m, None] * scale[:, None, :m] * process[:m, :m] + 100 + noise
    covariance[:, -1, -1] += misplacement**2
    misfit = seen - seen[-2] - mean[:, :m]
    whitened = np.linalg.solve(covariance, misfit[..., None])[..., 0]
    evidence = -0.5 * (np.sum(misfit * whitened, axis=1) + np.linalg.slogdet(covariance)[1])
    weights = np.cumsum(prior * np.exp(evidence - evidence.max()))
    picks = np.searchsorted(weights, weights[-1] * (np.arange(count) + 0.5) / count)

    # A draw from the prior, corrected by its own misfit, is a draw from the posterior.
    kept, index = np.unique(picks, return_inverse=True)
    cross = scale[kept, :m, None] * scale[kept, None] * process[:m] + 100
    gains = np.linalg.solve(covariance[kept], cross)[index]
    free = scale[picks] * normal_rows(process, count, rng)
    surprise = misfit[picks] - free[:, :m] - normal_rows(noise, count, rng)
    surprise[:, -1:] -= misplacement[picks, None] * normal_rows(np.eye(1), count, rng)
    return (seen[-2] + mean[picks] + free + np.einsum("di,dij->dj", surprise, gains))[:, m:]


def _power_laws(x: Array) -> tuple[Array, Array, Array, Array]:
    """In a row for each candidate: its prior weight, log U, its slope, and how far that wanders."""
    exponent, floor = _grid(_EXPONENTS, np.append(0, _FLOORS))
    odds = np.exp(-0.5 * (np.log(exponent / _TYPICAL) / _EXPONENT_SPREAD) ** 2)
    prior = (odds * np.where(floor == 0, _NO_FLOOR, (1 - _NO_FLOOR) / len(_FLOORS))).ravel()

    pulled = np.where(x > 0, exponent ** (1 - _PULL) * _TYPICAL**_PULL, exponent)
    learnable = (1 - floor) * np.exp(-pulled * x)
    U, wander = floor + learnable, (_WANDER * exponent + _LEAST_WANDER) * learnable
    return prior / prior.sum(), np.log(U), -pulled * learnable / U, wander / U


def _steps(x: Array) -> tuple[Array, Array, Array, Array]:
    """The same for a target in one eigenspace, of which (kappa / (lambda + kappa))^2 remains.

    Its floor may sink slowly, as when the target has a little energy in later eigenspaces.
    """
    exponent, floor, edge, sinking = _grid(_STEP_EXPONENTS, _FLOORS, _EDGES, _SINKINGS)
    ratio, growth = edge ** (exponent / 2), np.exp(exponent * x / 2)  # kappa is a power of J
    learnable = (1 - floor) * ((1 + ratio) / (growth + ratio)) ** 2
    rest = floor * np.exp(-sinking * x)
    U, fall = rest + learnable, exponent * learnable * growth / (growth + ratio) + sinking * rest
    wander = (_WANDER * exponent + _LEAST_WANDER) * learnable + _SINKING_WANDER * sinking * rest
    return np.full(len(U), _STEP_ODDS / len(U)), np.log(U), -fall / U, wander / U


def _grid(*axes: Array) -> list[Array]:
    """A column for each axis, with a row for each combination. The last axis runs fastest."""
    return [axis.reshape(-1, 1) for axis in np.meshgrid(*axes, indexing="ij")]


def _spread(x: Array) -> Array:
    """Half the variance of the integral of a unit Ornstein-Uhlenbeck process over a length x."""
    return _MEMORY * np.abs(x) + _MEMORY**2 * np.expm1(-np.abs(x) / _MEMORY)


def normal_rows(covariance: Array, count: int, rng: np.random.Generator) -> Array:
    """Gaussian rows in opposite pairs. The symmetric root varies smoothly with the covariance."""
    values, vectors = np.linalg.eigh(covariance)
    root = vectors * np.sqrt(values.clip(min=0)) @ vectors.T
    half = rng.standard_normal((count // 2, len(root))) @ root
    return np.stack([half, -half], axis=1).reshape(count, -1)
