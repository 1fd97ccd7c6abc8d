"""Writes Kaldi data folders that Kaldi's utils/validate_data_dir.sh accepts."""

import logging
from collections.abc import Mapping
from pathlib import Path

from speakerbox.io.atomic import output_folder, remove
from speakerbox.io.lists.text import write_rows

log = logging.getLogger(__name__)


def write_data_folder(
    folder: Path,
    wav: Mapping[str, str],
    utt2spk: Mapping[str, str] | None = None,
    spk2gender: Mapping[str, str] | None = None,
) -> None:
    """Write the utterances of `wav`. Kaldi needs a speaker for each, so one that has none is its own."""
    # The order of code points is that of UTF-8 bytes, which Kaldi wants.
    speakers = {key: (utt2spk or {}).get(key, key) for key in sorted(wav)}
    if list(speakers.values()) != sorted(speakers.values()):
        log.warning("%s: for Kaldi's scripts, each utterance's id must start with its speaker's", folder)
    spk2utt: dict[str, list[str]] = {speaker: [] for speaker in sorted(set(speakers.values()))}
    for key, speaker in speakers.items():
        spk2utt[speaker].append(key)

    with output_folder(folder):
        write_rows(folder / "wav.scp", ((key, wav[key]) for key in speakers))
        write_rows(folder / "utt2spk", speakers.items())
        write_rows(folder / "spk2utt", ((speaker, *keys) for speaker, keys in spk2utt.items()))
        if spk2gender and spk2gender.keys() >= spk2utt.keys():  # Kaldi takes every speaker's gender or none
            write_rows(folder / "spk2gender", ((speaker, spk2gender[speaker][0].lower()) for speaker in spk2utt))
        else:
            remove(folder / "spk2gender")
        remove(folder / "segments")
