"""The loop's two presets. Light to import, since the commands' help shows them."""

from typing import NamedTuple


class Preset(NamedTuple):
    rounds: int
    beta: float  # Eq. 3's weight of the previous similarity
    em_iterations: int
    rank: int | None  # None: every direction in which speakers differ by more than chance


PRESETS = {"default": Preset(3, 0.5, 2, None), "paper": Preset(5, 0.8, 10, 150)}
