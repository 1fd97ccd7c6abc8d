"""Options that the commands of the training loop share."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import click

from speakerbox.cli.command import options
from speakerbox.cli.parameters import InputFile, OutputFile
from speakerbox.selftrain.presets import PRESETS

if TYPE_CHECKING:
    import numpy as np

    from speakerbox.plda.training import PldaOptions
    from speakerbox.selftrain.cluster_training import Hints
    from speakerbox.vectors.transform import Transform

WEIGHT = click.FloatRange(0, 1)


def by_preset(field: str) -> str:
    """The end of an option's help."""
    return f"  [default: {getattr(PRESETS['default'], field) or 0}; paper: {getattr(PRESETS['paper'], field)}]"


preset_option = click.option(
    "--preset",
    type=click.Choice(list(PRESETS), case_sensitive=False),
    default="default",
    help="default chooses its settings from the vectors; paper is Liu, Yu and Li's method.",
)
transform_option = click.option(
    "--transform",
    type=InputFile("transform"),
    help="Preprocess with this transform, from whiten.  [default: the preset's]",
)
beta_option = click.option("--beta", type=WEIGHT, help=f"Weight of the previous similarity.{by_preset('beta')}")

plda_options = options(
    preset_option,
    transform_option,
    click.option("--rank", type=click.IntRange(1), help="Most speaker directions.  [default: no limit; paper: 150]"),
    click.option("--num-em-iters", type=click.IntRange(1), help=f"EM iterations.{by_preset('em_iterations')}"),
    click.option(
        "--shrinkage",
        metavar="W,B",
        help="Fix the within- and between-speaker shrinkage, each from 0 (plain PLDA) to 1 (cosine).  [default: "
        "cross-validated; paper: 0,0]",
    ),
    click.option(
        "--adapt", type=InputFile("plda"), metavar="MODEL", help="Start from this out-of-domain model, ours or Kaldi's."
    ),
    click.option(
        "--known", type=InputFile("utt2spk"), metavar="UTT2SPK", help="True speakers of some of the clustered vectors."
    ),
    click.option(
        "--utt2dur", type=InputFile("utt2dur"), help="Durations of the clustered vectors; short ones count for less."
    ),
    click.option(
        "--write-labels", type=OutputFile("utt2spk"), help="Write the labels that the model was trained on as utt2spk."
    ),
)


class Training(NamedTuple):
    """What `plda_options` collected."""

    preset: str
    transform: str | None
    rank: int | None
    num_em_iters: int | None
    shrinkage: str | None
    adapt: str | None
    known: str | None
    utt2dur: str | None
    write_labels: str | None

    def options(self) -> PldaOptions:
        from speakerbox.plda.shrinkage import Shrinkage
        from speakerbox.plda.training import PldaOptions

        if self.shrinkage is None:
            return PldaOptions(self.preset, self.rank, self.num_em_iters)
        try:
            within, between = (WEIGHT(part) for part in self.shrinkage.split(","))
        except (ValueError, click.BadParameter):
            message = "expected two numbers from 0 to 1, as in 0.5,0.2"
            raise click.BadParameter(message, param_hint="--shrinkage") from None
        shrinkage = Shrinkage(within, between, prior=0.5 if self.adapt else 0)
        return PldaOptions(self.preset, self.rank, self.num_em_iters, shrinkage)

    def hints(self, ids: list[str]) -> Hints:
        from speakerbox.io.lists.speakers import read_known_speakers, read_seconds
        from speakerbox.io.models.plda import read_plda
        from speakerbox.selftrain.cluster_training import Hints

        return Hints(
            read_known_speakers(self.known, ids) if self.known else None,
            read_seconds(self.utt2dur, ids) if self.utt2dur else None,
            read_plda(self.adapt) if self.adapt else None,
        )


def load_transform(name: str | None, options: PldaOptions, raw: np.ndarray, labelled: bool = False) -> Transform:
    from speakerbox.io.models.plda import read_transform

    return read_transform(name) if name else options.transform(raw, labelled)
