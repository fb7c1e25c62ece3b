"""The compiled kernels, in the build that suits this processor.

The environment variable ``FASTLIN_KERNELS`` (``baseline``, ``avx2`` or ``avx512``) forces one.
"""

import importlib.util
import os
from typing import TYPE_CHECKING

import numpy as np

__all__ = ["INSTRUCTION_SET", "instruction_sets", "kernels"]

# A build may use every feature of its x86-64 level, and NumPy has tested for all of them.
_LEVELS = {"avx2": "X86_V3", "avx512": "X86_V4"}


def instruction_sets() -> list[str]:
    """The builds that exist and that this processor can run, slowest first."""
    extensions = np.show_config("dicts")["SIMD Extensions"]
    present = [*extensions.get("baseline", ()), *extensions.get("found", ())]
    runnable = [name for name, level in _LEVELS.items() if level in present]
    return ["baseline", *(n for n in runnable if importlib.util.find_spec(f"{__name__}.{n}"))]


INSTRUCTION_SET = os.environ.get("FASTLIN_KERNELS") or instruction_sets()[-1]
if INSTRUCTION_SET not in instruction_sets():
    raise ImportError(
        f"FASTLIN_KERNELS is {INSTRUCTION_SET!r}, but this machine runs only {instruction_sets()}."
    )

if TYPE_CHECKING:
    from fastlin._core import kernels
else:
    kernels = importlib.import_module(f"fastlin._core.{INSTRUCTION_SET}")
