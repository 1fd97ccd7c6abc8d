from typing import Any

import click

from speakerbox.cli.command import command, unused
from speakerbox.cli.parameters import InputTable, OutputFile
from speakerbox.cli.training import _training
from speakerbox.cli.vectors import load_vectors


@command(
    example="""
    speakerbox plda-self-train ark:unlabelled.ark plda.h5
    speakerbox plda-self-train --utt2reco=utt2reco --write-labels=utt2spk --report=report.json scp:xvector.scp plda.h5
    speakerbox plda-self-train --preset=paper --rounds=4 --max-iter=400 scp:ivectors.scp plda.h5
    """
)
@_training.hint_options
@_training.result_options
@_training.preset_option
@_training.transform_option
@_training.model_options
@click.option("--num-em-iters", type=click.IntRange(1), help="EM iterations, for the paper preset.  [default: 10]")
@_training.round_options
@click.argument("vectors", type=InputTable("vectors"))
@click.argument("model_out", type=OutputFile("plda"))
def main(vectors: str, model_out: str, preset: str, **given: Any) -> None:
    """Learn PLDA from unlabelled vectors.

    Each round clusters the vectors, trains PLDA on the clusters, and updates the similarity. Where too few speakers
    recur, the model is cosine scoring. The log says what was chosen and why. Scores are not calibrated, but the report
    gives thresholds.
    """
    _training.refuse_for_paper(preset)
    unused(f"with --preset={preset}", "write-confidence" if preset == "paper" else "num-em-iters")
    from speakerbox.selftrain.loop import learn
    from speakerbox.selftrain.settings import Settings
    from speakerbox.workflows.training import read_hints, write_result

    options, cluster = _training.plda_options(given, preset), _training.clusterer(given)
    transform, (ids, raw) = _training.load_transform(given["transform"]), load_vectors(vectors)
    hints = read_hints(ids, given["known"], given["utt2dur"], given["adapt"], given["utt2reco"])
    result = learn(raw, Settings(options, hints, transform, given["rounds"], given["beta"], cluster))
    write_result(result, ids, model_out, given["write_labels"], given["write_confidence"], given["report"])
