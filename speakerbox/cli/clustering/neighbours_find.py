import click

from speakerbox.cli.clustering import _clustering
from speakerbox.cli.command import command, job_option
from speakerbox.cli.parameters import InputTable, OutputFile
from speakerbox.cli.vectors import skip_bad
from speakerbox.runtime.jobs import Job


@command(
    example="""
    speakerbox neighbours-find --job=1/2 ark:dev.ark near.1.h5
    speakerbox neighbours-find --job=2/2 ark:dev.ark near.2.h5
    speakerbox ap-cluster --neighbours=near.1.h5 --neighbours=near.2.h5 ark:dev.ark utt2spk
    """
)
@job_option
@_clustering.similarity_options
@click.argument("vectors", type=InputTable("vectors"))
@click.argument("neighbours_out", type=OutputFile("neighbours"))
def main(vectors: str, neighbours_out: str, job: Job, transform: str | None, similarity: str | None) -> None:
    """Do one job's share of clustering's neighbour search.

    The search is most of the work on a large set. Give every job's output to ap-cluster or ahc-cluster, with the same
    vectors and similarity. The clusters do not depend on the number of jobs.
    """
    from speakerbox.workflows.clustering import load_similarity, write_neighbour_part

    write_neighbour_part(neighbours_out, load_similarity(vectors, transform, similarity, skip_bad())[1], job)
