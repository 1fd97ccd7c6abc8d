"""What audio headers say of their length.

libsndfile neither reports a file that is shorter than its header says, nor reads past a length that is only an
estimate. So we read the promise ourselves, and take estimates out of its sight.
"""

import re
from typing import NamedTuple

import soundfile

from speakerbox.runtime.errors import InputError

CONVERT = "in wav.scp, convert it as 'ffmpeg -v error -i FILE -f wav - |'"
_UNKNOWN_BYTES = 0x7F000000  # a program that writes to a pipe claims this much, or more, or nothing
_UNKNOWN_FRAMES = 1 << 62
_TAGS = (b"ID3", b"id3 ", b"TAG", b"APETAGEX", b"LIST")  # which taggers append to a WAV
_SHORT_CHUNK = re.compile(r"(?:data|SSND|Data Size|riff|Riff size) *: (\d+) \(should be (\d+)\)")  # libsndfile's log


class Header(NamedTuple):
    frames: int | None = None
    """The samples promised for each channel: 0 for no promise, None to ask `stated_frames`."""
    mended: bytes = b""
    """The data as libsndfile should see it, if that differs."""
    lead_in: int = 0
    """Samples that mending has added at the start."""


def examine(data: bytes, piped: bool) -> Header:
    """`data` is the start of a file, or the whole of a pipe, an MP3 or an Ogg file."""
    if size := re.match(rb"NIST_1A\s+(\d+)", data):
        return _sphere(data[: int(size[1])], data[int(size[1]) :])
    if data.startswith(b"RIFF") or (data.startswith(b"RF64") and not any(data[28:36])):  # its 64-bit size is unknown
        return _wav(b"RIFF" + data[4:], piped)
    if data.startswith(b"OggS") and len(re.findall(b"OggS\0\2\0{8}", data)) > 1:  # libsndfile would read the first
        raise InputError(f"several Ogg streams in one file; {CONVERT}")
    if data.startswith(b"fLaC") and piped:  # a count of 0 means unknown
        return Header(int.from_bytes(data[22:26]), data[:22] + bytes(4) + data[26:])
    return _mp3(data) if is_mp3(data) else Header()


def stated_frames(file: soundfile.SoundFile) -> int:
    """The length in the header, or 0 for none. Of a short file, libsndfile tells it only in its log."""
    for claimed, found in (map(int, sizes) for sizes in _SHORT_CHUNK.findall(file.extra_info)):
        if found + 1 < claimed < _UNKNOWN_BYTES:  # some writers leave out a last byte of padding
            return -(-file.frames * claimed // max(found, 1))
    estimated = file.subtype in ("MPEG_LAYER_I", "MPEG_LAYER_II")
    return 0 if estimated or file.frames >= _UNKNOWN_FRAMES else file.frames


def _sphere(head: bytes, body: bytes) -> Header:
    """libsndfile reads 1,024 bytes of a header, knows one spelling, and finds field names inside longer ones."""
    fields = dict(re.findall(r"^(\w+) +-\w+ +(\S+)", head.decode("latin-1").lower(), re.MULTILINE))
    order = fields.get("sample_byte_format", "01")
    coding = "ulaw" if order == "mu-law" else fields.get("sample_coding", "pcm")
    if "embedded" in coding or "shortpack" in order:
        raise InputError("compressed SPHERE; in wav.scp, write it as 'sph2pipe -f wav -p -c 1 FILE |'")
    sizes = {"channel_count": "1", "sample_n_bytes": "2" if coding == "pcm" else "1", "sample_rate": "0"}
    sizes = {name: fields.get(name, default).partition(".")[0] for name, default in sizes.items()}
    words = {"sample_coding": coding, "channels_interleaved": fields.get("channels_interleaved", "true").upper()}
    if sizes["sample_n_bytes"] != "1":
        words["sample_byte_format"] = order
    lines = [f"{name} -i {size}" for name, size in sizes.items()] + [f"{k} -s{len(v)} {v}" for k, v in words.items()]
    plain, count = "\n".join(["NIST_1A\n   1024", *lines, "end_head\n"]), fields.get("sample_count", "")
    return Header(int(count) if count.isdecimal() else 0, plain.encode().ljust(1024) + body)


def _wav(data: bytes, piped: bool) -> Header:
    position, block = 12, 0
    while position + 8 <= len(data):
        name, body = data[position : position + 4], position + 8
        size = int.from_bytes(data[position + 4 : body], "little")
        end = body + size + size % 2
        if name == b"fmt ":
            channels, block, bits = (int.from_bytes(data[body + i : body + i + 2], "little") for i in (2, 12, 14))
            block *= block == channels * -(-bits // 8)  # a compressed block holds many samples
        elif name == b"data":
            is_last = end >= 8 + int.from_bytes(data[4:8], "little") and not data.startswith(_TAGS, end)
            if not 0 < size < _UNKNOWN_BYTES or (piped and is_last and len(data) > end):
                return Header(0, data[: position + 4] + b"\xff" * 4 + data[body:])
            return Header(size // block if block else None)
        position = end
    return Header()


def is_mp3(data: bytes) -> bool:
    return data.startswith(b"ID3") or _is_layer_3(data)


def _is_layer_3(frame: bytes) -> bool:
    return len(frame) > 3 and frame[0] == 0xFF and frame[1] & 0xE6 == 0xE2 and frame[2] & 0x0C != 0x0C


def _after_tags(data: bytes) -> bytes:
    while data.startswith((b"ID3", b"TAG")) and len(data) > 10:
        size = 128 if data.startswith(b"TAG") else 10 + sum(byte << 7 * (3 - i) for i, byte in enumerate(data[6:10]))
        data = data[size:].lstrip(b"\0")
    return data


def _mp3(data: bytes) -> Header:
    """Without a Xing tag, the length is guessed from the first frame's bit rate. So put one of the lowest first."""
    if not _is_layer_3(data := _after_tags(data)):
        return Header(0)
    if tag := re.search(b"(?s)(?:Xing|Info)(.{4})(.{4})(.{4})", data[:60]):
        flags, frames, size = map(int.from_bytes, tag.groups())
        joined = flags & 2 and _is_layer_3(_after_tags(data[size:]))  # the tag then counts the first part only
        if frames and not joined:
            return Header()
    version = data[1] >> 3 & 3  # 3 is MPEG-1, 2 is MPEG-2 and 0 is MPEG-2.5
    rate = (44100, 48000, 32000)[data[2] >> 2 & 3] // {3: 1, 2: 2}.get(version, 4)
    samples, bits_a_second = (1152, 32000) if version == 3 else (576, 8000)
    silence = bytes([0xFF, data[1] | 1, 0x10 | data[2] & 0x0C, data[3]])  # no checksum, the first bit rate, no padding
    return Header(0, silence.ljust(samples * bits_a_second // (8 * rate), b"\0") + data, samples)
