"""From the recordings of a data folder to tables of features, and to phone labels."""

import logging
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack
from dataclasses import dataclass

import numpy as np

from speakerbox.features.pipeline import FeatureOptions, Pipeline, fit_frames
from speakerbox.features.tandem import as_probabilities
from speakerbox.io.audio.datadir import Clip, Utterance, clips, read_utterances
from speakerbox.io.audio.labels import SpeechLabels, ctm_lines
from speakerbox.io.audio.recordings import resample
from speakerbox.io.streams import open_output
from speakerbox.io.tables.access import table_writer
from speakerbox.io.tables.posteriors import open_posteriors, read_tandem
from speakerbox.runtime.errors import InputError, expect
from speakerbox.runtime.jobs import Job
from speakerbox.workflows.utterances import STRICT, WHOLE, Skipping, TooShortError, each_utterance

log = logging.getLogger(__name__)


@dataclass
class Recordings:
    """The utterances of a Kaldi data folder or a wav.scp, and how to read them."""

    data: str
    segments: str | None = None
    channel: int | None = None
    """Counted from 0. Without one, a recording must be mono unless `downmix` averages its channels."""
    downmix: bool = False
    allow_downsample: bool = True
    allow_upsample: bool = True
    min_duration: float = 0
    skip: Skipping = STRICT
    job: Job = WHOLE

    def __post_init__(self) -> None:
        everything = read_utterances(self.data, self.segments, self.channel)
        self.utterances = everything[self.job.slice(len(everything))]
        self._total, self._warned = len(everything), False

    def map[R](self, function: Callable[[Utterance, np.ndarray], R], rate: float) -> Iterator[tuple[str, R]]:
        """Apply `function` to each of the job's utterances and its samples at `rate`."""
        items = ((clip.utterance.key, clip) for clip in clips(self.utterances))
        return each_utterance(
            lambda _, clip: function(clip.utterance, self._samples(clip, rate)), items, self.job, self.skip, self._total
        )

    def _samples(self, clip: Clip, rate: float) -> np.ndarray:
        (samples, found), source = clip.read(self.downmix), clip.utterance.source
        if len(samples) < self.min_duration * found:
            raise TooShortError(f"{len(samples) / found:.2f} s is below --min-duration")
        if not len(samples) or (samples[0] == samples[len(samples) // 2] and samples.min() == samples.max()):
            raise InputError(f"{source}: silent: every sample is the same")
        if found != rate and not (self.allow_downsample if found > rate else self.allow_upsample):
            raise InputError(f"{source}: sampled at {found} Hz, not {rate:g} Hz, and resampling is turned off")
        if found < rate and not self._warned:
            self._warned = True
            log.warning("%s: upsampling from %d Hz to %g Hz leaves the upper band empty", source, found, rate)
        return resample(samples, found, rate)


def compute_features(
    recordings: Recordings,
    feats_out: str,
    options: FeatureOptions | None = None,
    *,
    labels: str | None = None,
    non_speech: Collection[str] | None = None,
    posteriors: str | None = None,
    tandem: str | None = None,
    posteriors_out: str | None = None,
) -> None:
    """Write the normalised features of each utterance's speech frames.

    With `labels`, a phone recogniser decides what is speech. Its `posteriors` are appended as tandem features if
    `tandem` names their PCA, and are written to `posteriors_out` for the frames that are kept.
    """
    expect(recordings, Recordings, "recordings")
    if bool(posteriors) != bool(tandem or posteriors_out):
        raise InputError("--posteriors goes with --tandem, --write-posteriors or both")
    pipeline, pca = Pipeline(options or FeatureOptions()), read_tandem(tandem) if tandem else None
    rate = pipeline.mfcc.options.sample_frequency
    ids = {name for utterance in recordings.utterances for name in (utterance.key, utterance.recording)}
    phones = SpeechLabels(labels, non_speech, ids) if labels else None

    def compute(utterance: Utterance, samples: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
        cepstra = pipeline.mfcc(samples)
        speech = phones.vad(utterance, len(cepstra), pipeline.mfcc.shift / rate) if phones else pipeline.vad(cepstra)
        feats = pipeline.finish(cepstra, speech)
        if table is None:
            return feats, None
        kept = fit_frames(as_probabilities(table[utterance.key]), len(cepstra))[speech]
        return np.hstack([feats, pca.apply(kept)]) if pca else feats, kept

    with ExitStack() as stack:
        feats_writer = stack.enter_context(table_writer(feats_out))
        posteriors_writer = stack.enter_context(table_writer(posteriors_out)) if posteriors_out else None
        table = stack.enter_context(open_posteriors(posteriors)) if posteriors else None
        for key, (feats, kept) in recordings.map(compute, rate):
            feats_writer.write(key, feats)
            if posteriors_writer is not None and kept is not None:
                posteriors_writer.write(key, kept)


def recognise_phones(recordings: Recordings, ctm_out: str, posteriors_out: str | None = None) -> None:
    """Write the built-in recogniser's labels, and its phone states' posteriors."""
    from speakerbox.features.phones.recogniser import Recogniser
    from speakerbox.features.phones.sphinx_cepstra import RATE
    from speakerbox.io.models.sphinx import read_phone_model

    recogniser = Recogniser(read_phone_model())
    with ExitStack() as stack:
        ctm = stack.enter_context(open_output(ctm_out))
        writer = stack.enter_context(table_writer(posteriors_out)) if posteriors_out else None
        for key, posteriors in recordings.map(lambda _, samples: recogniser.posteriors(samples), RATE):
            ctm.write(ctm_lines(key, recogniser.phones(posteriors)).encode())
            if writer is not None:
                writer.write(key, posteriors)
