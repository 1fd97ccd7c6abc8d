"""From one utterance's samples to the features that the UBM sees."""

from dataclasses import dataclass, field

import numpy as np

from speakerbox.features.mfcc import Mfcc, MfccOptions
from speakerbox.features.normalise import CmnOptions, DeltaOptions, add_deltas, subtract_sliding_mean
from speakerbox.features.vad import VadOptions, energy_vad, require_speech
from speakerbox.runtime.errors import InputError

LENGTH_TOLERANCE = 5  # frames; recognisers treat an utterance's ends in their own ways


@dataclass(frozen=True)
class FeatureOptions:
    mfcc: MfccOptions = field(default_factory=MfccOptions)
    vad: VadOptions | None = field(default_factory=VadOptions)
    """Speech detection by energy; None keeps every frame."""
    deltas: DeltaOptions = field(default_factory=DeltaOptions)
    norm: str = "warp"
    """warp, cmn or none."""
    cmn: CmnOptions = field(default_factory=CmnOptions)
    warp_window: int = 301


class Pipeline:
    """The three steps `mfcc`, `vad` and `finish`. They are apart so that phone labels can take the second's place."""

    def __init__(self, options: FeatureOptions) -> None:
        if options.norm not in ("warp", "cmn", "none"):
            raise InputError(f"expected the normalisation warp, cmn or none, got {options.norm!r}")
        if options.vad and options.mfcc.subtract_mean:
            raise InputError("subtracting the MFCCs' mean removes the level that speech detection by energy needs")
        self.options, self.mfcc = options, Mfcc(options.mfcc)

    def vad(self, cepstra: np.ndarray) -> np.ndarray:
        if self.options.vad is None:
            return np.ones(len(cepstra), bool)
        return energy_vad(cepstra[:, -1 if self.options.mfcc.htk_compat else 0], self.options.vad)

    def finish(self, cepstra: np.ndarray, speech: np.ndarray) -> np.ndarray:
        """Means are taken before non-speech is dropped, as in Kaldi's recipes; ranks after, as in the paper."""
        require_speech(speech)
        x = add_deltas(cepstra, self.options.deltas)
        if self.options.norm == "cmn":
            return subtract_sliding_mean(x, self.options.cmn, speech)
        if self.options.norm == "warp":
            from speakerbox.features.warp import warp

            return warp(x[speech], self.options.warp_window)
        return x[speech]


def fit_frames(posteriors: np.ndarray, frames: int) -> np.ndarray:
    """Posteriors for exactly so many frames. Rows are dropped or repeated at both ends alike."""
    extra = len(posteriors) - frames
    if abs(extra) > LENGTH_TOLERANCE:
        raise InputError(f"{len(posteriors)} frames of posteriors for {frames} of features; is the frame shift equal?")
    return posteriors.take(np.arange(frames) + int(extra / 2), axis=0, mode="clip") if extra else posteriors
