"""Apart from `benchmarks`, as asv imports every module here, and has only fastlin installed."""

import sys
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1]))  # for `benchmarks`
