"""Options that the scoring commands share."""

from typing import TYPE_CHECKING, Any

import click

from speakerbox.cli.command import flag, job_option, needs, options, unused
from speakerbox.cli.parameters import InputFile, InputTable, OutputFile
from speakerbox.cli.vectors import skip_bad

if TYPE_CHECKING:
    from speakerbox.scoring.scorers import Scorer
    from speakerbox.workflows.scoring import Inputs

enroll_map_option = click.option(
    "--enroll-map", type=InputFile("spk2utt"), metavar="SPK2UTT", help="Enrol each speaker with these vectors."
)
input_options = options(
    enroll_map_option,
    click.option("--test-map", type=InputFile("spk2utt"), metavar="SPK2UTT", help="Group the test vectors likewise."),
    click.option(
        "--cohort",
        type=InputTable("vectors"),
        metavar="VECTORS",
        help="Normalise the scores (AS-norm) against these unlabelled vectors.",
    ),
    click.option("--cohort-top", type=click.IntRange(2), default=300, help="Highest cohort scores that AS-norm uses."),
)
plda_options = options(
    click.option(
        "--mode",
        type=click.Choice(["joint", "vector-mean", "score-mean"]),
        default="joint",
        help="For several vectors on a side: the exact likelihood ratio, the score of their mean, or their mean score.",
    ),
    input_options,
    click.option("--num-utts", type=InputTable("counts"), help="Of how many vectors each enrolment is the mean."),
    click.option("--mean-vec", type=InputFile("mean"), help="Kaldi models: subtract this, and take raw vectors."),
    click.option("--transform-mat", type=InputFile("matrix"), help="Kaldi models: then multiply by this."),
    flag("--normalize-length", None, "Kaldi models: scale to the length that the model expects.  [default: true]"),
    flag("--simple-length-normalization", None, "Kaldi models: scale to length sqrt(D) instead.  [default: false]"),
    click.argument("model", type=InputFile("plda")),
)
enroll_argument = click.argument("enroll", type=InputTable("vectors"), metavar="ENROLL-VECTORS")
list_parameters = options(
    click.option("--trials", "lists", type=InputFile("trials"), multiple=True, help="A trial list. Repeatable."),
    click.option("--scores", type=OutputFile("scores"), multiple=True, help="The output for each --trials, in order."),
    flag("--skip-missing", False, "Leave out trials with an unknown id, with a warning, instead of failing."),
    job_option,
    click.argument("test", type=InputTable("vectors"), metavar="TEST-VECTORS"),
    click.argument("trials", type=InputFile("trials"), required=False, metavar="[TRIALS"),
    click.argument("output", type=OutputFile("scores"), required=False, metavar="SCORES-OUT]"),
)


def take_lists(values: dict[str, Any]) -> dict[str, Any]:
    """Remove the values of `list_parameters`, and return them as the last arguments of `score_lists`."""
    lists, scores, trials, output = map(values.pop, ("lists", "scores", "trials", "output"))
    if len(lists) != len(scores):
        raise click.UsageError(f"each --trials needs a --scores; got {len(lists)} and {len(scores)}")
    if output is None and (trials is not None or not lists):
        raise click.UsageError("expected TRIALS and SCORES-OUT after the vectors, or --trials and --scores")
    pairs = [*zip(lists, scores, strict=True)] + [(trials, output)] * (output is not None)
    return {"lists": pairs, "job": values.pop("job"), "skip_missing": values.pop("skip_missing")}


def inputs_from(**values: Any) -> Inputs:
    """What the vector arguments and `input_options` name."""
    from speakerbox.workflows.scoring import read_inputs

    needs("cohort-top", "cohort")
    return read_inputs(**values, skip_bad=skip_bad())


def plda_from(
    normalize_length: bool | None, simple_length_normalization: bool | None, **values: Any
) -> tuple[Scorer, Inputs]:
    """What the vector arguments and `plda_options` name."""
    from speakerbox.workflows.scoring import load_plda_scorer

    settings = {name: values.pop(name) for name in ("model", "mode", "num_utts", "mean_vec", "transform_mat")}
    if settings["num_utts"] and (values["enroll_map"] or settings["mode"] != "joint"):
        raise click.UsageError(
            "--num-utts describes vectors that are already means: it excludes --enroll-map and --mode"
        )
    if not (values["enroll_map"] or values["test_map"] or settings["num_utts"]):
        unused("without --enroll-map or --test-map", "mode")
    if normalize_length is False:
        if simple_length_normalization:
            unused("with --normalize-length=false", "simple-length-normalization")
        settings["kaldi_norm"] = "none"
    elif (normalize_length, simple_length_normalization) != (None, None):
        settings["kaldi_norm"] = "simple" if simple_length_normalization else "model"
    inputs = inputs_from(**values)
    return load_plda_scorer(inputs, **settings), inputs
