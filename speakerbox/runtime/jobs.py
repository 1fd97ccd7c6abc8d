"""One of several jobs that share a piece of work."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Job:
    """Job `index` of `count`, counted from 1 as in Kaldi."""

    index: int = 1
    count: int = 1

    def slice(self, size: int) -> slice:
        """This job's run of `size` items. The runs are in order, cover all items, and may be empty."""
        return slice(size * (self.index - 1) // self.count, size * self.index // self.count)
