"""The forecast's rehearsal, against regression on real samples of the size that it forecasts."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.stats import spearmanr

from beyond_ntk.datasets import sample_sphere
from beyond_ntk.diagnostics import forecast_learning_curve
from beyond_ntk.diagnostics._pilot import Pilot, diagonalize
from beyond_ntk.diagnostics._rehearsal import imitate, rehearse
from beyond_ntk.diagnostics._teacher import _tuned_ridge, fit_teacher
from beyond_ntk.kernels import NTK, Laplace

N = 400


def ripple(X):
    return np.cos(2 * np.pi * (X[:, :1] + X[:, 1:2]))


def noisy_ripple(n, rng):
    X = rng.random((n, 7))
    return X, ripple(X) + 0.2 * rng.normal(size=(n, 1))


def rehearsal(kernel, X, Y):
    pilot = Pilot.read(diagonalize(kernel(X, X)), Y)
    return rehearse(kernel, X, pilot, np.random.default_rng(0), "cpu")


def numbers(*arguments):
    forecast = forecast_learning_curve(*arguments)
    return np.array([forecast.lower, forecast.mse, forecast.upper])


def test_the_teachers_error_is_that_of_refitting_without_each_sample():
    rng = np.random.default_rng(0)
    basis = rng.normal(size=(30, 5))
    Y, penalty = basis[:, :2] + rng.normal(size=(30, 2)), np.diag(np.arange(1.0, 6))
    weights, error = _tuned_ridge(basis, penalty, Y)
    shift = (basis.T @ (Y - basis @ weights) / (penalty @ weights)).mean()  # from stationarity
    misses = [
        Y[i] - basis[i] @ np.linalg.solve(A.T @ A + shift * penalty, A.T @ Y[rest])
        for i, rest in enumerate(~np.eye(30, dtype=bool))
        for A in [basis[rest]]
    ]
    assert_allclose(error, np.mean(np.square(misses)), rtol=1e-6)


def test_the_teacher_finds_a_direction_for_each_output_in_any_units():
    rng = np.random.default_rng(1)
    Z, turn = rng.normal(size=(2 * N, 8)), np.linalg.qr(rng.normal(size=(8, 8)))[0]
    clean = np.sin(2 * Z @ turn[:, :2])
    X = np.column_stack([1e6 + Z * 10.0 ** np.arange(-4, 4), np.ones(2 * N)])
    teacher = fit_teacher(X[:N], clean[:N] + 0.2 * rng.normal(size=(N, 2)))
    assert np.mean((teacher.predict(X[N:]) - clean[N:]) ** 2) < 0.1 * clean.var()


def test_imitations_keep_values_dependence_and_length():
    rng = np.random.default_rng(2)
    a, b = rng.normal(size=(2, 2000))
    X = np.column_stack([np.exp(a), a + b, rng.integers(3, size=2000), np.ones(2000)])
    rows = imitate(X, 6000, rng)
    assert_allclose(np.sort(rows, axis=0)[::3], np.sort(X, axis=0))
    assert_allclose(spearmanr(rows[:, :3])[0], spearmanr(X[:, :3])[0], atol=0.05)
    assert len(np.unique(rows, axis=0)) > 5900
    assert_allclose(np.linalg.norm(imitate(3 * sample_sphere(99, 4, rng=rng), 500, rng), axis=1), 3)


def test_it_follows_a_fall_that_the_pilots_spectrum_hides():
    rng, kernel = np.random.default_rng(3), Laplace(2.0)
    (X, y), test = noisy_ripple(8 * N, rng), rng.random((3000, 7))
    K, cross = kernel(X), kernel(test, X)
    fits = (cross @ np.linalg.solve(K + shift * np.eye(len(K)), y) for shift in (1e-3, 1e-2))
    truth = min(np.mean((fit - ripple(test)) ** 2) for fit in fits) + 0.2**2
    pilots = [noisy_ripple(N, rng) for _ in range(6)]
    rehearsed = np.mean([numbers(kernel, X, y, 8 * N)[1] for X, y in pilots])
    continued = np.mean([numbers("precomputed", kernel(X), y, 8 * N)[1] for X, y in pilots])
    # This fall still steepens past the rehearsal's last size, so a part of the miss remains.
    assert continued > 1.5 * truth
    assert abs(rehearsed - truth) < (continued - truth) / 4


def test_the_curve_is_continuous_and_ignores_order_form_and_scale():
    X, y = noisy_ripple(N, np.random.default_rng(4))
    sizes, order = [N // 2, N, N + 1, 3 * N, 1000 * N], X[:, 0].argsort()
    assert rehearsal(Laplace(), X, y) is not None
    clean = numbers(Laplace(), X, y, sizes)
    assert (np.diff(clean[1]) < 0).all()
    assert (np.diff(clean, axis=0) > 0).all()
    assert_allclose(clean[1, 2], clean[1, 1], rtol=0.01)
    assert_allclose(numbers(Laplace(), X, y, [3 * N]), clean[:, 3:4])
    for arguments, unit in (
        ((Laplace(), pd.DataFrame(X[order]), y[order, 0]), 1),
        ((lambda A, B: 1e-30 * Laplace(1e3)(A, B), 1e3 * X + 1e6, 1e6 * y), 1e12),
    ):
        assert_allclose(numbers(*arguments, sizes), unit * clean, rtol=1e-4)


def test_it_declines_what_it_cannot_imitate_or_teach():
    rng = np.random.default_rng(5)
    X, y = noisy_ripple(N, rng)
    curved = np.hstack([X[:, :3], np.sin(9 * X[:, :3]), X[:, 3:4]])
    assert rehearsal(Laplace(), curved, y) is None
    assert rehearsal(Laplace(), X, rng.normal(size=(N, 1))) is None
    assert rehearsal(Laplace(), X[: N // 2], y[: N // 2]) is None

    def on_the_simplex(A, B):
        if not np.allclose(A.sum(axis=1), 1):
            raise ValueError("rows must add up to 1")
        return Laplace()(A, B)

    assert rehearsal(on_the_simplex, X / X.sum(axis=1, keepdims=True), y) is None


def test_a_rehearsal_that_cannot_fit_leaves_the_continuation(monkeypatch):
    def refuse(*_):
        raise MemoryError

    X, y = noisy_ripple(N, np.random.default_rng(4))
    monkeypatch.setattr("beyond_ntk.diagnostics._rehearsal.regress", refuse)
    assert_allclose(numbers(Laplace(), X, y, 8 * N), numbers("precomputed", Laplace()(X), y, 8 * N))


@pytest.mark.parametrize("kernel", [NTK(), Laplace(), lambda A, B: A @ B.T])
@pytest.mark.parametrize("labels", [ripple, lambda X: X[:, 0], lambda X: np.ones(len(X))])
def test_exact_labels_give_finite_forecasts(kernel, labels):
    X = np.random.default_rng(6).random((200, 3))
    found = numbers(kernel, X, labels(X), [100, 200, 1600])
    assert np.isfinite(found).all()
    assert (found >= 0).all()
    assert found[1, 2] <= found[1, 1] * (1 + 1e-12)
