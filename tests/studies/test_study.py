import json

import pytest

from kcfs.detectors.variants import resolve_graph
from kcfs.evaluation.options import ValOptions
from kcfs.nn.registry import MODULES
from kcfs.studies.study import read_study
from kcfs.studies.tables import COLUMNS
from kcfs.support.yamls import read_yaml
from kcfs.training.options import TrainOptions
from tests.helpers import ROOT


@pytest.mark.parametrize(
    "name", [*(f"kcfs-table{n}" for n in range(1, 12)), *(f"orcnn-x-table{n}" for n in (2, 3, 4))]
)
def test_a_bundled_study_has_distinct_variants_and_the_papers_columns(name):
    study = read_study(name)
    graphs = [resolve_graph(variant.model, study.path) for variant in study.variants]
    assert {
        row[2] for graph in graphs for row in graph["backbone"] + graph["head"]
    } <= MODULES.keys()
    assert len(
        {json.dumps([graph, one.recipe]) for graph, one in zip(graphs, study.variants, strict=True)}
    ) == len(graphs)
    for table in study.tables:
        assert TrainOptions.from_keywords(table.train).time is None
        assert ValOptions.from_keywords(table.val).task in ("val", "test")
        assert study.variants[0].name in table.paper
        known = {*COLUMNS, *read_yaml(ROOT / "data" / table.data)["names"]}
        assert all(figures.keys() <= known for figures in table.paper.values())
