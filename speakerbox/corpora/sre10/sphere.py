"""What a SPHERE file's header tells before its audio is read."""

import os
import re
import shlex
import shutil
from pathlib import Path
from typing import NamedTuple

from speakerbox.io.audio.conversion import wav_entry
from speakerbox.runtime.errors import InputError

# LDC says that the headers of SRE 2005 and 2006 tell "whether the data was recorded over a telephone line", but not in
# which field. So any field counts that says microphone, or that denies the telephone.
_MICROPHONE = re.compile(
    rb"^(\w+ -s\d+ (.*[\W_])?(1conv|aux)?mic(rophone)?\d*(?![a-z])"
    rb"|(\w+_)?(tel|telephone|phone)(_line)? -s\d+ (no?|false)\s*$"
    rb"|(\w+_)?mic(rophone)? -s\d+ (y(es)?|true)\s*$)",
    re.IGNORECASE | re.MULTILINE,
)


class Sphere(NamedTuple):
    path: Path
    channels: int = 0
    microphone: bool = False
    shorten: bool = False
    fault: str = ""
    """Why the file cannot be used, with its path."""

    def source(self, channel: int) -> str:
        """The wav.scp entry for one channel, counted from 0, that both Kaldi and we can read."""
        if not self.shorten:
            return wav_entry(self.path, channel)
        if not shutil.which("sph2pipe"):
            raise InputError(f"{self.path} is shorten-compressed: put LDC's sph2pipe on PATH")
        return f"sph2pipe -f wav -p -c {channel + 1} {shlex.quote(str(self.path))} |"


def read_sphere(path: Path) -> Sphere:
    try:
        with open(path, "rb") as file:
            head, size = file.read(4096).partition(b"end_head")[0], os.fstat(file.fileno()).st_size
    except OSError as error:
        return Sphere(path, fault=f"{path}: {error.strerror}")
    start, numbers = re.match(rb"NIST_1A\s+(\d+)", head), dict(re.findall(rb"(\w+) -[is]\d* (\d+)", head))
    if not start or b"channel_count" not in numbers:
        return Sphere(path, fault=f"{path}: {'no NIST SPHERE header with a channel_count' if size else 'empty'}")
    channels, shorten = int(numbers[b"channel_count"]), b"embedded-shorten" in head
    found = size - int(start[1])
    promised = channels * int(numbers.get(b"sample_count", 1)) * int(numbers.get(b"sample_n_bytes", 1))
    fault = ""
    if found <= 0 or not promised:
        fault = f"{path}: empty"
    elif found < promised and not shorten and found * channels != promised:  # some count all channels' samples
        fault = f"{path}: truncated: {found} bytes of the {promised} in its header"
    return Sphere(path, channels, bool(_MICROPHONE.search(head)), shorten, fault)
