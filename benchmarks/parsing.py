"""Time the compiled parser and formatter of trial lines beside polars and pyarrow, as whole processes.

    python benchmarks/parsing.py [VECTORS]

The list is every pair of VECTORS ids, by default 6,530. Each library does only the text work of a command, in blocks:
"scoring" reads the key, numbers its ids and writes a score for each trial; "evaluation" reads the key and the scores,
and numbers the ids of both.
"""

import sys
import tempfile

import numpy as np

FILES = {"scoring": ["key"], "evaluation": ["key", "scoring.speakerbox"]}
SCORES = 30 * np.random.default_rng(0).standard_normal(1 << 20, np.float32)


def with_speakerbox(name, ids, output):
    from speakerbox.io.lists.columns import Vocabulary, open_list
    from speakerbox.io.lists.scores import line_formatter

    vocabulary = Vocabulary()
    vocabulary.encode(ids)
    lines = line_formatter(vocabulary.ids, long=True) if output else None

    def work(block):
        return lines(block.enroll, block.test, SCORES[: len(block.enroll)]) if output else None

    with open_list(name) as reader:
        for text in reader.map(["enroll", "test", "label" if name == "key" else "score"], vocabulary, work):
            if output:
                output.write(text)


def with_polars(name, ids, output):
    import polars as pl

    third = pl.Enum(["nontarget", "target"]) if name == "key" else pl.Float64
    schema = {"enroll": pl.Enum(ids), "test": pl.Enum(ids), "third": third}
    table = pl.scan_csv(name, has_header=False, separator=" ", quote_char=None, schema=schema)
    for block in table.collect_batches(chunk_size=1 << 19):
        for column in block:
            column.to_physical().to_numpy()
        if output:
            block = block.with_columns(third=SCORES[: len(block)])
            block.write_csv(output, include_header=False, separator=" ", quote_style="never")


def with_pyarrow(name, ids, output):
    import pyarrow as pa
    from pyarrow import csv

    from speakerbox.runtime.threads import thread_map

    coded = pa.dictionary(pa.int32(), pa.string())
    types = {"enroll": coded, "test": coded, "third": coded if name == "key" else pa.float64()}
    options = csv.ReadOptions(column_names=list(types), use_threads=False, block_size=1 << 23)
    plain = csv.WriteOptions(include_header=False, delimiter=" ", quoting_style="none", batch_size=1 << 15)

    def work(text):
        block = csv.read_csv(
            pa.py_buffer(text),
            options,
            csv.ParseOptions(delimiter=" ", quote_char=False),
            csv.ConvertOptions(column_types=types),
        )
        if output:
            lines = pa.BufferOutputStream()
            csv.write_csv(block.set_column(2, "third", pa.array(SCORES[: len(block)])), lines, plain)
            return lines.getvalue()

    with open(name, "rb") as file:  # its own streaming reader keeps to one thread
        for text in thread_map(work, iter(lambda: file.read(1 << 22) + file.readline(), b"")):
            if output:
                output.write(text)


LIBRARIES = {"speakerbox": with_speakerbox, "polars": with_polars, "pyarrow": with_pyarrow}


def main(count, job=None, library=None):
    ids = [f"eval-{i:07d}" for i in range(int(count))]
    if job:
        with open(f"{job}.{library}", "wb") as output:
            for name in FILES[job]:
                LIBRARIES[library](name, ids, output if job == "scoring" else None)
        return
    from harness import measure, report

    from speakerbox.io.lists.trials import write_all_pairs

    with tempfile.TemporaryDirectory() as folder:
        write_all_pairs(f"{folder}/key", {name: str(i // 5) for i, name in enumerate(ids)})
        for job in FILES:
            ours, *peers = (measure([sys.executable, __file__, count, job, name], 2, folder) for name in LIBRARIES)
            for name, peer in zip(list(LIBRARIES)[1:], peers, strict=True):
                report(f"The text of {job}", ours, f"{name}, in {peer.gigabytes:.2f} GB", peer)


if __name__ == "__main__":
    main(*sys.argv[1:] or ["6530"])
