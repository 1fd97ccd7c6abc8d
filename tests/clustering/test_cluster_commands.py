import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from similarities import partition, similarity, speakers
from sklearn import metrics

from speakerbox.clustering.affinity import ApOptions, affinity_propagation
from speakerbox.clustering.agglomerative import average_linkage
from speakerbox.evaluation.clusters import grade_clusters
from speakerbox.io.lists.text import read_map
from speakerbox.io.models.plda import write_transform
from speakerbox.io.models.similarity import write_similarity
from speakerbox.io.tables.access import write_vectors
from speakerbox.vectors.similarity import cosine_similarity
from speakerbox.vectors.transform import estimate_whitening

pytestmark = pytest.mark.usefixtures("in_tmp")


def save(x, name="x.ark"):
    ids = [f"utt{i}" for i in range(len(x))]
    write_vectors(name, ids, np.asarray(x, np.float32))
    return ids


def labels(name="out"):
    return partition(list(read_map(name).values()))


def test_ap_cluster_clusters_cosines_and_reports(run):
    x = speakers(200)[0] + 1
    ids = save(x)
    result = run("ap-cluster", "--report=report.json", "x.ark", "out")
    expected = affinity_propagation(cosine_similarity(x))
    assert (list(read_map("out")), labels()) == (ids, partition(expected.labels))
    report = json.loads(Path("report.json").read_text())
    assert (report["clusters"], report["converged"]) == (len(expected.exemplars), expected.converged)
    assert (report["fitness"][0], report["fitness"][-1]) == (None, expected.fitness[-1])
    assert f"in {report['clusters']} clusters" in result.stderr
    assert f"preference {report['preference']:.6g}" in result.stderr


def test_a_run_that_stops_early_labels_everything_and_says_so(run):
    save([[1, 0, 0], [1, 1, 0], [0, 1, 1]])
    result = run("ap-cluster", "--max-iter=2", "--preference=-5", "--report=-", "x.ark", "out")
    assert json.loads(result.stdout)["converged"] is False
    assert "not converged" in result.stderr
    assert labels() == [0, 0, 0]


def test_a_transform_comes_before_the_cosines(run):
    x = speakers(200)[0] * np.arange(1, 41, dtype=np.float32) + 3
    save(x)
    write_transform("t.h5", transform := estimate_whitening(x))
    run("ap-cluster", "--transform=t.h5", "x.ark", "out")
    assert labels() == partition(affinity_propagation(cosine_similarity(transform.apply(x))).labels)


def test_a_similarity_file_in_another_order_and_a_dense_matrix(run):
    s, ids = similarity("fused", 200), save(speakers(200)[0])
    write_similarity("s.h5", ids[::-1], s.take(slice(None, None, -1)))
    np.save("s.npy", s.block())
    for name in ("s.h5", "s.npy"):
        run("ap-cluster", f"--similarity={name}", "--preference-quantile=0.1", "x.ark", "out")
        assert labels() == partition(affinity_propagation(s, ApOptions(quantile=0.1)).labels)
    result = run("ahc-cluster", "--similarity=s.h5", "--num-speakers=25", "--report=-", "x.ark", "out")
    assert labels() == partition(average_linkage(s, num_speakers=25).labels)
    assert json.loads(result.stdout)["clusters"] == 25


def find(run, jobs, vectors="x.ark"):
    for job in range(1, jobs + 1):
        run("neighbours-find", f"--job={job}/{jobs}", vectors, f"{vectors}.{job}.h5")
    return [f"--neighbours={vectors}.{job}.h5" for job in range(1, jobs + 1)]


@pytest.mark.parametrize("size", [1, 3, 3200])
def test_one_two_and_seven_jobs_give_the_same_clusters(run, size):
    x = speakers(3200)[0][:size]
    save(np.vstack([x, x[:5]]))
    commands = (["ap-cluster", "--max-iter=60"], ["ahc-cluster", "--threshold=0.3"])
    expected = [run(*command, "x.ark", "-").stdout for command in commands]
    for jobs in (1, 2, 7):
        parts = find(run, jobs)
        assert [run(*command, *parts, "x.ark", "-").stdout for command in commands] == expected


def test_missing_repeated_and_foreign_neighbours_are_refused(run):
    save(speakers(200)[0])
    save(speakers(200, seed=1)[0], "y.ark")
    parts = find(run, 2)
    for given_parts, message in (
        (parts[1:], "every job once, found 2/2"),
        (parts + parts[:1], "every job once, found 1/2, 1/2, 2/2"),
        (find(run, 1, "y.ark"), "belong to other vectors"),
    ):
        assert message in run("ap-cluster", *given_parts, "x.ark", "out", ok=False).stderr
    assert not Path("out").exists()


@pytest.mark.parametrize(
    ("matrix", "message"),
    [
        (np.zeros((3, 2)), "expected 3 x 3 real numbers"),
        (np.full((3, 3), "a"), "expected 3 x 3 real numbers"),
        (np.full((3, 3), None), "not a whole .npy file"),
        (np.diag([0, -np.inf, 0]), "row 1 holds NaN or infinity"),
    ],
)
def test_a_bad_dense_matrix_is_refused(run, matrix, message):
    save(np.eye(3))
    np.save("s.npy", matrix)
    assert message in run("ap-cluster", "--similarity=s.npy", "x.ark", "out", ok=False).stderr


def test_distances_in_place_of_similarities_get_a_warning(run):
    x = speakers(200)[0]
    save(x)
    distances = np.linalg.norm(x[:, None] - x, axis=2)
    affinities = np.exp(-distances) * (1 - np.eye(200))
    for matrix, warned in (distances, True), (distances + 1, True), (-distances, False), (affinities, False):
        np.save("s.npy", matrix)
        assert ("looks like distances" in run("ap-cluster", "--similarity=s.npy", "x.ark", "out").stderr) == warned


def test_ahc_cluster_says_what_it_needs(run):
    save(np.eye(3))
    np.save("s.npy", np.eye(3))
    for options, message in (
        (["--num-speakers=4"], "4 speakers among 3"),
        (["--threshold=0", "--similarity=s.npy"], "not a dense matrix"),
    ):
        assert message in run("ahc-cluster", *options, "x.ark", "out", ok=False).stderr


@given(st.lists(st.tuples(st.integers(0, 4), st.integers(0, 3)), min_size=1, max_size=30))
def test_grades_are_scikit_learns(pairs):
    clusters, truth = np.array(pairs).T
    grades, table = grade_clusters(clusters, truth), metrics.cluster.contingency_matrix(truth, clusters)
    assert grades.ari == pytest.approx(metrics.adjusted_rand_score(truth, clusters))
    assert grades.nmi == pytest.approx(metrics.normalized_mutual_info_score(truth, clusters), abs=1e-9)
    assert grades.purity == table.max(0).sum() / len(pairs)
    assert grades.inverse_purity == table.max(1).sum() / len(pairs)


def test_cluster_eval_joins_by_id(run):
    Path("found").write_text("a 1\nb 1\nc 1\nd 2\n")
    Path("truth").write_text("d y\nc y\nb x\na x\n")
    assert "purity 0.7500\ninverse_purity 0.7500\nari 0.0000\n" in run("cluster-eval", "found", "truth").stdout
    Path("truth").write_text("d y\nb x\na x\n")
    assert "truth lacks 1 of the 4 utterances of found: c" in run("cluster-eval", "found", "truth", ok=False).stderr
    grades = json.loads(run("cluster-eval", "--json", "--skip-missing", "found", "truth").stdout)
    assert (grades["utterances"], grades["ari"]) == (3, 1)
