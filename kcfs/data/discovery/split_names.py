"""Inferring splits from the names of folders and files, in the light of their siblings."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import lru_cache
from itertools import takewhile

from kcfs.support.files import fold_name

TRAINVAL = "trainval"  # train and val together, often beside each of them
HELD_OUT = ("val", "test")

Parts = tuple[str, ...]  # of a path below the dataset's folder

_SPELLINGS = {
    "train": "train training 训练",
    "val": "val valid validate validating validation 验证",
    "test": "test testing holdout heldout 测试",
    "dev": "dev devel",
    "eval": "eval evaluation",
    "images": "image images img imgs jpeg photos pictures",
    "labels": "label labels annotation annotations anno annos ann anns xml xmls txt gt",
    "": "set sets data split list files obj instances coco 集",
}
_MEANINGS = {word: meaning for meaning, words in _SPELLINGS.items() for word in words.split()}
_SPLIT_WORDS = ("test", "val", "train", "dev", "eval")  # of several in a name, the first counts
_PART_WORDS = ("part", "mini", "auto", "challenge")
_KNOWN = "|".join(sorted([*_MEANINGS, *_PART_WORDS], key=len, reverse=True))
_COMPOUND = re.compile(f"({_KNOWN})((?:{_KNOWN})*)")
_WORD = re.compile(r"(?i:h[oe]ld[-_ ]?out)|[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+|[^\W\d_A-Za-z]+")


@dataclass(frozen=True)
class Name:
    """A folder's name or a file's stem, in words of one spelling."""

    words: tuple[str, ...]  # equal for folders that mirror each other
    holds: str | None  # "images" or "labels", if it says so

    @property
    def split(self) -> str | None:
        """The split that the name mentions, which need not be meant as one."""
        if "train" in self.words and "test" in self.words:
            return None  # as in train_test_split
        if "train" in self.words and "val" in self.words:
            return TRAINVAL
        return next((word for word in _SPLIT_WORDS if word in self.words), None)

    @property
    def subject(self) -> tuple[str, ...]:
        """The words that name a dataset, a place or a class, rather than a split or a part."""
        return tuple(word for word in self._unnumbered if word not in _SPLIT_WORDS)

    @property
    def ends_held_out(self) -> bool:
        """Whether the name ends in val or test, as harbour_val does and val_verde does not."""
        return self.split in HELD_OUT and self._unnumbered[-1] in HELD_OUT

    @property
    def _unnumbered(self) -> list[str]:
        return [word for word in self.words if not word.isdecimal() and word not in _PART_WORDS]


@lru_cache(maxsize=4096)
def parse_name(text: str) -> Name:
    """Splits a name into words of a standard spelling: TrainingImgs is train, and holds images."""
    words = []
    for written in _WORD.findall(text):
        rest = re.sub("[-_ ]", "", fold_name(written))
        while match := _COMPOUND.fullmatch(rest):  # as in trainimg
            words.append(_MEANINGS.get(match[1], match[1]))
            rest = match[2]
        words.append(rest)
    holds = next((word for word in ("labels", "images") if word in words), None)
    return Name(tuple(word for word in words if word not in ("", "labels", "images")), holds)


def splits_among(siblings: Iterable[str]) -> dict[str, str]:
    """The split of each name that stands for one: train_2 does, and train_station may."""
    names = {text: parse_name(text) for text in siblings}
    mentioned = {text: name.split for text, name in names.items() if name.split}
    kinds = set(mentioned.values())
    if not kinds & {"train", TRAINVAL}:  # development data is then what is trained on
        mentioned = {text: split for text, split in mentioned.items() if split != "dev"}
    if not _are_splits([names[text] for text in mentioned], len(names) - len(mentioned)):
        has_others = len(mentioned) < len(names)
        mentioned = {
            text: split
            for text, split in mentioned.items()
            if not names[text].subject or (has_others and names[text].ends_held_out)
        }
    meant = {"dev": "val", "eval": "test" if kinds & {"val", "dev"} else "val"}
    return {text: meant.get(split, split) for text, split in mentioned.items()}


def splits_of(paths: Collection[Parts]) -> dict[Parts, str]:
    """The split of each path that has one in any of its parts."""
    levels = takewhile(lambda names: len(set(names)) == 1, zip(*paths, strict=False))
    shared = tuple(names[0] for names in levels)
    outer = _splits_below([shared], 0, None).get(shared)
    # A folder around everything may have any name, if there are splits inside it.
    inner = _splits_below(paths, len(shared), None)
    if outer in HELD_OUT and len(set(inner.values())) < 2:
        return dict.fromkeys(paths, outer)
    return dict.fromkeys(paths, outer) | inner if outer else inner


def _are_splits(names: list[Name], others: int) -> bool:
    """Whether siblings that mention splits mean them, beside a number of others that do not."""
    if len({name.split for name in names}) < 2:
        return False
    trained = {name.subject for name in names if name.split in ("train", TRAINVAL)}
    held_out = {name.subject for name in names if name.split not in ("train", TRAINVAL)}
    return not others or bool(trained & held_out) or (() in trained and len(names) > others)


def _splits_below(paths: Collection[Parts], depth: int, outer: str | None) -> dict[Parts, str]:
    """The split of each path, by its parts from `depth` on, inside the split `outer`.

    Inside train, a plain val or test is held out. Nothing inside those is trained on.
    """
    found = dict.fromkeys(paths, outer) if outer else {}
    if outer in HELD_OUT:
        return found
    children = defaultdict(list)
    for path in paths:
        if len(path) > depth:
            children[path[depth]].append(path)
    named = splits_among(children)
    for child, below in children.items():
        is_place = outer == "train" and parse_name(child).subject
        found |= _splits_below(below, depth + 1, outer if is_place else named.get(child, outer))
    return found
