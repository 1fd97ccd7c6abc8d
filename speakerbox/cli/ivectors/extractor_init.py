import click

from speakerbox.cli.command import command
from speakerbox.cli.ivectors._ivectors import extractor_init_options
from speakerbox.cli.parameters import InputFile, OutputFile


@command(example="speakerbox extractor-init --ivector-dim=500 ubm.h5 0.h5")
@extractor_init_options
@click.argument("ubm", type=InputFile("ubm"))
@click.argument("extractor_out", type=OutputFile("ivector-extractor"))
def main(ubm: str, extractor_out: str, ivector_dim: int, seed: int) -> None:
    """Start an i-vector extractor at random.

    extractor-acc-stats and extractor-update then train it in jobs. extractor-train does all three in one process.
    """
    from speakerbox.io.models.ivector_models import read_ubm, write_model
    from speakerbox.ivectors.extractor import check_rank, memory_needed, random_extractor
    from speakerbox.workflows.ivectors import announce_memory

    gmm = read_ubm(ubm)
    check_rank(gmm, ivector_dim)
    announce_memory(memory_needed(gmm, ivector_dim, training=True))  # for each of the jobs to come
    write_model(extractor_out, random_extractor(gmm, ivector_dim, seed))
