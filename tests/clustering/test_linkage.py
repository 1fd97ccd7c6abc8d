import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from speakerbox.clustering.linkage import link
from speakerbox.vectors.neighbours import find_neighbours
from speakerbox.vectors.similarity import cosine_similarity


@given(st.integers(0, 1000), st.floats(0.05, 0.6), st.booleans())
def test_linking_equals_a_plain_transcription(seed, chance, tagged):
    rng = np.random.default_rng(seed)
    s = cosine_similarity(rng.normal(size=(8, 6))[rng.integers(8, size=40)] + 0.6 * rng.normal(size=(40, 6)))
    floor, tags = rng.uniform(0, 0.7, 40), rng.integers(-6, 3, 40).clip(-1) if tagged else np.full(40, -1)
    lists, cosines, group = find_neighbours(s, 5), s.block(), np.arange(40)

    def threshold(a, b):
        return max(chance, np.sqrt(floor[a]).mean() * np.sqrt(floor[b]).mean())

    edges = [
        (threshold([i], [j]) / cosines[i, j], i, j) for i in range(40) for j in lists.index[i] if cosines[i, j] > 0
    ]
    for _, i, j in sorted(edge for edge in edges if edge[0] < 1):
        a, b = group == group[i], group == group[j]
        if cosines[a][:, b].mean() > threshold(a, b) and len(set(tags[a | b]) - {-1}) < 2:
            group[b] = group[i]
    found = link(s.u.copy(), lists, chance, floor, tags)
    np.testing.assert_array_equal(found[:, None] == found, group[:, None] == group)
