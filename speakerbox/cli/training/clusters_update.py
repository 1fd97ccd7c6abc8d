from typing import Any

import click

from speakerbox.cli.command import command
from speakerbox.cli.parameters import InputFile, InputTable, OutputFile
from speakerbox.cli.training import _training
from speakerbox.cli.vectors import load_vectors


@command(example="speakerbox clusters-update --report=round1.json ark:dev.ark clusters.0.h5 clusters.1.h5")
@click.option(
    "--neighbours", type=InputFile("share"), multiple=True, help="A job's output from clusters-search; give them all."
)
@click.option("--report", type=OutputFile("report"), help="Write the clusters' sizes, and whether it has finished.")
@_training.labels_option
@_training.round_options
@click.argument("vectors", type=InputTable("vectors"))
@click.argument("clusters_in", type=InputFile("clusters"))
@click.argument("clusters_out", type=OutputFile("clusters", rewrites="clusters_in"))
def main(vectors: str, clusters_in: str, clusters_out: str, neighbours: tuple[str, ...], **given: Any) -> None:
    """Run one round of the default method: cluster, train PLDA, and update the similarity.

    Repeat it until the JSON report says "finished": true. Further rounds then change nothing.
    """
    from speakerbox.io.models.similarity import write_clusters, write_report
    from speakerbox.selftrain import default
    from speakerbox.selftrain.settings import Settings, describe_speakers
    from speakerbox.workflows.training import read_search_shares, read_state, write_state

    settings = Settings(rounds=given["rounds"], beta=given["beta"], cluster=_training.clusterer(given))
    ids, raw = load_vectors(vectors)
    state = read_state(clusters_in, ids, raw)
    if not state.finished:
        state = default.step(raw, state, settings, read_search_shares(neighbours, state) if neighbours else None)
    if given["report"]:
        write_report(given["report"], {"finished": state.finished, **describe_speakers(state.clusters)})
    if given["write_labels"]:
        write_clusters(given["write_labels"], ids, state.clusters)
    write_state(clusters_out, state, ids, raw)
