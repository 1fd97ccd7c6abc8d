"""The utterances of a Kaldi data folder: wav.scp, and segments if there is one."""

import os
import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from speakerbox.io.audio.recordings import Audio, read_audio
from speakerbox.io.lists.text import parse_number, read_map, read_segments
from speakerbox.io.streams import describe
from speakerbox.runtime.errors import InputError

MAX_OVERSHOOT = 0.5  # seconds that a segment may run past its recording, as in Kaldi


class Utterance(NamedTuple):
    key: str
    recording: str
    source: str
    """The recording's entry in wav.scp."""
    start: float = 0
    end: float | None = None
    channel: int | None = None


def read_utterances(name: str, segments: str | None = None, channel: int | None = None) -> list[Utterance]:
    """`name` is a data folder, a wav.scp file or `scp:FILE`. `channel` holds wherever the segments name none.

    Each recording's segments come together, so that it is decoded once.
    """
    if os.path.isdir(name):
        if segments is None and os.path.exists(own := os.path.join(name, "segments")):
            segments = own
        name = os.path.join(name, "wav.scp")
    kinds, colon, rest = name.partition(":")
    if colon and "ark" in kinds.split(","):
        raise InputError(f"{name}: audio is read from a wav.scp, not an archive; to cut recordings use --segments")
    if colon and "scp" in kinds.split(","):
        name = rest
    sources = read_map(name, ("recording", "path"), rest=True)
    if segments is None:
        utterances = [Utterance(key, key, source, channel=channel) for key, source in sources.items()]
    else:
        groups: dict[str, list[Utterance]] = {}
        for number, fields in read_segments(segments):
            where = f"{describe(segments)}, line {number}"
            if fields[1] not in sources:
                raise InputError(f"{where}: recording '{fields[1]}' is not in {describe(name)}")
            groups.setdefault(fields[1], []).append(_segment(fields, sources[fields[1]], channel, where))
        utterances = [utterance for group in groups.values() for utterance in group]
    if not utterances:
        raise InputError(f"{describe(segments or name)}: no utterances")
    return utterances


def _segment(fields: list[str], source: str, channel: int | None, where: str) -> Utterance:
    start, end = parse_number(fields[2], where), parse_number(fields[3], where)
    if start < 0 or (end <= start and end != -1):
        raise InputError(f"{where}: expected 0 <= start < end, or an end of -1; found {fields[2]} and {fields[3]}")
    if fields[4:]:
        if fields[5:] or not fields[4].isdecimal():
            raise InputError(f"{where}: after the end time, expected only a channel counted from 0")
        channel = int(fields[4])
    return Utterance(fields[0], fields[1], source, start, None if end == -1 else end, channel)


class _Recording:
    """Decoded by whichever thread asks first, and freed with the last of its clips."""

    def __init__(self, source: str) -> None:
        self.source, self._lock = source, threading.Lock()
        self._result: Audio | InputError | None = None

    def audio(self) -> Audio:
        with self._lock:
            if self._result is None:
                try:
                    self._result = read_audio(self.source)
                except InputError as error:
                    self._result = error
        if isinstance(self._result, InputError):
            raise InputError(str(self._result))
        return self._result


@dataclass(frozen=True)
class Clip:
    """An utterance whose audio has yet to be read."""

    utterance: Utterance
    recording: _Recording

    def read(self, downmix: bool = False) -> tuple[np.ndarray, int]:
        """One channel's samples, and their rate. With `downmix`, the mean of all channels where none is chosen."""
        _, _, source, start, end, channel = self.utterance
        audio = self.recording.audio()
        length, channels = audio.samples.shape
        seconds = length / audio.rate
        if not length:
            raise InputError(f"{source}: empty")
        if channel is None and channels > 1 and not downmix:
            raise InputError(
                f"{source}: {channels} channels; choose with --channel or a fifth field in segments, or give --downmix"
            )
        if channel is not None and channel >= channels:
            raise InputError(f"{source}: no channel {channel}; it has {channels}, counted from 0")
        if start >= seconds or (end is not None and end > seconds + MAX_OVERSHOOT):
            raise InputError(f"{source}: the segment runs past the recording's end at {seconds:.2f} s")
        last = length if end is None else int(end * audio.rate + 0.5)
        samples = audio.samples[int(start * audio.rate + 0.5) : last]
        if channel is None and channels > 1:
            return samples @ np.full(channels, 1 / channels, np.float32), audio.rate
        return samples[:, channel or 0], audio.rate


def clips(utterances: Sequence[Utterance]) -> Iterator[Clip]:
    """Neighbours with the same source share one decoding."""
    recording = None
    for utterance in utterances:
        if recording is None or recording.source != utterance.source:
            recording = _Recording(utterance.source)
        yield Clip(utterance, recording)
