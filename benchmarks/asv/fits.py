"""The asv suite: the time and peak memory of fastlin's side of each generated job."""

from typing import ClassVar

from benchmarks.data import Setup
from benchmarks.jobs import JOBS

SCALES = {"small": 0.025, "large": 0.25}  # a tenfold step shows what grows faster than the data
_JOBS = {job.name: job for job in JOBS if job.is_generated}


class Fit:
    params: ClassVar = [list(_JOBS), list(SCALES)]
    param_names: ClassVar = ["job", "size"]
    number, repeat, rounds, timeout = 1, (2, 5, 2.0), 1, 300

    def setup(self, name, size):
        job = _JOBS[name]
        self.task = job.task(*job.data(Setup(scale=SCALES[size])))
        self.run = job.entrants[0].run

    def time_fit(self, name, size):
        self.run(self.task, None, 2)

    def peakmem_fit(self, name, size):
        self.run(self.task, None, 2)
