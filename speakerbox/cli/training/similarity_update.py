import click

from speakerbox.cli.command import command
from speakerbox.cli.parameters import InputFile, InputTable, OutputFile
from speakerbox.cli.training import _training
from speakerbox.cli.vectors import load_vectors
from speakerbox.selftrain.presets import PRESETS


@command(
    example="speakerbox similarity-update --preset=paper round1/plda.h5 ark:dev.ark round1/similarity.h5 "
    "round2/similarity.h5"
)
@_training.preset_option
@_training.beta_option
@click.argument("model", type=InputFile("plda"))
@click.argument("vectors", type=InputTable("vectors"))
@click.argument("similarity_in", type=InputFile("similarity"))
@click.argument("similarity_out", type=OutputFile("similarity", rewrites="similarity_in"))
def main(model: str, vectors: str, similarity_in: str, similarity_out: str, preset: str, beta: float | None) -> None:
    """Fuse a model's scores into the loop's similarity.

    The scores of all pairs are scaled to run from 0 to 1 (Eq. 2), and the result is beta times the previous similarity
    plus 1 - beta times those (Eq. 3). The file holds factors, so its size is linear in the number of vectors.
    """
    from speakerbox.io.models.plda import read_plda
    from speakerbox.io.models.similarity import read_similarity_of, write_similarity
    from speakerbox.selftrain.plda_similarity import update_similarity

    plda, (ids, raw) = read_plda(model), load_vectors(vectors)
    beta = PRESETS[preset].beta if beta is None else beta
    write_similarity(similarity_out, ids, update_similarity(read_similarity_of(similarity_in, ids), plda, raw, beta))
