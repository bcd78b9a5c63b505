import numpy as np
import pytest
from scipy import sparse

from evenhand.kernels.products import LEAST_SHARED, Sparse


@pytest.mark.parametrize("height", [7, LEAST_SHARED // 10 + 3])
def test_products_equal_scipys_whatever_the_threads(height, monkeypatch):
    rng = np.random.default_rng(0)
    matrix = sparse.random_array((height, 40), density=0.3, rng=rng, format="csr")
    slopes, weight = rng.random((40, 5), np.float32), rng.random((height, 5), np.float32)
    expected = [matrix @ slopes, matrix.T @ weight, (matrix**2).T @ weight]
    expected.append(matrix.T @ (weight * expected[0]))

    def products(threads):
        monkeypatch.setenv("EVENHAND_THREADS", threads)
        own = Sparse.of(matrix)
        sums, squares, gram_times = own.weighted(weight)
        return [own.times(slopes), sums, squares, gram_times(slopes)]

    for one, two, right in zip(products("1"), products("2"), expected, strict=True):
        assert (one == two).all()
        np.testing.assert_allclose(one, right, rtol=1e-4)
