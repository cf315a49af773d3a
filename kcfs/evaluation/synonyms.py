"""The other names that datasets give to the shipped model's classes."""

from collections.abc import Sequence

from kcfs.data.classes import name_key

_SAME = (
    ("airplane", "plane", "aeroplane", "aircraft"),
    ("ship", "boat", "vessel"),
    ("storage tank", "oil tank", "fuel tank"),
    ("baseball diamond", "baseball field"),
    ("tennis court",),
    ("basketball court",),
    ("ground track field", "running track", "athletics track", "playground"),
    ("harbor", "harbour"),
    ("bridge",),
    ("vehicle",),
)
# A model's vehicle stands for all of these, but its car is no truck.
_KINDS = {"vehicle": ("car", "small vehicle", "large vehicle", "truck", "bus", "van")}


def find_synonyms(dataset_names: Sequence[str], model_names: Sequence[str]) -> dict[str, str]:
    """Maps each class of the dataset that the model knows by another name to that name.

    A class is left alone if the dataset uses the model's name too, as it then means something else.
    """
    labelled = set(map(name_key, dataset_names))
    known = set(map(name_key, model_names))
    by_meaning: dict[str, list[str]] = {}
    for name in model_names:
        by_meaning.setdefault(_meaning(name), []).append(name)
    synonyms = {}
    for name in dataset_names:
        meaning = _meaning(name)
        same = by_meaning.get(meaning) or by_meaning.get(_BROADER.get(meaning, ""), [])
        if name_key(name) not in known and len(same) == 1 and name_key(same[0]) not in labelled:
            synonyms[name] = same[0]
    return synonyms


def _squeezed(name: str) -> str:
    return name_key(name).replace(" ", "")


def _meaning(name: str) -> str:
    """One word for a name, its plural and its synonyms, with or without spaces."""
    word = _squeezed(name)
    forms = (word, word.removesuffix("s"), word.removesuffix("es"))
    return next((_MEANINGS[form] for form in forms if form in _MEANINGS), word)


_BROADER = {_squeezed(kind): name for name, kinds in _KINDS.items() for kind in kinds}
_MEANINGS = {_squeezed(name): _squeezed(names[0]) for names in _SAME for name in names}
_MEANINGS |= {kind: kind for kind in _BROADER}
