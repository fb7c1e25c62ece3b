"""The compiled kernels, in the build that suits this processor.

The environment variable ``FASTLIN_KERNELS`` (``baseline``, ``avx2`` or ``avx512``) forces one.
"""

import importlib
import os
from typing import TYPE_CHECKING

from fastlin._core.processor import instruction_sets

__all__ = ["INSTRUCTION_SET", "instruction_sets", "kernels"]

INSTRUCTION_SET = os.environ.get("FASTLIN_KERNELS") or instruction_sets()[-1]
if INSTRUCTION_SET not in instruction_sets():
    raise ImportError(
        f"FASTLIN_KERNELS is {INSTRUCTION_SET!r}, but this machine runs only {instruction_sets()}."
    )

if TYPE_CHECKING:
    from fastlin._core import kernels
else:
    kernels = importlib.import_module(f"fastlin._core.{INSTRUCTION_SET}")
