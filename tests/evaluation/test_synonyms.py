import pytest

from kcfs.data.formats.nwpu import NAMES as SHIPPED
from kcfs.evaluation.synonyms import find_synonyms


@pytest.mark.parametrize(
    ("labelled", "known", "synonyms"),
    [
        (["plane", "harbor", "swimming-pool"], SHIPPED, {"plane": "airplane"}),
        (["small-vehicle", "Cars"], SHIPPED, {"small-vehicle": "vehicle", "Cars": "vehicle"}),
        (["ship", "boat"], SHIPPED, {}),
        (["truck"], SHIPPED, {"truck": "vehicle"}),
        (
            ["truck", "car"],
            [*SHIPPED, "large vehicle"],
            {"truck": "large vehicle", "car": "vehicle"},
        ),
        (["truck", "vehicle"], ["car"], {}),
        (["ship"], ["boat", "car"], {"ship": "boat"}),
    ],
)
def test_synonyms_never_join_what_either_side_tells_apart(labelled, known, synonyms):
    assert find_synonyms(labelled, known) == synonyms
