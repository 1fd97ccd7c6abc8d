"""The options that the feature commands share, and their way into the library's settings."""

import dataclasses
from typing import TYPE_CHECKING, Any

import click

from speakerbox.cli.command import Decorator, flag, options, unused
from speakerbox.cli.parameters import InputFile, OutputFile

if TYPE_CHECKING:
    from speakerbox.workflows.features import Recordings
    from speakerbox.workflows.utterances import Skipping


def _real(name: str, default: float, help: str, low: float = -1e6, high: float = 1e6) -> Decorator:
    def check(ctx: click.Context, param: click.Parameter, value: float) -> float:
        if not low <= value <= high:
            raise click.BadParameter(f"expected a number from {low:g} to {high:g}, got {value:g}")
        return value

    return click.option(name, type=float, default=default, callback=check, help=help)


def _count(name: str, default: int, help: str, low: int, high: int) -> Decorator:
    return click.option(name, type=click.IntRange(low, high), default=default, help=help)


skip_options = options(
    flag("--skip-bad", None, "Name and leave out unreadable, empty or silent utterances instead of failing."),
    click.option(
        "--max-bad-share",
        type=click.FloatRange(0, 1),
        help="Leave them out, but fail above this share of the whole list.  [default: 0, or 1 with --skip-bad]",
    ),
    click.option("--write-skipped", type=OutputFile("skipped"), help="List them, each with the cause."),
)

audio_options = options(
    click.option("--segments", type=InputFile("segments"), help="Cut the recordings into these utterances."),
    _count("--channel", -1, "The channel to read, counted from 0; -1 expects mono.", -1, 1023),
    flag("--downmix", False, "Average the channels of a recording for which none is chosen."),
    flag("--allow-downsample", True, "Resample audio whose rate is too high."),
    flag("--allow-upsample", True, "Resample audio whose rate is too low, with a warning."),
    _real("--min-duration", 0, "Leave out utterances of fewer seconds, and count them as skipped.", 0),
    skip_options,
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
    metavar="LABEL,...",
    callback=lambda ctx, param, text: None if text is None else frozenset(text.replace(",", " ").split()),
    help="Labels of silence and noise; case matters.  [default: those of phnrec, pocketsphinx, HTK and Kaldi]",
)


def names(cls: Any) -> list[str]:
    return [field.name for field in dataclasses.fields(cls)]


def pick[T](cls: type[T], settings: dict[str, Any]) -> T:
    """The dataclass whose fields are options among `settings`. An option that the others make idle is refused."""
    mine = {name: settings[name] for name in names(cls)}
    if mine.get("window_type", "blackman") != "blackman":
        unused(f"with --window-type={mine['window_type']}", "blackman-coeff")
    for name, value, *idle in (
        ("use_energy", False, "raw-energy", "energy-floor"),
        ("vad_frames_context", 0, "vad-proportion-threshold"),
        ("delta_order", 0, "delta-window"),
        ("center", True, "min-cmn-window"),
    ):
        if mine.get(name) == value:
            unused(f"with --{name.replace('_', '-')}={value}".lower(), *idle)
    return cls(**mine)


def skipping(settings: dict[str, Any]) -> Skipping:
    from speakerbox.workflows.utterances import Skipping

    skip, share = settings["skip_bad"], settings["max_bad_share"]
    if skip is False and share:
        raise click.UsageError("--max-bad-share does nothing with --skip-bad=false")
    return Skipping(float(bool(skip)) if share is None else share, settings["write_skipped"])


def recordings(data: str, settings: dict[str, Any]) -> Recordings:
    from speakerbox.workflows.features import Recordings

    channel = settings["channel"] if settings["channel"] >= 0 else None
    if channel is not None:
        unused("with --channel", "downmix")
    return pick(Recordings, settings | {"data": data, "channel": channel, "skip": skipping(settings)})
