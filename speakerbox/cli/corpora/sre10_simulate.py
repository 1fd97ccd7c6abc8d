from pathlib import Path

import click

from speakerbox.cli.command import command
from speakerbox.cli.parameters import DataFolder, OutputFolder


@command(
    example="""
    speakerbox sre10-simulate miniature
    speakerbox sre10-simulate --speech=data/train --speech=data/test --calls=10 miniature
    """
)
@click.option(
    "--speech",
    type=DataFolder(),
    multiple=True,
    metavar="DIR",
    help="A Kaldi data folder with spk2gender, to take voices from.",
)
@click.option("--speakers", type=click.IntRange(20, 1000), default=80, help="Synthetic voices, without --speech.")
@click.option("--calls", type=click.IntRange(3, 20), default=6, help="Calls of each speaker.")
@click.option("--seed", type=click.IntRange(0), default=0, help="Same seed and options, same files.")
@click.argument("directory", metavar="DIR", type=OutputFolder("corpus"))
def main(speech: tuple[str, ...], speakers: int, calls: int, seed: int, directory: Path) -> None:
    """Write a miniature of NIST SRE 2010 and its training corpora.

    It has LDC's folders, lists, keys and call tables, and mu-law SPHERE audio, but none of NIST's data. Like the real
    discs it has unusable rows in a key, microphone files among telephone ones, and empty, silent and truncated files.
    """
    from speakerbox.corpora.sre10.miniature import write_miniature
    from speakerbox.corpora.sre10.voices import recorded_voices, synthetic_voices

    voices = recorded_voices(speech, calls) if speech else synthetic_voices(speakers, calls, seed)
    kind = "speech from another corpus" if speech else "synthetic voices"
    note = f"This is a generated miniature with {kind}, not NIST's data. Its figures say nothing about SRE 2010."
    write_miniature(directory, voices, note, seed)
