import logging

import click

from speakerbox.cli.command import command, flag
from speakerbox.cli.parameters import InputFile
from speakerbox.runtime.errors import InputError, some

log = logging.getLogger(__name__)


@command(example="speakerbox cluster-eval exp/round5/utt2spk data/dev/utt2spk")
@flag("--json", False, "Print one JSON object.")
@flag("--skip-missing", False, "Grade the utterances that both files have.")
@click.argument("clusters", type=InputFile("utt2spk"))
@click.argument("truth", type=InputFile("utt2spk"))
def main(clusters: str, truth: str, json: bool, skip_missing: bool) -> None:
    """Grade cluster labels against true speaker labels.

    Both are utt2spk files. Prints purity, inverse purity, the adjusted Rand index and the normalised mutual
    information, each 1 for a perfect match.
    """
    from dataclasses import asdict
    from json import dumps

    import numpy as np

    from speakerbox.evaluation.clusters import grade_clusters
    from speakerbox.io.lists.text import read_map

    found, true = read_map(clusters), read_map(truth)
    for name, has, other, wants in ((clusters, found, truth, true), (truth, true, clusters, found)):
        if missing := [key for key in wants if key not in has]:
            message = f"{name} lacks {len(missing)} of the {len(wants)} utterances of {other}: {some(missing)}"
            if not skip_missing:
                raise InputError(f"{message}; --skip-missing grades the rest")
            log.warning("%s", message)
    if not (ids := [key for key in found if key in true]):
        raise InputError(f"{clusters} and {truth} have no utterance in common")
    grades = asdict(grade_clusters(np.array([found[key] for key in ids]), np.array([true[key] for key in ids])))
    if json:
        click.echo(dumps(grades))
    else:
        for name, value in grades.items():
            click.echo(f"{name} {value:.4f}" if isinstance(value, float) else f"{name} {value}")
