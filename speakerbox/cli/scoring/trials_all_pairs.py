import logging

import click

from speakerbox.cli.command import command
from speakerbox.cli.parameters import InputFile, OutputFile
from speakerbox.runtime.errors import InputError

log = logging.getLogger(__name__)


@command(example="speakerbox trials-all-pairs eval.utt2spk key")
@click.option("--utt2reco", type=InputFile("utt2reco"), help="Leave out the pairs from one recording.")
@click.argument("utt2spk", type=InputFile("utt2spk"))
@click.argument("output", type=OutputFile("key"), metavar="KEY-OUT")
def main(utt2spk: str, output: str, utt2reco: str | None) -> None:
    """Write a trial key of every unordered pair of utterances.

    N utterances give N(N - 1)/2 lines `enroll test target|nontarget`, in the order of UTT2SPK.
    """
    from speakerbox.io.lists.text import read_map
    from speakerbox.io.lists.trials import write_all_pairs

    speakers = read_map(utt2spk)
    if len(speakers) < 2:
        raise InputError(f"{utt2spk}: a pair needs 2 utterances, found {len(speakers)}")
    recordings = read_map(utt2reco, ("utterance", "recording")) if utt2reco else None
    if recordings is not None and recordings.keys().isdisjoint(speakers):
        raise InputError(f"{utt2reco}: names none of the utterances of {utt2spk}")
    log.info("wrote %d trials, %d of them targets", *write_all_pairs(output, speakers, recordings))
