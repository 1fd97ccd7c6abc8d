import click

from speakerbox.cli.command import command
from speakerbox.cli.parameters import InputFile, InputTable, OutputFile
from speakerbox.cli.training import _training
from speakerbox.cli.vectors import load_vectors

BETA = {"default": 0.5, "paper": 0.8}


@command(
    example="speakerbox similarity-update --preset=paper round1/plda.h5 ark:dev.ark round1/similarity.h5 "
    "round2/similarity.h5"
)
@_training.preset_option
@click.option("--beta", type=_training.WEIGHT, help="Weight of the previous similarity.  [default: 0.5; paper: 0.8]")
@click.option(
    "--extremes", type=InputFile("share"), multiple=True, help="A job's output from similarity-extremes; give them all."
)
@click.argument("model", type=InputFile("plda"))
@click.argument("vectors", type=InputTable("vectors"))
@click.argument("similarity_in", type=InputFile("similarity"))
@click.argument("similarity_out", type=OutputFile("similarity", rewrites="similarity_in"))
def main(
    model: str,
    vectors: str,
    similarity_in: str,
    similarity_out: str,
    preset: str,
    beta: float | None,
    extremes: tuple[str, ...],
) -> None:
    """Fuse a model's scores into the similarity of the paper's loop.

    The scores of all pairs are scaled to run from 0 to 1 (Eq. 2), and the result is beta times the previous similarity
    plus 1 - beta times those (Eq. 3). The file holds factors, so its size is linear in the number of vectors.
    """
    from speakerbox.io.models.plda import read_plda
    from speakerbox.io.models.similarity import read_similarity_of, write_similarity
    from speakerbox.selftrain.paper import pair_scores, update_similarity
    from speakerbox.workflows.training import read_extremes_shares

    plda, (ids, raw) = read_plda(model), load_vectors(vectors)
    previous, scores = read_similarity_of(similarity_in, ids), pair_scores(plda, raw)
    found = read_extremes_shares(extremes, scores) if extremes else None
    fused = update_similarity(previous, scores, raw, BETA[preset] if beta is None else beta, found)
    write_similarity(similarity_out, ids, fused)
