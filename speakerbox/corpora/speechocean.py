"""speechocean762 (Zhang et al., Interspeech 2021): Kaldi data folders whose audio paths start at its root."""

import logging
from pathlib import Path

from speakerbox.io.lists.text import read_map, write_rows
from speakerbox.io.streams import is_command
from speakerbox.runtime.errors import InputError, some

log = logging.getLogger(__name__)

SETS = {"dev": "train", "eval": "test"}


def prepare(corpus: Path, data: Path) -> None:
    """Write DATA/dev and DATA/eval with absolute paths. Only eval must have speaker labels."""
    tables = {name: _read_set(corpus.resolve(), half, labelled=name == "eval") for name, half in SETS.items()}
    for name, files in tables.items():
        (data / name).mkdir(parents=True, exist_ok=True)
        for file, table in files.items():
            if table:
                write_rows(data / name / file, table.items())
            else:
                (data / name / file).unlink(missing_ok=True)
        log.info("%s: %d utterances from %s", name, len(files["wav.scp"]), SETS[name])


def _read_set(corpus: Path, half: str, labelled: bool) -> dict[str, dict[str, str]]:
    wav_scp, utt2spk, spk2gender = (corpus / half / name for name in ("wav.scp", "utt2spk", "spk2gender"))
    if not wav_scp.is_file():
        raise InputError(f"{wav_scp} is missing; expected the folder that holds train/, test/ and WAVE/")
    sources = read_map(wav_scp, ("recording", "path"), rest=True)
    if not sources:
        raise InputError(f"{wav_scp}: lists no audio")
    speakers = {}
    if labelled or utt2spk.exists():
        speakers = read_map(utt2spk)
        if missing := [key for key in sources if key not in speakers]:
            raise InputError(f"{utt2spk}: no speaker for {len(missing)} utterances of wav.scp: {some(missing)}")
    return {
        "wav.scp": {key: source if is_command(source) else str(corpus / source) for key, source in sources.items()},
        "utt2spk": {key: speaker for key, speaker in speakers.items() if key in sources},
        "spk2gender": read_map(spk2gender, ("speaker", "gender")) if spk2gender.exists() else {},
    }
