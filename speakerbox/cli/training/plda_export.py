import logging
import os
import shlex
from pathlib import Path

import click

from speakerbox.cli.command import command, flag
from speakerbox.cli.parameters import InputFile, OutputFolder

log = logging.getLogger(__name__)


@command(example="speakerbox plda-export plda.h5 exp/label_free")
@flag("--binary", True, "Write Kaldi's binary form rather than text.")
@click.argument("model", type=InputFile("plda"))
@click.argument("folder", type=OutputFolder("Kaldi model"))
def main(binary: bool, model: str, folder: Path) -> None:
    """Write a PLDA model as Kaldi's mean.vec, transform.mat and plda.

    The log gives the Kaldi commands that reproduce plda-score's scores with them. plda-score also takes the folder.
    """
    from speakerbox.io.models.kaldi_plda import export_kaldi_plda
    from speakerbox.io.models.plda import read_plda

    plda = read_plda(model)
    export_kaldi_plda(folder, plda, binary)

    mean, transform, scorer = (
        shlex.quote(os.path.join(folder, name)) for name in ("mean.vec", "transform.mat", "plda")
    )
    steps = [f"ivector-subtract-global-mean {mean} VECTORS ark:-", f"transform-vec {transform} ark:- ark:-"]
    if plda.transform.length_norm:
        steps.append("ivector-normalize-length ark:- ark:-")
    log.info("prepare vectors with: %s", " | ".join(steps))
    log.info("score them with: ivector-plda-scoring --normalize-length=%s %s", str(plda.kaldi_norm).lower(), scorer)
