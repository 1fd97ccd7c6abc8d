"""What the feature commands share: their options, and the policy on utterances that cannot be used."""

import dataclasses
import logging
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any, TypeVar

import click

from speakerbox.cli.command import Decorator, flag, options
from speakerbox.cli.parameters import InputFile
from speakerbox.runtime.errors import InputError
from speakerbox.runtime.jobs import Job
from speakerbox.runtime.progress import progress
from speakerbox.runtime.threads import thread_map

if TYPE_CHECKING:
    import numpy as np

    from speakerbox.io.audio.datadir import Clip, Utterance

T = TypeVar("T")
R = TypeVar("R")
log = logging.getLogger(__name__)

NON_SPEECH = "pau,int,spk,sil,SIL,sp,spn,SPN,nsn,NSN,+SPN+,+NSN+,<sil>,<eps>"


def _real(name: str, default: float, help: str, low: float = -1e6, high: float = 1e6) -> Decorator:
    def check(ctx: click.Context, param: click.Parameter, value: float) -> float:
        if not low <= value <= high:
            raise click.BadParameter(f"expected a number from {low:g} to {high:g}, got {value:g}")
        return value

    return click.option(name, type=float, default=default, callback=check, help=help)


def _count(name: str, default: int, help: str, low: int, high: int) -> Decorator:
    return click.option(name, type=click.IntRange(low, high), default=default, help=help)


skip_option = flag("--skip-bad", False, "Name and leave out unreadable, empty or silent utterances instead of failing.")

audio_options = options(
    click.option("--segments", type=InputFile("segments"), help="Cut the recordings into these utterances."),
    _count("--channel", -1, "The channel to read, counted from 0; -1 expects mono.", -1, 1023),
    flag("--allow-downsample", True, "Resample audio whose rate is too high."),
    flag("--allow-upsample", True, "Resample audio whose rate is too low, with a warning."),
    _real("--min-duration", 0, "Leave out utterances of fewer seconds, and count them as skipped.", 0),
    skip_option,
)

frame_shift_option = _real("--frame-shift", 10, "Milliseconds between frames.", 0.01)

mfcc_options = options(
    _real("--sample-frequency", 16000, "The rate, in Hz, that audio is brought to.", 100),
    _real("--frame-length", 25, "Milliseconds in a frame.", 0),
    frame_shift_option,
    flag("--snip-edges", True, "Keep only frames that fit in the audio; otherwise mirror it at its ends."),
    _real("--dither", 1, "Standard deviation of added noise, in 16-bit steps. The audio itself is the seed.", 0),
    flag("--remove-dc-offset", True, "Subtract each frame's mean."),
    _real("--preemphasis-coefficient", 0.97, "The share of the previous sample to subtract.", 0, 1),
    click.option(
        "--window-type",
        type=click.Choice(["povey", "hamming", "hanning", "rectangular", "sine", "blackman"]),
        default="povey",
        help="The taper of a frame.",
    ),
    _real("--blackman-coeff", 0.42, "The Blackman window's constant term.", 0, 1),
    flag("--round-to-power-of-two", True, "Pad frames with zeros to a power of two."),
    _count("--num-mel-bins", 23, "Triangular filters.", 3, 1024),
    _real("--low-freq", 20, "Where the first filter starts, in Hz."),
    _real("--high-freq", 0, "Where the last filter ends, in Hz; 0 or less counts from half the sample rate."),
    _count("--num-ceps", 13, "Cepstra, the zeroth included.", 1, 1024),
    _real("--cepstral-lifter", 22, "Scaling of the higher cepstra; 0 for none.", 0),
    flag("--use-energy", True, "Put the log energy in place of the zeroth cepstrum."),
    flag("--raw-energy", True, "Measure energy before pre-emphasis and windowing."),
    _real("--energy-floor", 0, "The least energy, before the logarithm.", 0),
    flag("--htk-compat", False, "Put the energy or zeroth cepstrum last."),
    flag("--subtract-mean", False, "Subtract each utterance's mean."),
)

vad_options = options(
    _real("--vad-energy-threshold", 5, "The constant part of the threshold on log energy."),
    _real("--vad-energy-mean-scale", 0.5, "The share of the utterance's mean log energy added to it.", 0),
    _count("--vad-frames-context", 0, "Frames on each side that take part in a decision.", 0, 10**6),
    _real("--vad-proportion-threshold", 0.6, "The share of those frames that must pass the threshold.", 0.001, 1),
)

delta_options = options(
    _count("--delta-order", 2, "The highest derivative to append.", 0, 9),
    _count("--delta-window", 2, "Frames on each side in the regression.", 1, 99),
)

cmn_options = options(
    _count("--cmn-window", 600, "Frames in the sliding mean.", 1, 10**9),
    _count("--min-cmn-window", 100, "Frames in the first windows, when they are not centred.", 1, 10**9),
    flag("--center", False, "Centre the window on the frame; otherwise it ends there."),
    flag("--norm-vars", False, "Divide by the window's standard deviation too."),
)

warp_option = _count("--warp-window", 301, "Frames among which each value is ranked.", 2, 10**4)

non_speech_option = click.option(
    "--non-speech",
    default=NON_SPEECH,
    metavar="LABEL,...",
    callback=lambda ctx, param, text: frozenset(text.replace(",", " ").split()),
    help="Labels of silence and noise; case matters.",
)


def pick(cls: type[T], settings: dict[str, Any]) -> T:
    """The dataclass whose fields are options among `settings`."""
    return cls(**{field.name: settings[field.name] for field in dataclasses.fields(cls)})  # type: ignore[arg-type]


class TooShortError(InputError):
    """Shorter than the user asked for, which is never a failure."""


def each_utterance(
    function: Callable[[str, T], R], items: Iterable[tuple[str, T]], skip: bool | None = None, total: int | None = None
) -> Iterator[tuple[str, R]]:
    """Map `function` over (id, item) on all threads, in order, and log the tally.

    An utterance that raises `InputError` is named. It fails the command unless `skip`, which is --skip-bad, or None
    for a command without that option.
    """

    def attempt(pair: tuple[str, T]) -> tuple[str, R | InputError]:
        try:
            return pair[0], function(*pair)
        except InputError as error:
            return pair[0], error

    done = skipped = 0
    for key, result in progress(thread_map(attempt, items), "utterances", total):
        if not isinstance(result, InputError):
            done += 1
            yield key, result
        elif skip or isinstance(result, TooShortError):
            skipped += 1
            log.warning("skipped %s: %s", key, result)
        else:
            raise InputError(f"{key}: {result}" + ("" if skip is None else " (--skip-bad would leave it out)"))
    if not done and click.get_current_context().params["job"].count == 1:  # only a job's share may be empty
        raise InputError(f"all {skipped} utterances were skipped" if skipped else "the input holds no utterances")
    log.info("%d utterances done, %d skipped", done, skipped)


def write_table(spec: str, results: Iterable[tuple[str, "np.ndarray"]]) -> None:
    from speakerbox.io.tables.access import table_writer

    with table_writer(spec) as writer:
        for key, array in results:
            writer.write(key, array)


def map_matrices(
    function: Callable[[str, "np.ndarray"], "np.ndarray"], source: str, target: str, job: Job, skip: bool | None = None
) -> None:
    from speakerbox.io.tables.access import read_matrices

    write_table(target, each_utterance(function, read_matrices(source, job), skip))


class AudioInput:
    """This job's utterances, as `audio_options` describe them."""

    def __init__(self, data: str, job: Job, settings: dict[str, Any]) -> None:
        from speakerbox.io.audio.datadir import read_utterances

        channel = settings["channel"]
        utterances = read_utterances(data, settings["segments"], None if channel < 0 else channel)
        self.utterances = utterances[job.slice(len(utterances))]
        self._settings, self._warned = settings, False

    def map(self, function: Callable[["Utterance", "np.ndarray"], R], rate: float) -> Iterator[tuple[str, R]]:
        """Apply `function` to each utterance and its samples at `rate`."""
        from speakerbox.io.audio.datadir import clips

        return each_utterance(
            lambda key, clip: function(clip.utterance, self._samples(clip, rate)),
            ((clip.utterance.key, clip) for clip in clips(self.utterances)),
            self._settings["skip_bad"],
            len(self.utterances),
        )

    def _samples(self, clip: "Clip", rate: float) -> "np.ndarray":
        from speakerbox.io.audio.recordings import resample

        (samples, found), source = clip.read(), clip.utterance.source
        if len(samples) < self._settings["min_duration"] * found:
            raise TooShortError(f"{len(samples) / found:.2f} s is below --min-duration")
        if not len(samples) or (samples[0] == samples[len(samples) // 2] and samples.min() == samples.max()):
            raise InputError(f"{source}: silent: every sample is the same")
        if found != rate and not self._settings["allow_downsample" if found > rate else "allow_upsample"]:
            raise InputError(f"{source}: sampled at {found} Hz, not {rate:g} Hz, and resampling is turned off")
        if found < rate and not self._warned:
            self._warned = True
            log.warning("%s: upsampling from %d Hz to %g Hz leaves the upper band empty", source, found, rate)
        return resample(samples, found, rate)
