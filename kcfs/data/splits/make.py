"""Making the splits that a dataset lacks, so that val and test share nothing with train."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from kcfs.data.sample import Sample, has_objects
from kcfs.data.splits.cuts import cut_between, cut_through
from kcfs.data.splits.history import SplitHistory
from kcfs.data.splits.links import (
    NO_LINK,
    ImageTraces,
    find_links,
    group_by_any_link,
    group_by_ground,
)
from kcfs.data.splits.parts import part_of
from kcfs.data.splits.stratify import SHARES, stratify
from kcfs.ops.components import rows_by_number
from kcfs.structures.arrays import Ints

Splits = dict[str, list[Sample]]
_FEW_SCENES = 10  # below this many, each georeferenced scene is cut in two
_TOO_LARGE = 0.3  # the share of all images above which a group cannot go to val or test whole


def make_splits(
    samples: Sequence[Sample], names: Sequence[str], history: SplitHistory, keep: bool
) -> Splits:
    """Divides images between the splits in `names`. One that would join two splits is in none.

    An image keeps the split that `history` gave it. With `keep`, as for resuming or scoring, that
    always holds. Without it, an image that repeats anything trained on leaves val and test.
    If no clean val split exists, the val split that is returned leaks.
    """
    splits = _Splitter(samples, names, history, keep).run()
    if not has_objects(splits["val"]) and not keep:
        if has_objects(splits.get("test", [])):
            splits |= {"val": splits["val"] + splits["test"], "test": []}
        elif len(history.traces):
            splits = _Splitter(samples, names, SplitHistory(), keep).run()
    if not has_objects(splits["val"]):
        splits = _with_last_as_val(splits)
    order = {sample.path: position for position, sample in enumerate(samples)}
    return {name: sorted(own, key=lambda one: order[one.path]) for name, own in splits.items()}


@dataclass
class _Group:
    """Rows of images that are tied together, by where an earlier run had them."""

    new: Ints
    trained: Ints
    held_out: Ints


class _Splitter:
    """One attempt at clean splits."""

    def __init__(
        self, samples: Sequence[Sample], names: Sequence[str], history: SplitHistory, keep: bool
    ) -> None:
        self._history = history
        self._samples = [part for sample in samples for part in _known_parts(sample, history)]
        self._traces = ImageTraces.of(self._samples)
        self._was_trained_on = find_links(self._traces, history.traces) != NO_LINK
        earlier = np.array([history.split_of(sample) or "" for sample in self._samples], object)
        earlier[~np.isin(earlier, names)] = ""
        if not keep:
            earlier[self._was_trained_on & (earlier != "train")] = ""
        self._earlier = earlier
        self._splits: Splits = {name: self._take(np.flatnonzero(earlier == name)) for name in names}
        self._pinned = (
            {sample for own in self._splits.values() for sample in own} if keep else set()
        )
        new = self._take(np.flatnonzero(earlier == ""))
        were_cut = any(map(history.parts_of, samples))
        self._has_few_scenes = _are_few_scenes(new if were_cut else samples)

    def run(self) -> Splits:
        free: list[list[Sample]] = []
        for rows in rows_by_number(group_by_any_link(self._samples, self._traces)).values():
            for group in self._groups(rows):
                if not self._place(group):
                    free.append(self._take(group.new))
        for members, split in zip(free, stratify(free, self._splits), strict=True):
            self._splits[split] += members
        self._separate()
        return self._splits

    def _groups(self, rows: Ints) -> list[_Group]:
        """The groups with new images among linked rows. Too large a set is divided by ground."""
        pieces = [rows]
        if len(rows) > 1 and (self._has_few_scenes or self._is_too_large(rows)):
            grounds = group_by_ground(self._traces[rows])
            placed = np.array([self._samples[row].place is not None for row in rows])
            shared = placed & ((np.bincount(grounds)[grounds] > 1) | self._has_few_scenes)
            pieces = [rows[own] for own in rows_by_number(np.where(shared, grounds, -1)).values()]
        return [self._group(own) for own in pieces if (self._earlier[own] == "").any()]

    def _group(self, rows: Ints) -> _Group:
        new = self._earlier[rows] == ""
        trained = self._earlier[rows] == "train"
        return _Group(rows[new], rows[trained], rows[~new & ~trained])

    def _place(self, group: _Group) -> bool:
        """Puts a group's new images where they have to go. False if they may go anywhere."""
        seen = bool(len(group.trained) or self._was_trained_on[group.new].any())
        if len(group.held_out) and seen:
            apart = find_links(self._traces[group.new], self._traces[group.held_out]) == NO_LINK
            self._splits["train"] += self._take(group.new[apart])
        elif len(group.held_out):
            self._splits[self._earlier[group.held_out[0]]] += self._take(group.new)
        elif (self._has_few_scenes or self._is_too_large(group.new)) and self._cut(group.new):
            pass
        elif seen or self._is_too_large(group.new):
            self._splits["train"] += self._take(group.new)
        else:
            return False
        return True

    def _cut(self, rows: Ints) -> bool:
        """Divides images by a line on their ground, if they have one ground and room for val."""
        members = self._take(rows)
        if len(rows) > 1 and not (members[0].place and np.ptp(self._traces.frames[rows]) == 0):
            return False
        division = (
            None if self._has_few_scenes else cut_between(members, self._was_trained_on[rows])
        )
        if not (division := division or cut_through(members, self._history.traces)):
            return False
        self._splits["train"] += division.train
        self._splits["val"] += division.val
        return True

    def _separate(self) -> None:
        """Drops val images that are linked to train, and test images linked to train or val."""
        earlier = self._history.traces | ImageTraces.of(self._splits["train"])
        for name in [name for name in self._splits if name != "train"]:
            samples = self._splits[name]
            traces = ImageTraces.of(samples)
            pairs = zip(samples, find_links(traces, earlier) == NO_LINK, strict=True)
            self._splits[name] = [one for one, apart in pairs if apart or one in self._pinned]
            earlier |= traces

    def _is_too_large(self, rows: Ints) -> bool:
        return len(rows) > max(_TOO_LARGE * len(self._samples), 1)

    def _take(self, rows: Ints) -> list[Sample]:
        return [self._samples[row] for row in rows.tolist()]


def _known_parts(sample: Sample, history: SplitHistory) -> list[Sample]:
    return [part_of(sample, window) for window in history.parts_of(sample)] or [sample]


def _are_few_scenes(samples: Sequence[Sample]) -> bool:
    mapped = len(samples) == 1 or all(sample.gsd for sample in samples)
    return len(samples) < _FEW_SCENES and mapped and any(len(one.instances) > 1 for one in samples)


def _with_last_as_val(splits: Splits) -> Splits:
    """Moves the last labelled train images, by name, to val. A video's last frames leak least."""
    labelled = [sample for sample in splits["train"] if has_objects([sample])]
    labelled.sort(key=lambda sample: sample.id)
    share = SHARES["val"] / (SHARES["train"] + SHARES["val"])
    moved = set(labelled[max(min(round((1 - share) * len(labelled)), len(labelled) - 1), 1) :])
    return splits | {
        "train": [sample for sample in splits["train"] if sample not in moved],
        "val": splits["val"] + [sample for sample in splits["train"] if sample in moved],
    }
