import logging

import click

from speakerbox.cli._common import command


@command(example="speakerbox select-gender data/dev f exp/feats/dev/feats.scp female.scp")
@click.argument("data_dir")
@click.argument("gender", type=click.Choice(["f", "m"], case_sensitive=False))
@click.argument("scp")
@click.argument("scp_out")
def main(data_dir: str, gender: str, scp: str, scp_out: str) -> None:
    """Keep the lines of SCP whose speakers have this gender in DATA_DIR's utt2spk and spk2gender.

    A UBM and an extractor trained on the result are gender-dependent.
    """
    from speakerbox.corpora.sre_discs import GENDERS
    from speakerbox.errors import InputError, some
    from speakerbox.io.text import read_map, write_rows

    utt2spk = read_map(f"{data_dir}/utt2spk")
    spk2gender = read_map(f"{data_dir}/spk2gender", ("speaker", "gender"))
    entries = read_map(scp, ("utterance", "path"), rest=True)
    genders = {key: GENDERS.get(spk2gender.get(utt2spk.get(key, ""), "").lower()) for key in entries}
    if unknown := [key for key in entries if not genders[key]]:
        raise InputError(
            f"{data_dir}: utt2spk and spk2gender give no gender, m or f, to {len(unknown)} utterances: {some(unknown)}"
        )
    kept = [entry for entry in entries.items() if genders[entry[0]] == gender]
    if not kept:
        raise InputError(f"{scp}: no utterance has gender {gender}")
    write_rows(scp_out, kept)
    logging.getLogger(__name__).info("kept %d of %d utterances", len(kept), len(entries))
