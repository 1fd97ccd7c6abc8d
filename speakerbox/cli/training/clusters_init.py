import click

from speakerbox.cli.command import command
from speakerbox.cli.parameters import InputTable, OutputFile
from speakerbox.cli.training import _training
from speakerbox.cli.vectors import load_vectors


@command(example="speakerbox clusters-init --utt2reco=utt2reco ark:dev.ark clusters.0.h5")
@_training.hint_options
@_training.transform_option
@click.argument("vectors", type=InputTable("vectors"))
@click.argument("clusters_out", type=OutputFile("clusters"))
def main(vectors: str, clusters_out: str, transform: str | None, **hints: str | None) -> None:
    """Start the default method, with each vector a cluster of its own.

    clusters-update takes it from there. Together with clusters-finish, these steps equal plda-self-train.
    """
    from speakerbox.selftrain.loop import checked
    from speakerbox.selftrain.settings import Settings
    from speakerbox.workflows.training import read_hints, write_state

    ids, raw = load_vectors(vectors)
    settings = Settings(hints=read_hints(ids, **hints), transform=_training.load_transform(transform))
    raw, method = checked(raw, settings)
    write_state(clusters_out, method.start(raw, settings), ids, raw)
