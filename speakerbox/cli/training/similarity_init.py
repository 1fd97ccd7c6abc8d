import click

from speakerbox.cli.command import command
from speakerbox.cli.parameters import InputTable, OutputFile
from speakerbox.cli.training import _training
from speakerbox.cli.vectors import load_vectors


@command(example="speakerbox similarity-init --preset=paper --transform=transform.h5 ark:dev.ark round1/similarity.h5")
@_training.preset_option
@_training.transform_option
@click.argument("vectors", type=InputTable("vectors"))
@click.argument("similarity_out", type=OutputFile("similarity"))
def main(vectors: str, similarity_out: str, preset: str, transform: str | None) -> None:
    """Write the similarity that a preset starts from.

    The paper's is the whitened cosine (Step 1), and the default's the partially whitened cosine.
    """
    from speakerbox.io.models.similarity import write_similarity
    from speakerbox.plda.training import PldaOptions
    from speakerbox.selftrain.loop import checked
    from speakerbox.selftrain.settings import Settings

    ids, raw = load_vectors(vectors)
    raw, method = checked(raw, settings := Settings(PldaOptions(preset), transform=_training.load_transform(transform)))
    write_similarity(similarity_out, ids, method.first_similarity(raw, settings))
