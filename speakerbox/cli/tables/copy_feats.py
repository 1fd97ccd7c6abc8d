import logging

import click

from speakerbox.cli.command import command, flag, job_option
from speakerbox.cli.parameters import InputTable, OutputTable
from speakerbox.runtime.jobs import Job

log = logging.getLogger(__name__)


@command(
    example="""
    speakerbox copy-feats scp:feats.scp h5:feats.h5
    speakerbox copy-feats --compress h5:feats.h5 ark,scp:feats.ark,feats.scp
    """
)
@flag("--compress", False, "Write Kaldi's lossy compressed form, about a byte a value.")
@job_option
@click.argument("features_in", type=InputTable("features"))
@click.argument("features_out", type=OutputTable("features", rewrites="features_in"))
def main(compress: bool, job: Job, features_in: str, features_out: str) -> None:
    """Copy feature matrices between Kaldi archives, HDF5 and NumPy files.

    Order and precision are kept. Text has seven significant digits.
    """
    from speakerbox.io.tables.access import copy_table

    log.info("copied %d matrices", copy_table(features_in, features_out, job, ndim=2, compress=compress))
