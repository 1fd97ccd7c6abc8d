from typing import Any

import click

from speakerbox.cli.command import command
from speakerbox.cli.parameters import InputFile, InputTable, OutputFile
from speakerbox.cli.training import _training
from speakerbox.cli.vectors import load_vectors


@command(example="speakerbox clusters-finish --write-labels=utt2spk ark:dev.ark clusters.7.h5 plda.h5")
@_training.result_options
@_training.model_options
@click.argument("vectors", type=InputTable("vectors"))
@click.argument("clusters", type=InputFile("clusters"))
@click.argument("model_out", type=OutputFile("plda"))
def main(vectors: str, clusters: str, model_out: str, **given: Any) -> None:
    """End the default method: write the model, labels and report of these clusters."""
    from speakerbox.selftrain.loop import checked
    from speakerbox.selftrain.settings import Settings
    from speakerbox.workflows.training import read_hints, read_state, write_result

    ids, raw = load_vectors(vectors)
    settings = Settings(_training.plda_options(given), read_hints(ids, adapt=given["adapt"]))
    raw, method = checked(raw, settings)
    result = method.finish(raw, read_state(clusters, ids, raw), settings)
    write_result(result, ids, model_out, given["write_labels"], given["write_confidence"], given["report"])
