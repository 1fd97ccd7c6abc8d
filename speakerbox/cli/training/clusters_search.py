import click

from speakerbox.cli.command import command, job_option
from speakerbox.cli.parameters import InputFile, OutputFile
from speakerbox.runtime.jobs import Job


@command(example="speakerbox clusters-search --job=1/8 clusters.0.h5 neighbours.1.h5")
@job_option
@click.argument("clusters", type=InputFile("clusters"))
@click.argument("neighbours_out", type=OutputFile("share"))
def main(clusters: str, neighbours_out: str, job: Job) -> None:
    """Do one job's share of the default method's search for each cluster's nearest.

    Give every job's output to clusters-update. The result does not depend on the number of jobs.
    """
    from speakerbox.workflows.training import read_state, write_search_share

    write_search_share(neighbours_out, read_state(clusters), job)
