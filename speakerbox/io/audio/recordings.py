"""Recordings in any format that libsndfile reads, from files or commands."""

import io
import re
from dataclasses import dataclass

import numpy as np
import soundfile

from speakerbox.io.streams import is_command, open_input
from speakerbox.runtime.errors import InputError

FULL_SCALE = 32768
MAX_VALUES = 1 << 31  # 37 hours of one channel at 16 kHz
_SIXTEEN_BITS = {"PCM_16", "PCM_S8", "PCM_U8", "ULAW", "ALAW"}
_UNKNOWN_SIZE = 0x7FFFF000  # a program that writes WAV to a pipe claims this much, or more, or nothing
_HEAD_BYTES = 1 << 16  # recorders put kilobytes of notes and padding before a WAV's samples


@dataclass(frozen=True)
class Audio:
    samples: np.ndarray
    """(time, channels), int16 or float32, on the scale of 16-bit samples as in Kaldi."""
    rate: int


def read_audio(source: str) -> Audio:
    """Read a file or the output of `command |`. Audio that is cut short is an error."""
    with open_input(source) as stream:
        head = stream.read(_HEAD_BYTES)
        if not head:
            raise InputError(f"{source}: empty")
        if head.startswith(b"NIST_1A") and b"shorten" in head.partition(b"end_head")[0]:
            raise InputError(
                f"{source}: shorten-compressed SPHERE; in wav.scp, write it as 'sph2pipe -f wav -p -c 1 FILE |'"
            )
        head, promised = _read_header(head)
        in_place = promised != _UNKNOWN_SIZE and not is_command(source) and stream.seekable()
        try:
            if in_place and isinstance(stream, io.BufferedReader) and stream.tell() == len(head):
                audio = _decode(source)  # libsndfile reads by name without holding the GIL
            else:
                audio = _decode(io.BytesIO(head + stream.read()))
        except soundfile.LibsndfileError as error:
            raise InputError(f"{source}: cannot decode it as audio: {error.error_string}") from None
        except InputError as error:
            raise InputError(f"{source}: {error}") from None
        if len(audio.samples) < promised != _UNKNOWN_SIZE:
            raise InputError(f"{source}: truncated: {len(audio.samples)} samples of the {promised} in its header")
    return audio


def _read_header(head: bytes) -> tuple[bytes, int]:
    """The header as libsndfile should see it, and the samples that it promises, which libsndfile does not check."""
    if head.startswith(b"NIST_1A") and (count := re.search(rb"sample_count -i (\d+)", head)):
        return head, int(count[1])
    if head.startswith(b"RF64") and head[12:16] == b"ds64":
        return head, int.from_bytes(head[36:44], "little")
    if head.startswith(b"RIFF"):
        position, block = 12, 0
        while position + 8 <= len(head):
            name, body = head[position : position + 4], position + 8
            size = int.from_bytes(head[position + 4 : body], "little")
            if name == b"fmt ":
                block = int.from_bytes(head[body + 12 : body + 14], "little")
            elif name == b"data" and not 0 < size < _UNKNOWN_SIZE - block:
                return head[: position + 4] + b"\xff" * 4 + head[body:], _UNKNOWN_SIZE
            elif name == b"data":
                return head, size // max(block, 1)
            position = body + size + size % 2
    return head, 0


def _decode(source: str | io.BytesIO) -> Audio:
    with soundfile.SoundFile(source) as file:
        if file.frames * file.channels > MAX_VALUES:
            raise InputError(f"its length is unknown or above the limit of {MAX_VALUES} samples; convert or split it")
        if file.format == "OGG" and "lacks an end-of-stream bit" in file.extra_info:
            raise InputError("truncated: the Ogg stream has no end")
        if file.subtype in _SIXTEEN_BITS:
            return Audio(file.read(file.frames, "int16", always_2d=True), file.samplerate)
        samples = file.read(file.frames, "float32", always_2d=True)
        if samples.size and not max(samples.max(), -samples.min()) <= FULL_SCALE:
            raise InputError("the samples include NaN, infinity or values far beyond full scale")
        samples *= FULL_SCALE
        return Audio(samples, file.samplerate)


def resample(samples: np.ndarray, rate: float, target: float) -> np.ndarray:
    if rate == target:
        return samples
    import soxr

    # As floats, because soxr would clip and dither integers.
    return soxr.resample(samples.astype(np.float32), rate, target)
