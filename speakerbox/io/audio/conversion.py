"""Entries of wav.scp that give Kaldi, which reads only 16-bit WAV, one channel of any recording."""

import re
import shlex
from pathlib import Path

# The file is one word as shlex.quote writes it, so the shell would expand nothing in it.
_ENTRY = re.compile(r"speakerbox audio-to-wav (?:--channel=(\d+) )?((?!-)[\w@%+=:,./-]+|'[^']*'(?:\"'\"'[^']*')*) \|")


def wav_entry(path: str | Path, channel: int | None = None) -> str:
    """The path of a WAV file that is wanted whole, or else a command that converts it. Channels count from 0."""
    if channel is None and Path(path).suffix.lower() == ".wav":
        return str(path)
    option = "" if channel is None else f"--channel={channel} "
    return f"speakerbox audio-to-wav {option}{shlex.quote(str(path))} |"


def parse_wav_entry(source: str) -> tuple[str, int | None] | None:
    """The file and channel of such a command. Reading them directly saves starting Python for each recording."""
    if not (match := _ENTRY.fullmatch(source.strip())):
        return None
    return shlex.split(match[2])[0], None if match[1] is None else int(match[1])
