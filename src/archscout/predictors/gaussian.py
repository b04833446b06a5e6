"""A Gaussian process over blocks of features.

Its kernel is a Matérn 5/2 of the weighted sum of the blocks' squared distances, plus a weighted linear kernel for each
block, a constant and noise. With B blocks, `theta` holds the logs of: B distance weights, B linear weights, the
amplitude and the noise variance.
"""

import numpy as np
from scipy.linalg.lapack import dpotrf, dpotri, dtrtri
from scipy.optimize import minimize

from archscout.arrays import Array

_CONSTANT = 1.0
_JITTER = 1e-4


def prior_centre(blocks: int) -> Array:
    return np.log(np.r_[np.full(blocks, 0.25 / max(blocks, 1)), np.full(blocks, 0.3 / max(blocks, 1)), 1.0, 0.03])


def _matern(squared: Array) -> Array:
    r = np.sqrt(5 * np.maximum(squared, 0))
    return (1 + r + r * r / 3) * np.exp(-r)


def fit_weights(x: Array, y: Array, widths: Array, start: Array | None = None) -> Array:
    """The most probable `theta` for standardised targets, under log-normal priors."""
    n, b = len(x), len(widths)
    centre = prior_centre(b)
    gram = np.stack([block @ block.T for block in np.split(x.astype(float), np.cumsum(widths)[:-1], axis=1)])
    norms, gram = gram[:, np.arange(n), np.arange(n)], gram.reshape(b, -1)

    def loss(theta: Array) -> tuple[float, Array]:
        weights = np.exp(theta)
        inner, linear = (weights[:-2].reshape(2, b) @ gram).reshape(2, n, n)
        own = weights[:b] @ norms
        r = np.sqrt(5 * np.maximum(own[:, None] + own - 2 * inner, 0))
        decay = weights[-2] * np.exp(-r)
        smooth = (1 + r + r * r / 3) * decay
        k = smooth + linear + _CONSTANT
        k.flat[:: n + 1] += weights[-1] + _JITTER
        factor = dpotrf(k, lower=True)[0]
        log_det = np.log(factor.diagonal()).sum()
        inverse = dpotri(factor, lower=True)[0]
        inverse = inverse + np.tril(inverse, -1).T
        alpha = inverse @ y
        outer = 0.5 * (inverse - np.outer(alpha, alpha))
        slope = outer * (-5 / 6 * (1 + r) * decay)
        traces = np.stack([slope.ravel(), outer.ravel()]) @ gram.T
        gradient = np.concatenate([2 * (norms @ slope.sum(1) - traces[0]), traces[1], [0, outer.trace()]]) * weights
        gradient[-2] = np.vdot(outer, smooth)
        offset = theta - centre
        return 0.5 * y @ alpha + log_det + 0.5 * offset @ offset, gradient + offset

    bounds = np.column_stack([centre - 6, centre + 6])
    options = {"maxiter": 25, "ftol": 1e-4}
    return minimize(
        loss, centre if start is None else start, jac=True, method="L-BFGS-B", bounds=bounds, options=options
    ).x


class GaussianProcess:
    def __init__(self, x: Array, y: Array, widths: Array, theta: Array) -> None:
        weights, b = np.exp(theta), len(widths)
        self._w, self._v = np.repeat(weights[:b], widths), np.repeat(weights[b:-2], widths)
        self._amplitude, self.noise = float(weights[-2]), float(weights[-1])
        x = x.astype(float)
        own = x**2 @ self._w
        k = self._amplitude * _matern(own[:, None] + own - 2 * (x * self._w) @ x.T) + (x * self._v) @ x.T + _CONSTANT
        k.flat[:: len(x) + 1] += self.noise + _JITTER
        root = dtrtri(dpotrf(k, lower=True)[0], lower=True)[0]
        self._alpha, self._root = (root.T @ (root @ y)).astype(np.float32), root.T.astype(np.float32)
        self._own, self._both = own.astype(np.float32), np.vstack([x * self._w, x * self._v]).T.astype(np.float32)

    def predict(self, x: Array) -> tuple[Array, Array]:
        n = len(self._own)
        own = (x * x) @ np.column_stack([self._w, self._v]).astype(np.float32)
        inner = x @ self._both
        k = self._amplitude * _matern(own[:, :1] + self._own - 2 * inner[:, :n]) + inner[:, n:] + _CONSTANT
        explained = k @ self._root
        variance = self._amplitude + own[:, 1] + _CONSTANT - np.einsum("ij,ij->i", explained, explained)
        return k @ self._alpha, np.sqrt(np.maximum(variance, 1e-6))
