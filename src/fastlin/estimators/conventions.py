"""Small conventions of scikit-learn's, for which it has no public function."""

from typing import Any

import scipy.sparse
from sklearn import get_config


def is_given(value: object) -> bool:
    """False for the words that stand as the defaults of parameters which are being changed."""
    return not (isinstance(value, str) and value in ("deprecated", "warn"))


def as_configured_csr(matrix: Any) -> Any:
    """A CSR array or a CSR matrix, as scikit-learn's setting `sparse_interface` asks."""
    kinds = {"sparray": scipy.sparse.csr_array, "spmatrix": scipy.sparse.csr_matrix}
    return kinds[get_config()["sparse_interface"]](matrix)
