"""From one utterance's cepstra to the features that the UBM sees."""

from dataclasses import dataclass, field

import numpy as np

from speakerbox.features.normalise import CmnOptions, DeltaOptions, add_deltas, subtract_sliding_mean
from speakerbox.features.vad import require_speech
from speakerbox.runtime.errors import InputError

LENGTH_TOLERANCE = 5  # frames; recognisers treat an utterance's ends in their own ways


@dataclass(frozen=True)
class Pipeline:
    deltas: DeltaOptions = field(default_factory=DeltaOptions)
    norm: str = "warp"
    """warp, cmn or none."""
    cmn: CmnOptions = field(default_factory=CmnOptions)
    warp_window: int = 301

    def apply(self, cepstra: np.ndarray, speech: np.ndarray) -> np.ndarray:
        """Means are taken before non-speech is dropped, as in Kaldi's recipes; ranks after, as in the paper."""
        require_speech(speech)
        x = add_deltas(cepstra, self.deltas)
        if self.norm == "cmn":
            return subtract_sliding_mean(x, self.cmn, speech)
        if self.norm == "warp":
            from speakerbox.features.warp import warp

            return warp(x[speech], self.warp_window)
        return x[speech]


def fit_frames(posteriors: np.ndarray, frames: int) -> np.ndarray:
    """Posteriors for exactly so many frames. Rows are dropped or repeated at both ends alike."""
    extra = len(posteriors) - frames
    if abs(extra) > LENGTH_TOLERANCE:
        raise InputError(f"{len(posteriors)} frames of posteriors for {frames} of features; is the frame shift equal?")
    return posteriors.take(np.arange(frames) + int(extra / 2), axis=0, mode="clip") if extra else posteriors
