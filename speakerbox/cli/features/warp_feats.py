import click

from speakerbox.cli.command import command, job_option
from speakerbox.cli.features._features import warp_option
from speakerbox.cli.parameters import InputTable, OutputTable
from speakerbox.runtime.jobs import Job


@command(example="speakerbox warp-feats ark:speech.ark ark:warped.ark")
@warp_option
@job_option
@click.argument("feats", type=InputTable("features"))
@click.argument("feats_out", type=OutputTable("features", rewrites="feats"))
def main(feats: str, feats_out: str, warp_window: int, job: Job) -> None:
    """Warp each feature to a standard normal over a sliding window."""
    from speakerbox.features.warp import warp
    from speakerbox.workflows.utterances import map_matrices

    map_matrices(lambda _, x: warp(x, warp_window), feats, feats_out, job, threaded=True)
