"""Searching a gallery, against sorting every pair's score."""

import tracemalloc
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from speakerbox.io.lists.text import write_rows
from speakerbox.io.models.plda import write_plda
from speakerbox.io.tables.access import write_vectors
from speakerbox.plda.model import Plda
from speakerbox.scoring import search as searching
from speakerbox.scoring.plda import plda_scorer
from speakerbox.scoring.scorers import FactorScorer
from speakerbox.scoring.search import search
from speakerbox.vectors.transform import Transform

MODEL = Plda(Transform(np.full(5, 0.1), None), np.zeros(5), 3 * np.eye(5), np.array([9, 3, 1, 0.5, 0]))


def assert_sorts_every_pair(scorer, top):
    found, matrix = search(scorer, top), scorer.matrix().T
    np.testing.assert_array_equal(found.index, np.argsort(-matrix, kind="stable")[:, :top])
    np.testing.assert_allclose(found.score, np.take_along_axis(matrix, found.index, 1), atol=1e-9)


@given(st.integers(0, 999), st.integers(1, 400), st.integers(1, 70), st.integers(1, 60), st.booleans(), st.booleans())
def test_matches_are_the_best_of_every_pair(seed, size, queries, top, grouped, normalised):
    rng = np.random.default_rng(seed)
    x, y, cohort = (rng.normal(size=(n, 5)) for n in (size, queries, 30))
    groups = np.array_split(np.arange(size), size * 2 // 3 + 1) if grouped else None
    with patch.object(searching, "CELLS", 1024):
        assert_sorts_every_pair(plda_scorer(MODEL, x, y, groups, cohort=cohort if normalised else None), top)


@pytest.mark.parametrize("offsets", [np.arange(9000.0), -np.arange(9000.0), np.zeros(9000), np.arange(9000.0) % 7])
def test_sorted_galleries_and_ties(offsets):
    zeros = np.zeros((9000, 1), np.float32)
    assert_sorts_every_pair(FactorScorer(zeros, zeros[:3], offsets, np.zeros(3)), 12)


def test_near_ties_are_settled_in_double_precision():
    zeros = np.zeros((50, 1), np.float32)
    offsets = np.append(np.zeros(45), 1 + 1e-10 * np.arange(5))
    assert search(FactorScorer(zeros, zeros[:1], offsets, np.zeros(1)), 2).index.tolist() == [[49, 48]]


def test_memory_does_not_grow_with_the_pairs(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    x = np.random.default_rng(0).normal(size=(40_000, 5))
    scorer = plda_scorer(MODEL, x, x[:1000])
    tracemalloc.start()
    search(scorer)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 40_000 * 1000 * 4 / 10


@pytest.mark.parametrize("options", [[], ["--enroll-map=spk2utt"], ["--cohort=g.ark"]])
def test_plda_search_gives_the_best_lines_of_plda_score(run, in_tmp, options):
    rng, gallery, queries = np.random.default_rng(0), [f"g{i}" for i in range(40)], ["q2", "q%s", "q1"]
    write_plda("plda.h5", MODEL)
    write_vectors("g.ark", gallery, rng.normal(size=(40, 5)))
    write_vectors("q.ark", queries, rng.normal(size=(3, 5)))
    write_rows("spk2utt", [(name, *gallery[i : i + 1 + i % 3]) for i, name in enumerate(gallery)])
    write_rows("trials", [(g, q) for q in queries for g in gallery])
    every = run("plda-score", *options, "plda.h5", "g.ark", "q.ark", "trials", "-").stdout.splitlines()
    ranked = sorted(map(str.split, every), key=lambda row: (queries.index(row[1]), -float(row[2])))
    for top in (4, 100):
        found = run("plda-search", f"--top={top}", *options, "plda.h5", "g.ark", "q.ark", "-").stdout
        assert found.splitlines() == [f"{q} {g} {s}" for i, (g, q, s) in enumerate(ranked) if i % 40 < top]


@pytest.mark.parametrize("groups", [None, [[0, 1], [2], [3, 4, 5]]])
@pytest.mark.parametrize("shared", [True, False])
@pytest.mark.parametrize("cohort", [True, False])
def test_using_up_the_vectors_changes_no_score(groups, shared, cohort):
    model = Plda(MODEL.transform, MODEL.mean, MODEL.projection, MODEL.psi + 1)

    def scores(overwrite):
        x, y = np.random.default_rng(0).normal(size=(2, 30, 5)).astype(np.float32)
        before = x.copy()
        scorer = plda_scorer(model, x, x if shared else y, groups, cohort=y if cohort else None, overwrite=overwrite)
        assert overwrite or np.array_equal(x, before)
        return scorer.matrix()

    np.testing.assert_array_equal(scores(True), scores(False))
