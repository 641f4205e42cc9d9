"""What `torch.compile(..., options={...})` may say."""

from collections.abc import Mapping
from typing import NamedTuple

import torch

from edgekiln.api.job import Job
from edgekiln.api.source import Source
from edgekiln.errors import InputError


class Options(NamedTuple):
    threads: object
    precision: object = "fp32"
    without: object = ()
    tuning: object = None

    @staticmethod
    def of(given: Mapping[str, object]) -> "Options":
        if unknown := given.keys() - Options._fields:
            known = ", ".join(map(repr, Options._fields))
            raise InputError(f"edgekiln has no option {min(unknown)!r}; its options are {known}")
        options = Options(**{"threads": torch.get_num_threads(), **given})
        options.job(
            Source.open(b"")
        )  # Refuses a bad value now, where it cannot pass for a model's.
        return options

    def job(self, source: Source) -> Job:
        job = Job.of(source, None, self.threads, "host", self.precision)
        return job.without(self.without).tuned(self.tuning)
