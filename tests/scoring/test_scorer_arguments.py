"""What a Python caller gets wrong when making a scorer."""

import numpy as np
import pytest

from speakerbox import (
    InputError,
    PldaOptions,
    cosine_scorer,
    plda_scorer,
    read_plda,
    read_vectors,
)

pytestmark = [pytest.mark.usefixtures("in_small_corpus"), pytest.mark.filterwarnings("error::RuntimeWarning")]


@pytest.mark.parametrize("scorer", [cosine_scorer, lambda *sides: plda_scorer(read_plda("plda.h5"), *sides)])
def test_python_callers_get_an_input_error(scorer):
    x = read_vectors("eval.ark").data
    for sides, message in ((x, x * np.nan), "NaN"), ((x[0], x[1]), "rows of a"), ((x, x, [[0, 20]]), "from 0 to 19"):
        with pytest.raises(InputError, match=message):
            scorer(*sides)
    with pytest.raises(InputError, match="from 1 up"):
        PldaOptions(rank=-1)
