"""Options that the clustering commands share."""

from typing import TYPE_CHECKING, Any

import click

from speakerbox.cli.command import Decorator, options
from speakerbox.cli.parameters import InputFile, InputTable, OutputFile

if TYPE_CHECKING:
    from speakerbox.clustering.affinity import ApOptions

COUNT = click.IntRange(1)
AP_OPTIONS = "preference quantile num_speakers damping max_iter convergence_iter fitness_patience jitter max_memory"

# None stands for "not given", so that a preset can supply the value. The defaults shown are those of ApOptions.
affinity_options = options(
    click.option("--preference", type=float, help="Higher gives more clusters.  [default: the median similarity]"),
    click.option(
        "--preference-quantile", "quantile", type=click.FloatRange(0, 1), help="Take this quantile of the similarities."
    ),
    click.option("--num-speakers", type=COUNT, help="Search for the preference that gives about this many clusters."),
    click.option(
        "--damping", type=click.FloatRange(0.5, 1, max_open=True), help="Weight of the old messages.  [default: 0.9]"
    ),
    click.option("--max-iter", type=COUNT, help="Most iterations of affinity propagation.  [default: 200]"),
    click.option("--convergence-iter", type=COUNT, help="Stop once the exemplars hold this long.  [default: 50]"),
    click.option("--fitness-patience", type=COUNT, help="Stop this long after the best fitness, and keep that result."),
    click.option(
        "--jitter",
        type=click.FloatRange(0, 0.1),
        help="Relative spread of the preferences, to break ties; 1e-4 settles isolated pairs.  [default: 1e-13]",
    ),
    click.option(
        "--max-memory",
        type=click.FloatRange(0, min_open=True),
        help="GB of extra messages that a low preference may take.  [default: 4]",
    ),
)

similarity_options = options(
    click.option(
        "--transform", type=InputFile("transform"), help="Apply this transform, from whiten, before taking cosines."
    ),
    click.option(
        "--similarity",
        type=InputFile("similarity"),
        help="In place of cosines: a file from similarity-update, or an N x N .npy matrix in the vectors' order.",
    ),
)


def file_parameters(report_help: str) -> Decorator:
    """The files of `cluster_vectors`."""
    help = "A job's output from neighbours-find; give one for each job."
    return options(
        similarity_options,
        click.option("--neighbours", type=InputFile("neighbours"), multiple=True, help=help),
        click.option("--report", type=OutputFile("report"), help=report_help),
        click.argument("vectors", type=InputTable("vectors")),
        click.argument("utt2spk_out", type=OutputFile("utt2spk")),
    )


def take_ap_values(given: dict[str, Any]) -> dict[str, Any]:
    """Remove the values of `affinity_options`, and return those that are set."""
    return {name: value for name in AP_OPTIONS.split() if (value := given.pop(name)) is not None}


def ap_options(values: dict[str, Any]) -> ApOptions:
    from speakerbox.clustering.affinity import ApOptions

    if len(values.keys() & {"preference", "quantile", "num_speakers"}) > 1:
        raise click.UsageError("give only one of --preference, --preference-quantile and --num-speakers")
    return ApOptions(**values)
