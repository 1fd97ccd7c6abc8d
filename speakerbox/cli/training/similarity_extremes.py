import click

from speakerbox.cli.command import command, job_option
from speakerbox.cli.parameters import InputFile, InputTable, OutputFile
from speakerbox.cli.vectors import load_vectors
from speakerbox.runtime.jobs import Job


@command(example="speakerbox similarity-extremes --job=1/8 round1/plda.h5 ark:dev.ark round1/extremes.1.h5")
@job_option
@click.argument("model", type=InputFile("plda"))
@click.argument("vectors", type=InputTable("vectors"))
@click.argument("extremes_out", type=OutputFile("share"))
def main(model: str, vectors: str, extremes_out: str, job: Job) -> None:
    """Do one job's share of the pass over all pairs for the paper's Eq. 2.

    Give every job's output to similarity-update, with the same model and vectors.
    """
    from speakerbox.io.models.plda import read_plda
    from speakerbox.selftrain.paper import pair_scores
    from speakerbox.workflows.training import write_extremes_share

    write_extremes_share(extremes_out, pair_scores(read_plda(model), load_vectors(vectors).data), job)
