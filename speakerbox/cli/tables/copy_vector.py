import logging

import click

from speakerbox.cli.command import command, flag, job_option
from speakerbox.cli.parameters import InputTable, OutputTable
from speakerbox.runtime.jobs import Job

log = logging.getLogger(__name__)


@command(
    example="""
    speakerbox copy-vector scp:xvector.scp h5:xvectors.h5
    speakerbox copy-vector npy:embeddings.npy,ids.txt ark,t:-
    speakerbox copy-vector --skip-bad embeddings.csv embeddings.ark
    """
)
@flag("--skip-bad", False, "Name and leave out vectors of zeros, NaN or infinity.")
@job_option
@click.argument("vectors_in", type=InputTable("any vectors"))
@click.argument("vectors_out", type=OutputTable("vectors", rewrites="vectors_in"))
def main(skip_bad: bool, job: Job, vectors_in: str, vectors_out: str) -> None:
    """Copy vectors between Kaldi archives, HDF5 and NumPy files, or from CSV.

    Order and precision are kept, and lengths may differ. Text has seven significant digits. Vectors of zeros are
    copied unless --skip-bad is given, since a table of speech marks may have them.
    """
    from speakerbox.io.tables.access import copy_table

    log.info("copied %d vectors", copy_table(vectors_in, vectors_out, job, ndim=1, skip_bad=skip_bad))
