"""A symmetric kernel matrix in half the memory, as panels of rows of its lower triangle."""

import numpy as np
import scipy.linalg

from fastlin import resources, threads
from fastlin.arrays import Floats
from fastlin.kernel.points import Points, refuse_overflow

PANEL_ROWS = 384  # rows; a square block is about 1 MB, so BLAS runs at speed and it stays in cache
SURELY_FREE = 10_000_000  # bytes; asking the system for its free memory would slow so small a fit


def refuse_too_large(n_rows: int, n_matrices: float) -> None:
    """Raise unless `n_matrices` square matrices of float64 fit in the free memory."""
    needed = 8 * n_matrices * n_rows**2
    if needed > SURELY_FREE and needed > (free := resources.free_memory()):
        raise ValueError(
            f"An exact fit on {n_rows:,} rows needs {needed / 1e9:,.1f} GB, but {free / 1e9:,.1f} "
            "GB are free. Set n_components, say to 1000, to fit on a Nyström basis instead."
        )


class Triangle:
    """diag(roots) K diag(roots) + ridge I, until `factor` replaces it by its Cholesky factor."""

    def __init__(self, points: Points, roots: Floats, ridge: float) -> None:
        self._starts = range(0, points.size, PANEL_ROWS)

        def panel(start: int) -> Floats:
            stop = min(start + PANEL_ROWS, points.size)
            values = np.empty((stop, stop - start))  # transposed, so that its blocks are contiguous
            own, scales = points.take(np.arange(start, stop)), roots[start:stop]

            def write(first: int, last: int, tile: Floats) -> None:
                np.multiply(tile, scales, out=values[first:last])
                values[first:last] *= roots[first:last, None]

            points.take(np.arange(stop)).map_tiles(own, write)
            refuse_overflow(values[start:])
            values[start:].flat[:: stop - start + 1] += ridge
            return values

        self._panels = [panel(start) for start in self._starts]

    def multiply(self, vector: Floats) -> Floats:
        # Two tasks take alternate panels, which gives them about equal work.
        def share(half: int, _: int) -> Floats:
            out = np.zeros(len(vector))
            for start, panel in zip(self._starts[half::2], self._panels[half::2], strict=True):
                own = slice(start, len(panel))
                for first in range(0, start, PANEL_ROWS):  # each block is used twice, from cache
                    rows = slice(first, first + PANEL_ROWS)
                    out[own] += vector[rows] @ panel[rows]
                    out[rows] += panel[rows] @ vector[own]
                out[own] += panel[own] @ vector[own]
            return out

        return threads.sum_blocks(share, range(3))

    def factor(self, jitter: float = 0.0) -> bool:
        """Replace the panels by those of R, with R' R the matrix. False if it is not definite."""
        for k, (start, pivot) in enumerate(zip(self._starts, self._panels, strict=True)):
            above, own = pivot[:start], slice(start, len(pivot))
            pivot[own].flat[:: len(pivot) - start + 1] *= 1 + jitter
            pivot[own], failed = scipy.linalg.lapack.dpotrf(pivot[own] - above.T @ above)
            if failed:
                return False
            self._eliminate(pivot, start, self._panels[k + 1 :])
        return True

    @staticmethod
    def _eliminate(pivot: Floats, start: int, later: list[Floats]) -> None:
        inverse = scipy.linalg.lapack.dtrtri(pivot[start:])[0]  # NumPy's products release the GIL

        def update(k: int) -> None:
            block = later[k][start : len(pivot)]
            block[:] = inverse.T @ (block - pivot[:start].T @ later[k][:start])

        threads.map_tasks(update, len(later))

    def solve_lower(self, right: Floats) -> Floats:
        """R'⁻¹ right"""
        x = right.copy()
        for start, panel in zip(self._starts, self._panels, strict=True):
            rest = x[start : len(panel)] - panel[:start].T @ x[:start]
            x[start : len(panel)] = scipy.linalg.solve_triangular(panel[start:], rest, trans="T")
        return x

    def solve_upper(self, right: Floats) -> Floats:
        """R⁻¹ right"""
        x = right.copy()
        for start, panel in zip(self._starts[::-1], self._panels[::-1], strict=True):
            own = slice(start, len(panel))
            x[own] = scipy.linalg.solve_triangular(panel[own], x[own])
            x[:start] -= panel[:start] @ x[own]
        return x

    def lower(self) -> Floats:
        """R' as one array."""
        out = np.zeros((len(self._panels[-1]),) * 2)
        for start, panel in zip(self._starts, self._panels, strict=True):
            out[start : len(panel), : len(panel)] = panel.T
        return out
