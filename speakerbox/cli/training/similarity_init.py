import click

from speakerbox.cli.command import command
from speakerbox.cli.parameters import InputTable, OutputFile
from speakerbox.cli.training import _training
from speakerbox.cli.vectors import load_vectors


@command(example="speakerbox similarity-init --transform=transform.h5 ark:dev.ark round1/similarity.h5")
@_training.preset_option
@_training.transform_option
@click.argument("vectors", type=InputTable("vectors"))
@click.argument("similarity_out", type=OutputFile("similarity"))
def main(vectors: str, similarity_out: str, preset: str, transform: str | None) -> None:
    """Write the similarity that the loop starts from.

    The paper's is the cosine (Step 1). The default first evens out the strong directions and drops those that follow
    channels.
    """
    from speakerbox.io.models.similarity import write_similarity
    from speakerbox.plda.training import PldaOptions
    from speakerbox.selftrain.plda_similarity import initial_similarity

    options, (ids, raw) = PldaOptions(preset), load_vectors(vectors)
    preprocessing = _training.load_transform(transform, options, raw)
    write_similarity(similarity_out, ids, initial_similarity(raw, preprocessing, options))
