"""Saving estimators without pickle.

A file is an uncompressed zip archive. `model.json` holds the format's version and the estimator as
a tree, and each array is another member, as raw bytes. Loading builds only the classes listed here,
by setting their attributes, and so runs nothing that the file names.
"""

import errno
import functools
import inspect
import json
import math
import os
import uuid
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse
import sklearn.model_selection

import fastlin
from fastlin import losses
from fastlin.solvers.stochastic.run import Run
from fastlin.solvers.stochastic.stream import Moments

FORMAT = 1
MANIFEST = "model.json"
LARGEST_FILE = 2**32
ARRAY_KINDS = "biufUSMm"
TRANSIENT = "_skl_callbacks", "_metadata_request"  # they belong to a program, not to a model
BIT_GENERATORS = {
    name: getattr(np.random, name) for name in ("MT19937", "PCG64", "PCG64DXSM", "Philox", "SFC64")
}
SPLITTERS = (
    "GroupKFold", "GroupShuffleSplit", "KFold", "LeaveOneGroupOut", "LeaveOneOut",
    "LeavePGroupsOut", "LeavePOut", "PredefinedSplit", "ShuffleSplit", "StratifiedGroupKFold",
    "StratifiedKFold", "StratifiedShuffleSplit", "TimeSeriesSplit", "RepeatedKFold",
    "RepeatedStratifiedKFold",
)  # fmt: skip


@functools.cache
def _classes() -> dict[str, type]:
    public = [getattr(fastlin, name) for name in dir(fastlin)]
    kinds = [kind for kind in public if isinstance(kind, type) and hasattr(kind, "get_params")]
    kinds += [getattr(losses, name) for name in losses.__all__]
    kinds += [getattr(sklearn.model_selection, name) for name in SPLITTERS]
    return {kind.__name__: kind for kind in (*kinds, Run, Moments)}


def _write(value: Any, archive: zipfile.ZipFile, place: str) -> Any:
    """A JSON value. Anything but a number, a string or None is a list that begins with its kind."""

    def each(items: Any) -> list[Any]:
        return [_write(item, archive, place) for item in items]

    if isinstance(value, type) and value.__name__ in SPLITTERS:
        return ["class", value.__name__]
    if hasattr(type(value), "__array__") and not scipy.sparse.issparse(value):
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
    if scipy.sparse.issparse(value):
        rows: Any = value
        rows = rows.tocsr()
        return [
            "sparse",
            rows.shape,
            each([rows.data, rows.indices, rows.indptr]),
            scipy.sparse.isspmatrix(rows),
        ]
    if isinstance(value, np.random.RandomState):
        return ["random_state", each([value.get_state(legacy=False)])]
    if isinstance(value, np.random.Generator):
        return ["generator", each([value.bit_generator.state])]
    if _classes().get(type(value).__name__) is not type(value):
        raise ValueError(
            f"Cannot save {place}: a {type(value).__name__} is not fastlin's own, and would take "
            "code to rebuild. Use pickle."
        )
    own: Any = value.__getstate__() or {}
    state = {key: item for key, item in own.items() if key not in TRANSIENT}
    return [
        "object",
        type(value).__name__,
        {key: _write(item, archive, f"{place}.{key}") for key, item in state.items()},
    ]


def _read(node: Any, members: dict[str, bytes]) -> Any:
    def each(items: list[Any]) -> list[Any]:
        return [_read(item, members) for item in items]

    match node:
        case None | str() | int() | float():
            return node
        case ["float", "inf" | "-inf" | "nan" as text]:
            return float(text)
        case ["array" | "scalar" as kind, name, dtype, shape, order] if (
            np.dtype(dtype).kind in ARRAY_KINDS
        ):
            array = np.frombuffer(members.pop(name), dtype).reshape(shape, order=order)
            array = array.astype(array.dtype.newbyteorder("="))
            return array if kind == "array" else array[()]
        case ["objects", shape, items]:
            return np.fromiter(each(items), object).reshape(shape)
        case ["class", name] if name in SPLITTERS:
            return _classes()[name]
        case ["list", items]:
            return each(items)
        case ["tuple", items]:
            return tuple(each(items))
        case ["dict", keys, values]:
            return dict(zip(each(keys), each(values), strict=True))
        case ["sparse", shape, arrays, is_matrix]:
            matrix = (scipy.sparse.csr_matrix if is_matrix else scipy.sparse.csr_array)(
                tuple(each(arrays)), tuple(shape)
            )
            matrix.check_format()
            return matrix
        case ["random_state" | "generator" as kind, [saved]]:
            state = _read(saved, members)
            if (
                not 0 <= state["state"].get("pos", 0) <= 624
                or not 0 <= state.get("buffer_pos", 0) <= 4
            ):
                raise ValueError("a generator's position is out of range")
            bits = BIT_GENERATORS[state["bit_generator"]]()
            if kind == "generator":
                bits.state = state
                return np.random.Generator(bits)
            (legacy := np.random.RandomState(bits)).set_state(state)
            return legacy
        case ["object", name, dict(state)] if name in _classes():
            built: object = object.__new__(_classes()[name])
            vars(built).update(zip(state, each(list(state.values())), strict=True))
            if hasattr(built, "get_params"):
                _add_newer_attributes(built)
            return built
    raise ValueError(f"it holds something unknown: {str(node)[:60]}")


def _add_newer_attributes(model: Any) -> None:
    """Give an estimator what its class has gained since the file was written.

    So the default of a new parameter must mean what the class did without it.
    """
    state = vars(model)
    for name, parameter in inspect.signature(type(model)).parameters.items():
        if parameter.default is not parameter.empty:
            state.setdefault(name, parameter.default)
    if isinstance(model, fastlin.LogisticRegression | fastlin.LogisticRegressionCV):
        if "coef_" in state:
            state.setdefault("solver_", "unknown")
        if "C_" in state and "alpha_" not in state:
            state.update(alpha_=1 / state["C_"], alphas_=1 / state["Cs_"])


def _sync_folder(folder: Path) -> None:
    """Make a renaming survive a power cut, where the system has a way to."""
    try:
        descriptor = os.open(folder, os.O_RDONLY)
    except PermissionError:  # on Windows, or in a folder that may be written but not read
        return
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno not in (errno.EINVAL, errno.ENOTSUP):  # as some network drives answer
            raise
    finally:
        os.close(descriptor)


def save(model: Any, path: str | os.PathLike[str]) -> None:
    """Write an estimator to `path`, which is replaced whole or not at all.

    Raises
    ------
    ValueError
        If it holds a function, or an object of another library than a scikit-learn splitter.

    Examples
    --------
    >>> import tempfile
    >>> from fastlin import Ridge, load, save
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     save(Ridge(2.0).fit([[-1], [1]], [-3, 3]), f"{folder}/model.fastlin")
    ...     load(f"{folder}/model.fastlin").coef_.round(6)
    array([1.5])
    """
    if not hasattr(model, "get_params"):
        raise ValueError(f"save takes an estimator; got a {type(model).__name__}.")
    target = Path(path).resolve()
    target.parent.resolve(strict=True)  # so that the error names the folder
    draft = target.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        with draft.open("xb") as file:
            if target.exists():
                draft.chmod(target.stat().st_mode)
            with zipfile.ZipFile(file, "w") as archive:
                tree = _write(model, archive, type(model).__name__)
                manifest = json.dumps({"fastlin": FORMAT, "model": tree}, allow_nan=False)
                archive.writestr(zipfile.ZipInfo(MANIFEST), manifest)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
    _sync_folder(target.parent)


def load(path: str | os.PathLike[str], *, max_bytes: int = LARGEST_FILE) -> Any:
    """The estimator that `save` wrote to `path`.

    Raises
    ------
    ValueError
        If the file is damaged, foreign, from a newer fastlin, or larger than `max_bytes` (4 GiB).
    """
    if (size := os.path.getsize(path)) > max_bytes:
        raise ValueError(f"{path} has {size:,} bytes, which is more than max_bytes={max_bytes:,}.")
    with open(path, "rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                entries = archive.infolist()
                if (
                    any(entry.compress_type for entry in entries)
                    or sum(entry.file_size for entry in entries) > size
                ):
                    raise ValueError("it is compressed, or claims more data than it holds")
                manifest = json.loads(archive.read(MANIFEST))
                if (version := manifest["fastlin"]) == FORMAT:
                    model = _read(
                        manifest["model"],
                        {entry.filename: archive.read(entry) for entry in entries},
                    )
                    model.get_params(deep=False)
                    return model
        except Exception as error:  # whatever went wrong, the cause is the file
            raise ValueError(
                f"{path} is not a fastlin model, or is truncated or damaged: {error!r}"
            ) from error
    raise ValueError(
        f"{path} has format {version!r}, but this fastlin reads format {FORMAT}; upgrade fastlin."
    )
