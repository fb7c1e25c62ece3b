"""Writing and reading a model's file.

A file is an uncompressed zip archive. `model.json` holds the format's version and the estimator as
a tree, and each array is another member, as raw bytes.
"""

import errno
import json
import os
import uuid
import zipfile
from pathlib import Path
from typing import Any, BinaryIO

from sklearn.base import BaseEstimator

from fastlin.persistence.format_1 import Format1Reader
from fastlin.persistence.values import Reader, write

FORMAT = 2
READERS = {1: Format1Reader, 2: Reader}
MANIFEST = "model.json"
LARGEST_FILE = 2**32  # bytes; a file is read into memory whole, so a larger one must be asked for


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
                tree = write(model, archive, type(model).__name__)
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
            version, model = _read(file, size)
        except Exception as error:  # whatever went wrong, the cause is the file
            cause = error if isinstance(error, ValueError) else repr(error)
            raise ValueError(
                f"{path} is truncated or damaged, or is no model that this fastlin knows: {cause}"
            ) from error
    if version > FORMAT:
        raise ValueError(
            f"{path} has format {version}, but this fastlin reads up to {FORMAT}; upgrade fastlin."
        )
    return model


def _read(file: BinaryIO, size: int) -> tuple[int, Any]:
    """The format's version, and the estimator unless that version is too new."""
    with zipfile.ZipFile(file) as archive:
        entries = archive.infolist()
        is_compressed = any(entry.compress_type for entry in entries)
        if is_compressed or sum(entry.file_size for entry in entries) > size:
            raise ValueError("it is compressed, or claims more data than it holds")
        manifest = json.loads(archive.read(MANIFEST))
        if type(version := manifest["fastlin"]) is not int or version < 1:
            raise ValueError(f"it gives its format as {version!r}")
        if version > FORMAT:
            return version, None
        members = {entry.filename: archive.read(entry) for entry in entries}
    model = READERS[version](members).read(manifest["model"])
    if not isinstance(model, BaseEstimator):
        raise ValueError(f"it holds a {type(model).__name__}, and not an estimator")
    return version, model
