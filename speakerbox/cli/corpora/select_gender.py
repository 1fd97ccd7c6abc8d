import logging

import click

from speakerbox.cli.command import command
from speakerbox.cli.parameters import DataFolder, InputFile, OutputFile


@command(example="speakerbox select-gender data/dev f exp/feats/dev/feats.scp female.scp")
@click.argument("data_dir", type=DataFolder())
@click.argument("gender", type=click.Choice(["f", "m"], case_sensitive=False))
@click.argument("scp", type=InputFile("scp"))
@click.argument("scp_out", type=OutputFile("scp"))
def main(data_dir: str, gender: str, scp: str, scp_out: str) -> None:
    """Keep the lines of SCP whose speakers have this gender in DATA_DIR's utt2spk and spk2gender.

    A UBM and an extractor trained on the result are gender-dependent.
    """
    from speakerbox.io.lists.speakers import read_genders
    from speakerbox.io.lists.text import read_map, write_rows
    from speakerbox.runtime.errors import InputError

    entries = read_map(scp, ("utterance", "path"), rest=True)
    genders = read_genders(data_dir, list(entries))
    kept = [entry for entry, found in zip(entries.items(), genders, strict=True) if found == gender]
    if not kept:
        raise InputError(f"{scp}: no utterance has gender {gender}")
    write_rows(scp_out, kept)
    logging.getLogger(__name__).info("kept %d of %d utterances", len(kept), len(entries))
