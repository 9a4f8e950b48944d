"""Small dense linear algebra in plain loops, which compile much faster than numba's LAPACK bindings."""

from probloc_ros.arrays import Floats
from probloc_ros.jit import kernel


@kernel
def solve_posterior(
    information: Floats, gradient: Floats, values: Floats, prior: Floats, mean: Floats, covariance: Floats
) -> float:
    """Fill `mean` and `covariance` with the product of a likelihood and a prior.

    The log likelihood has `gradient` and `information` at `values`. The rows of `prior` are the means and the
    precisions of independent Gaussians. Returns the squared Mahalanobis distance from `values` to `mean`.
    """
    size = len(values)
    for i in range(size):
        for j in range(size):
            covariance[i, j] = information[i, j]
        covariance[i, i] += prior[1, i]
    _invert_in_place(covariance)
    distance = 0.0
    for i in range(size):
        step = 0.0
        for j in range(size):
            step += covariance[i, j] * (gradient[j] + prior[1, j] * (prior[0, j] - values[j]))
        mean[i] = values[i] + step
        distance += step * (gradient[i] + prior[1, i] * (prior[0, i] - values[i]))
    return distance


@kernel
def _invert_in_place(matrix: Floats) -> None:
    """Invert a positive definite matrix by Gauss-Jordan elimination."""
    size = len(matrix)
    for k in range(size):
        pivot = 1 / matrix[k, k]
        matrix[k, k] = 1.0
        for j in range(size):
            matrix[k, j] *= pivot
        for i in range(size):
            if i != k:
                factor = matrix[i, k]
                matrix[i, k] = 0.0
                for j in range(size):
                    matrix[i, j] -= factor * matrix[k, j]
