from collections import Counter

from hypothesis import given
from hypothesis import strategies as st

from kcfs.data.dataset import SPLITS
from kcfs.data.load import open_dataset
from kcfs.data.splits.history import SplitHistory
from kcfs.data.splits.make import make_splits
from tests.helpers import make_sample, shared


def draw_splits(samples, names, known):
    return make_splits(samples, names, SplitHistory(known), keep=False)


def samples_of(classes, signatures):
    return [
        make_sample([[0, 0, 9, 9]], [category], name=f"{number}.png", signature=signature)
        for number, (category, signature) in enumerate(zip(classes, signatures, strict=True))
    ]


def test_each_class_is_split_seven_two_one():
    samples = samples_of([0] * 10 + [1] * 30 + [2] * 160, range(200))
    splits = draw_splits(samples, SPLITS, {})
    for name, share in zip(SPLITS, (7, 2, 1), strict=True):
        assert Counter(int(one.instances.classes[0]) for one in splits[name]) == {
            0: share,
            1: 3 * share,
            2: 16 * share,
        }
    again = draw_splits(samples[::-1], SPLITS, {})
    assert all(set(again[name]) == set(splits[name]) for name in SPLITS)


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 15)), min_size=1, max_size=40))
def test_identical_images_stay_together_and_none_is_lost(rows):
    splits = draw_splits(samples_of(*zip(*rows, strict=True)), SPLITS, {})
    signatures = [{sample.signature for sample in split} for split in splits.values()]
    assert sum(map(len, splits.values())) == len(rows)
    if len(distinct := {signature for _, signature in rows}) > 1:
        assert sum(map(len, signatures)) == len(distinct)
    assert splits["train"]
    assert bool(splits["val"]) == (len(rows) > 1)


def test_images_keep_their_split_when_the_dataset_grows():
    before = draw_splits(samples_of([0] * 30, range(30)), SPLITS, {})
    known = {sample.signature: name for name in SPLITS for sample in before[name]}
    after = draw_splits(
        samples_of([0] * 50, range(50)),
        SPLITS,
        {name: {sample.signature for sample in before[name]} for name in SPLITS},
    )
    assert all(
        known.get(sample.signature, name) == name for name in SPLITS for sample in after[name]
    )
    assert [len(after[name]) for name in SPLITS] == [35, 10, 5]


def test_rsods_twins_share_a_split():
    splits = open_dataset(shared("data/rsod-sample")).splits
    where = {sample.path.stem: name for name, samples in splits.items() for sample in samples}
    assert where["aircraft_1008"] == where["aircraft_218"]
