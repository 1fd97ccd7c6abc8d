"""Options that the commands of the training loop share."""

import logging
from typing import TYPE_CHECKING, Any

import click

from speakerbox.cli.clustering import _clustering
from speakerbox.cli.command import options, unused
from speakerbox.cli.parameters import InputFile, OutputFile

if TYPE_CHECKING:
    import numpy as np

    from speakerbox.plda.training import PldaOptions
    from speakerbox.selftrain.settings import Clusterer
    from speakerbox.vectors.similarity import Similarity
    from speakerbox.vectors.transform import Transform

log = logging.getLogger(__name__)

WEIGHT = click.FloatRange(0, 1)


def _parse_shrinkage(ctx: click.Context, param: click.Parameter, text: str | None) -> tuple[float, float] | None:
    if text is None:
        return None
    try:
        within, between = (WEIGHT(part) for part in text.split(","))
    except ValueError, click.BadParameter:
        raise click.BadParameter("expected two numbers from 0 to 1, as in 0.5,0.2") from None
    return within, between


preset_option = click.option(
    "--preset",
    type=click.Choice(["default", "paper"], case_sensitive=False),
    default="default",
    help="default chooses its settings from the vectors; paper is Liu, Yu and Li's method.",
)
transform_option = click.option(
    "--transform",
    type=InputFile("transform"),
    help="Preprocess with this transform, from whiten.  [default: the preset's]",
)
hint_options = options(
    click.option("--utt2reco", type=InputFile("utt2reco"), help="The recording of each vector. Give it if you can."),
    click.option("--utt2dur", type=InputFile("utt2dur"), help="Durations of the vectors; short ones count for less."),
    click.option("--known", type=InputFile("utt2spk"), metavar="UTT2SPK", help="True speakers of some of the vectors."),
)
model_options = options(
    click.option("--rank", type=click.IntRange(1), help="Most speaker directions.  [default: no limit; paper: 150]"),
    click.option(
        "--shrinkage",
        metavar="W,B",
        callback=_parse_shrinkage,
        help="Fix the within- and between-speaker shrinkage, each from 0 (plain PLDA) to 1 (cosine).  [default: "
        "chosen from the vectors; paper: 0,0]",
    ),
    click.option(
        "--adapt", type=InputFile("plda"), metavar="MODEL", help="Blend in this out-of-domain model, ours or Kaldi's."
    ),
)
labels_option = click.option(
    "--write-labels", type=OutputFile("utt2spk"), help="Write the speakers that were found, as utt2spk."
)
result_options = options(
    labels_option,
    click.option(
        "--write-confidence", type=OutputFile("confidence"), help="Write how far to trust each label, from 0 to 1."
    ),
    click.option(
        "--report", type=OutputFile("report"), help="Write the number of speakers, the choices and thresholds as JSON."
    ),
)
round_options = options(
    click.option("--rounds", type=click.IntRange(1), help="Most rounds.  [default: until settled; paper: 5]"),
    click.option("--beta", type=WEIGHT, help="Weight of the previous round.  [default: 0; paper: 0.8]"),
    click.option(
        "--clusterer",
        type=click.Choice(["ap", "ahc"]),
        help="Cluster by affinity propagation or average linkage. The options below ask for one of these too.  "
        "[default: the preset's own; paper: ap]",
    ),
    click.option("--threshold", type=float, help="Where average linkage stops merging."),
    _clustering.affinity_options,
)


def refuse_for_paper(preset: str) -> None:
    if preset == "paper":
        unused("with --preset=paper, which does not use durations or recordings", "utt2dur", "utt2reco")


def plda_options(given: dict[str, Any], preset: str = "default") -> PldaOptions:
    """What `model_options` collected."""
    from speakerbox.plda.shrinkage import Shrinkage
    from speakerbox.plda.training import PldaOptions

    shrinkage = given["shrinkage"] and Shrinkage(*[*given["shrinkage"], 0.5 if given["adapt"] else 0])
    return PldaOptions(preset, given["rank"], given.get("num_em_iters"), shrinkage)


def load_transform(name: str | None) -> Transform | None:
    from speakerbox.io.models.plda import read_transform

    return read_transform(name) if name else None


def clusterer(given: dict[str, Any]) -> Clusterer | None:
    """What `round_options` ask for in the place of the preset's own."""
    values = _clustering.take_ap_values(given)
    linkage = given["clusterer"] == "ahc"
    if values.keys() - {"num_speakers"} if linkage else given["threshold"] is not None:
        raise click.UsageError("--clusterer=ahc takes --threshold and --num-speakers; the other options are for ap")
    if not (given["clusterer"] or values):
        return None
    from speakerbox.clustering.affinity import affinity_propagation
    from speakerbox.clustering.agglomerative import average_linkage

    ap = _clustering.ap_options(values)

    def cluster(similarity: Similarity) -> np.ndarray:
        result = (
            average_linkage(similarity, threshold=given["threshold"], num_speakers=ap.num_speakers)
            if linkage
            else affinity_propagation(similarity, ap)
        )
        log.info("%s", result.summary())
        return result.labels

    return cluster
