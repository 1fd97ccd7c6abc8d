from pathlib import Path

import click

from speakerbox.cli.command import command, flag
from speakerbox.cli.parameters import InputFile, InputFolder, OutputFolder


@command(
    example="""
    speakerbox sre10-prepare --corpus=/corpora/LDC data
    speakerbox sre10-prepare --location=sre10=/nist/2010 --location=sre08=/nist/08train:/nist/08test --extended data
    """
)
@click.option("--corpus", type=InputFolder("corpus"), help="Look here for LDC2017S06 and the like.")
@click.option(
    "--location",
    "locations",
    multiple=True,
    metavar="NAME=DIR[:DIR...]",
    help="Where one corpus is: swb2-phase1, swb2-phase2, swb2-phase3, sre04, sre05, sre06, sre08 or sre10.",
)
@click.option(
    "--speaker-list", type=InputFile("speaker list"), help="OpenSLR 15's labels.  [default: speaker_list in --corpus]"
)
@click.option("--condition", type=click.IntRange(1, 9), default=5, help="The common condition; 5 is telephone.")
@click.option("--gender", type=click.Choice(["female", "male", "pooled"]), default="female", help="Whose speech.")
@flag("--extended", False, "Take the extended trial lists instead of the core ones.")
@click.option(
    "--max-bad-share",
    type=click.FloatRange(0, 1),
    default=0.05,
    help="Leave out training sides in empty or broken files, up to this share of them all.",
)
@click.argument("directory", metavar="DIR", type=OutputFolder("data"))
def main(
    corpus: Path | None,
    locations: tuple[str, ...],
    speaker_list: str | None,
    condition: int,
    gender: str,
    extended: bool,
    max_bad_share: float,
    directory: Path,
) -> None:
    """Make Kaldi data folders of NIST SRE 2010 and its training corpora.

    DIR gets dev/, enroll/, test/ and trials. A training corpus that is missing is reported and left out.
    DIR/skipped.txt lists the broken training recordings. A broken enrolment or test recording is an error.
    """
    from speakerbox.corpora.sre10.discs import CATALOGUE, Disc, find_corpora
    from speakerbox.corpora.sre10.folders import read_evaluation, read_training, write_data
    from speakerbox.runtime.errors import InputError

    folders = find_corpora(corpus) if corpus else {}
    for location in locations:
        name, _, paths = location.partition("=")
        if name not in CATALOGUE or not paths:
            raise InputError(f"--location={location}: expected NAME=DIR with a NAME among {', '.join(CATALOGUE)}")
        folders[name] = [Path(path).expanduser() for path in paths.split(":") if path]
    if "sre10" not in folders:
        raise InputError("found no SRE 2010: expected a folder named LDC2017S06 or sre10 in --corpus, or its location")
    labels = Path(speaker_list) if speaker_list else None
    if corpus and not labels:
        labels = next((path for form in ("speaker_list", "*/speaker_list") for path in corpus.glob(form)), None)

    genders = {"female": "f", "male": "m", "pooled": "fm"}[gender]
    evaluation = read_evaluation(Disc(folders["sre10"]), "coreext" if extended else "core", condition, genders)
    write_data(directory, read_training(folders, labels, genders), evaluation, max_bad_share)
