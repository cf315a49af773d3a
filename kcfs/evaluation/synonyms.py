"""The other names that datasets give to the usual classes of aerial images."""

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
    ("swimming pool", "pool"),
    ("soccer field", "soccer ball field", "football field", "football pitch"),
)
# A model's class stands for its kinds too, and for theirs. But its car is no truck.
_KINDS = {
    "vehicle": ("car", "small vehicle", "small car", "van", "large vehicle"),
    "large vehicle": ("truck", "bus"),
}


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
        while meaning not in by_meaning and meaning in _BROADER:
            meaning = _BROADER[meaning]
        same = by_meaning.get(meaning, [])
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


_BROADER = {_squeezed(kind): _squeezed(name) for name, kinds in _KINDS.items() for kind in kinds}
_MEANINGS = {_squeezed(name): _squeezed(names[0]) for names in _SAME for name in names}
_MEANINGS |= {kind: kind for kind in _BROADER}
