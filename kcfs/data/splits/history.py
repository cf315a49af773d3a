"""What a checkpoint remembers of its data, so that no later score rests on what it learned."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from pathlib import Path
from typing import Any, Self

from kcfs.data.dataset import SPLITS, Dataset
from kcfs.data.sample import Sample
from kcfs.data.splits.areas import ALL, TOUCHED
from kcfs.data.splits.links import ImageTraces
from kcfs.data.splits.parts import crop, identity, part_signature, straight_cuts
from kcfs.structures.windows import Window

_CUT = "cut"  # stands for the split of a scene of which only parts were used


@dataclass(frozen=True)
class SplitHistory:
    """The splits of one run, and all that it and the runs before it trained on."""

    splits: Mapping[str, Collection[int]] = field(default_factory=dict)  # signatures
    windows: Mapping[int, Sequence[Window]] = field(default_factory=dict)  # by a scene's identity
    ancestors: Collection[int] = frozenset()  # signatures that the starting weights had learned
    traces: ImageTraces = field(default_factory=lambda: ImageTraces.of([]))  # of all trained images
    aoi: str | None = None  # "all" or "touched", if the run was told that its rasters count whole

    @classmethod
    def from_content(cls, content: Mapping[str, Any]) -> Self:
        """Reads what `content` wrote. Empty content gives the history of an untrained model."""
        return cls(
            {split: frozenset(own) for split, own in content.get("splits", {}).items()},
            {key: list(map(tuple, windows)) for key, windows in content.get("windows", [])},
            frozenset(content.get("ancestors", [])),
            ImageTraces.from_content(content.get("traces", {})),
            content.get("aoi"),
        )

    def content(self) -> dict[str, Any]:
        """The plain data that a checkpoint keeps as its `history`."""
        return {
            "splits": {split: sorted(own) for split, own in self.splits.items()},
            "windows": [[key, list(map(list, windows))] for key, windows in self.windows.items()],
            "ancestors": sorted(self.ancestors),
            "traces": self.traces.content(),
            "aoi": self.aoi,
        }

    def split_of(self, sample: Sample) -> str | None:
        """The split in which the run had this image, if any. Of several, train wins."""
        keys = _keys(sample)
        return next((name for name in SPLITS if self._lists(name, keys)), None)

    def holds(self, split: str, sample: Sample) -> bool:
        """Whether the run had this image in this split."""
        return self._lists(split, _keys(sample))

    def trained_on(self, sample: Sample) -> bool:
        """Whether this very image, or a part of it, was learned from."""
        return self._were_learned(_keys(sample)) or self._was_cut(sample)

    def redrew(self, splits: Mapping[str, Sequence[Sample]]) -> bool:
        """Whether a run of format 1 pooled these splits, as it knew only plain names for them."""
        if len(self.traces) or not self.splits:
            return False
        placed = [(name, one) for name, samples in splits.items() for one in samples]
        plain = any({*SPLITS, "valid"} & set(one.id.lower().split("/")) for _, one in placed)
        earlier = [self.split_of(one) for _, one in placed]
        return not plain and all(earlier) and earlier != [name for name, _ in placed]

    def parts_of(self, sample: Sample) -> list[Window]:
        """The windows into which the run had cut this scene."""
        if not self._was_cut(sample):
            return []
        if (windows := self.windows.get(identity(sample))) is not None:
            return list(windows)
        # A checkpoint of format 1 knows its parts only by their signatures.
        for cut in sorted(straight_cuts(sample), key=lambda cut: self._unknown(sample, cut)):
            if self._lists("train", [part_signature(sample, cut[0])]):
                return list(cut[: 2 - self._unknown(sample, cut[1:])])
        return []

    def recognising(self, samples: Iterable[Sample]) -> Self:
        """The history with traces added for those images, or parts, that it lists as trained on."""
        learned = []
        for sample in samples:
            if self._were_learned(_keys(sample)):
                learned.append(sample)
            elif self._was_cut(sample):
                for window in (*self.parts_of(sample), *(cut[0] for cut in straight_cuts(sample))):
                    if self._were_learned([part_signature(sample, window)]):
                        learned.append(crop(sample, window))
        return replace(self, traces=self.traces | ImageTraces.of(learned))

    def after(self, dataset: Dataset) -> "SplitHistory":
        """The history of a run that starts from this one's weights and trains on `dataset`."""
        known = self.recognising(dataset.files)
        splits = {
            split: {key for one in samples for key in _keys(one)}
            for split, samples in dataset.splits.items()
        }
        parts: dict[Path, list[Sample]] = defaultdict(list)
        for sample in chain.from_iterable(dataset.splits.values()):
            if sample.region:
                parts[sample.path].append(sample)
        learned = {sample.path for sample in dataset.splits["train"]} & parts.keys()
        scenes = [one for one in (*dataset.files, *dataset.samples) if one.path in learned]
        splits[_CUT] = {*map(identity, scenes), *self.splits.get(_CUT, ())}
        windows = {
            identity(scene): [
                _window_in(scene, part) for part in parts[scene.path] if part.region != scene.region
            ]
            for scene in dataset.samples
            if scene.path in learned
        }
        return SplitHistory(
            splits,
            windows,
            {*self.ancestors, *self.splits.get("train", ())} - splits["train"],
            known.traces | ImageTraces.of(dataset.splits["train"]),
            dataset.aoi if dataset.aoi in (ALL, TOUCHED) else None,
        )

    def _was_cut(self, sample: Sample) -> bool:
        return self._lists(_CUT, [identity(sample)])

    def _were_learned(self, keys: Collection[int]) -> bool:
        return self._lists("train", keys) or any(key in self.ancestors for key in keys)

    def _lists(self, split: str, keys: Iterable[int]) -> bool:
        return any(key in self.splits.get(split, ()) for key in keys)

    def _unknown(self, sample: Sample, windows: Sequence[Window]) -> int:
        """How many of the windows are in neither train nor val."""
        signatures = ([part_signature(sample, window)] for window in windows)
        return sum(not (self._lists("train", own) or self._lists("val", own)) for own in signatures)


def _keys(sample: Sample) -> set[int]:
    """The numbers by which a history may know an image."""
    return {sample.signature, identity(sample)}


def _window_in(scene: Sample, part: Sample) -> Window:
    assert part.region
    left, top, right, bottom = part.region
    x, y, *_ = scene.region or (0, 0)
    return left - x, top - y, right - x, bottom - y
