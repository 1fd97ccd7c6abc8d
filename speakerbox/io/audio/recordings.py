"""Recordings in any format that libsndfile reads, from files or commands."""

import io
import logging
import re
from dataclasses import dataclass
from typing import BinaryIO

import numpy as np
import soundfile

from speakerbox.io.audio import lengths
from speakerbox.io.audio.conversion import parse_wav_entry
from speakerbox.io.streams import file_size, open_input
from speakerbox.runtime.errors import InputError

log = logging.getLogger(__name__)

FULL_SCALE = 32768
MAX_VALUES = 1 << 31  # 37 hours of one channel at 16 kHz
HEADROOM = 8  # mixing and lossy coding take floats past full scale, but not so many times
LEAST_UNSCALED_PEAK = 128  # floats that reach this hold 16-bit values
ESTIMATE_SECONDS = 0.15  # how far any pipe may fall short of its header: two MP3 frames at 8 kHz
PLACEHOLDER_SECONDS = 3 * 3600  # 2 GiB of 48 kHz stereo: sox takes "unknown" for a length, and converts it too
_VARIABLE_RATE = re.compile(r"[. ](mp[234]|m4a|aac|amr|wma)(?![\w./-])", re.IGNORECASE)  # guesses can be far out
_SIXTEEN_BITS = {"PCM_16", "PCM_S8", "PCM_U8", "ULAW", "ALAW"}
_HEAD_BYTES = 1 << 16  # recorders put kilobytes of notes and padding before a WAV's samples
_BLOCK_FRAMES = 1 << 18


@dataclass(frozen=True)
class Audio:
    samples: np.ndarray
    """(time, channels), int16 or float32, on the scale of 16-bit samples as in Kaldi."""
    rate: int


class _Decoder(soundfile.SoundFile):
    def seekable(self) -> bool:
        """Stops soundfile from seeking after each read, which fails where a header's length is wrong."""
        return False


def read_audio(source: str) -> Audio:
    """Read a file or the output of `command |`.

    A file that holds less than its header says is an error. A pipe's header is written before the length is known,
    so there it counts as an estimate.
    """
    if entry := parse_wav_entry(source):
        return read_channel(*entry)
    with open_input(source) as stream:
        try:
            return _read(source, stream)
        except soundfile.LibsndfileError as error:
            raise InputError(f"{source}: cannot decode it as audio ({error.error_string}); {lengths.CONVERT}") from None
        except InputError as error:
            raise InputError(f"{source}: {error}") from None


def read_channel(source: str, channel: int | None) -> Audio:
    """`read_audio` for one channel, counted from 0, or for all."""
    audio = read_audio(source)
    if channel is None:
        return audio
    if channel >= audio.samples.shape[1]:
        raise InputError(f"{source}: no channel {channel}; it has {audio.samples.shape[1]}, counted from 0")
    return Audio(audio.samples[:, channel : channel + 1], audio.rate)


def _read(source: str, stream: BinaryIO) -> Audio:
    data, piped = stream.read(_HEAD_BYTES), not stream.seekable()
    if not data:
        raise InputError("empty")
    # libsndfile reads by name without holding the GIL.
    by_name = file_size(stream) is not None and stream.tell() == len(data) and source != "-"
    if not by_name or lengths.is_mp3(data) or data.startswith(b"OggS"):
        data += stream.read()
    header = lengths.examine(data, piped)
    encoded = source if by_name and not header.mended else io.BytesIO((header.mended or data) + stream.read())
    with _Decoder(encoded) as file:
        if file.format == "OGG" and "lacks an end-of-stream bit" in file.extra_info:
            raise InputError("truncated: the Ogg stream has no end")
        samples, rate = _samples(file)[header.lead_in :], file.samplerate
        promised = header.frames if header.frames is not None else lengths.stated_frames(file)
    if not len(samples) and len(data) >= _HEAD_BYTES:
        raise InputError(f"its header says that it is empty, and it is not; {lengths.CONVERT}")
    # Some SPHERE writers count the samples of all channels.
    if len(samples) < promised and not (data.startswith(b"NIST_1A") and samples.size == promised):
        shortfall = f"{len(samples)} samples of the {promised} in its header"
        if promised - len(samples) <= ESTIMATE_SECONDS * rate:
            if not piped:
                raise InputError(f"truncated: {shortfall}; if it is a pipe's saved output, read it as 'cat FILE |'")
        elif piped and _VARIABLE_RATE.search(source):
            log.warning("%s: %s, which is taken for an estimate", source, shortfall)
        elif not piped or promised < PLACEHOLDER_SECONDS * rate:
            raise InputError(f"truncated: {shortfall}")
    return Audio(samples, rate)


def _samples(file: soundfile.SoundFile) -> np.ndarray:
    dtype, most = "int16" if file.subtype in _SIXTEEN_BITS else "float32", MAX_VALUES // file.channels
    size = file.frames if file.frames <= most else _BLOCK_FRAMES  # an unknown length is given as the largest integer
    blocks = [file.read(size, dtype, always_2d=True)]
    while len(blocks[-1]) == size < file.frames:
        if len(blocks) * size > most:
            raise InputError(f"longer than the limit of {MAX_VALUES} samples; split it")
        blocks.append(file.read(size, dtype, always_2d=True))
    samples = np.concatenate(blocks) if len(blocks) > 1 else blocks[0]
    if dtype == "float32" and samples.size:
        samples *= _scale(samples)
    return samples


def _scale(samples: np.ndarray) -> int:
    """What takes floats to the scale of 16 bits. Arrays are often saved as floats while already on it."""
    peak = max(samples.max(), -samples.min())
    if not peak <= HEADROOM * FULL_SCALE:
        raise InputError("the samples include NaN, infinity or values far beyond the range of 16 bits")
    if 0 < peak * FULL_SCALE < 1:
        raise InputError("silent: no sample reaches one step of 16 bits; were 16-bit values saved as 32-bit ones?")
    if peak >= LEAST_UNSCALED_PEAK and np.count_nonzero(abs(samples) > 1) < np.count_nonzero(samples) / 100:
        raise InputError(f"its samples have a full scale of 1, but a few reach {peak:.3g}; mend or clip those")
    if peak >= LEAST_UNSCALED_PEAK or (peak > 1 and not (samples % 1).any()):
        return 1
    if peak > HEADROOM:
        raise InputError(f"its samples reach {peak:.3g}: too loud for a full scale of 1, too faint for one of 32768")
    return FULL_SCALE


def resample(samples: np.ndarray, rate: float, target: float) -> np.ndarray:
    if rate == target:
        return samples
    import soxr

    # As floats, because soxr would clip and dither integers.
    return soxr.resample(samples.astype(np.float32, copy=False), rate, target)
