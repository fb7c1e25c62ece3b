"""Python's values as a JSON tree, with the bytes of each array in a member of the archive.

None, a string and a finite number are themselves. Any other value is a list that begins with its
kind.
"""

import math
import zipfile
from collections.abc import Iterable
from typing import Any

import numpy as np
import scipy.sparse

from fastlin.persistence import objects

ARRAY_KINDS = "biufUSMm"  # the dtypes whose bytes are plain data, and hold no pointers
BIT_GENERATORS = {
    name: getattr(np.random, name) for name in ("MT19937", "PCG64", "PCG64DXSM", "Philox", "SFC64")
}
# NumPy reads a generator's buffer at the saved position without a check, so these bound it.
TWISTER_WORDS = 624  # in the buffer of MT19937
PHILOX_WORDS = 4  # in the buffer of Philox


def write(value: Any, archive: zipfile.ZipFile, place: str) -> Any:
    """The tree of a value. `place` says where the value is in the model, for an error message."""

    def each(items: Iterable[Any]) -> list[Any]:
        return [write(item, archive, place) for item in items]

    if scipy.sparse.issparse(value):
        matrix: Any = value
        rows = matrix.tocsr()
        arrays = each([rows.data, rows.indices, rows.indptr])
        return ["sparse", rows.shape, arrays, scipy.sparse.isspmatrix(rows)]
    if hasattr(type(value), "__array__"):
        kind, array = "scalar" if isinstance(value, np.generic) else "array", np.asarray(value)
        if array.dtype.kind not in ARRAY_KINDS:
            return ["objects", array.shape, each(array.ravel().tolist())]
        name, order = str(len(archive.filelist)), "F" if array.flags.fnc else "C"
        archive.writestr(zipfile.ZipInfo(name), array.tobytes(order))  # type: ignore[arg-type]
        return [kind, name, array.dtype.str, array.shape, order]
    if isinstance(value, float) and not math.isfinite(value):  # JSON has no such numbers
        return ["float", str(value)]
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, list | tuple | range):
        return ["tuple" if isinstance(value, tuple) else "list", each(value)]
    if isinstance(value, dict):
        return ["dict", each(value), each(value.values())]
    if isinstance(value, np.random.RandomState):
        return ["random_state", each([value.get_state(legacy=False)])]
    if isinstance(value, np.random.Generator):
        return ["generator", each([value.bit_generator.state])]
    if (public_name := objects.public_name(value)) is None:
        raise ValueError(
            f"Cannot save {place}: a {type(value).__name__} is not fastlin's own, and would take "
            "code to rebuild. Use pickle."
        )
    groups = {
        group: {key: write(item, archive, f"{place}.{key}") for key, item in fields.items()}
        for group, fields in objects.fields_of(value).items()
    }
    return ["object", public_name, groups]


class Reader:
    """Undoes `write`, given the archive's members by name."""

    def __init__(self, members: dict[str, bytes]) -> None:
        self._members = members

    def read(self, node: Any) -> Any:
        match node:
            case None | str() | int() | float():
                return node
            case ["float", "inf" | "-inf" | "nan" as text]:
                return float(text)
            case ["array" | "scalar" as kind, name, dtype, shape, order] if (
                np.dtype(dtype).kind in ARRAY_KINDS
            ):
                # A member serves once, so that a small file cannot ask for a great deal of memory.
                array = np.frombuffer(self._members.pop(name), dtype).reshape(shape, order=order)
                array = array.astype(array.dtype.newbyteorder("="))
                return array if kind == "array" else array[()]
            case ["objects", shape, items]:
                return np.fromiter(map(self.read, items), object).reshape(shape)
            case ["list", items]:
                return list(map(self.read, items))
            case ["tuple", items]:
                return tuple(map(self.read, items))
            case ["dict", keys, values]:
                return dict(zip(map(self.read, keys), map(self.read, values), strict=True))
            case ["sparse", shape, arrays, is_matrix]:
                make = scipy.sparse.csr_matrix if is_matrix else scipy.sparse.csr_array
                matrix = make(tuple(map(self.read, arrays)), tuple(shape))
                matrix.check_format()
                return matrix
            case ["random_state" | "generator" as kind, [state]]:
                return _generator(self.read(state), is_legacy=kind == "random_state")
            case ["object", str(name), dict(nodes)]:
                return self.read_object(name, nodes)
        raise ValueError(f"it holds something unknown: {str(node)[:60]}")

    def read_object(self, name: str, nodes: dict[str, Any]) -> Any:
        fields = {
            group: {key: self.read(node) for key, node in named.items()}
            for group, named in nodes.items()
        }
        return objects.build(name, fields)


def _generator(
    state: dict[str, Any], is_legacy: bool
) -> np.random.Generator | np.random.RandomState:
    if not (
        0 <= state["state"].get("pos", 0) <= TWISTER_WORDS
        and 0 <= state.get("buffer_pos", 0) <= PHILOX_WORDS
    ):
        raise ValueError("a generator's position is out of range")
    bits = BIT_GENERATORS[state["bit_generator"]]()
    if is_legacy:
        (legacy := np.random.RandomState(bits)).set_state(state)
        return legacy
    bits.state = state
    return np.random.Generator(bits)
