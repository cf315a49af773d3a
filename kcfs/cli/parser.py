"""Reading a command's options from its dataclass."""

import argparse
from collections.abc import Sequence
from dataclasses import MISSING, Field, fields
from types import UnionType
from typing import Any, NoReturn, TypeVar, get_args, get_origin

from kcfs.cli.sections import in_sections
from kcfs.support.errors import UsageError, suggest
from kcfs.support.options import Options, flag

Parsed = TypeVar("Parsed", bound=Options)

# YOLOv5's flags that kcfs lacks, with what to do instead where there is something.
_LACKING = {
    "--rect": "Training uses square crops, which need no padding.",
    "--image-weights": "The default recipe already balances classes.",
    "--visualize": "--heatmap shows what the model looks at.",
    "--view-img": "Open the pictures in the run folder.",
    **dict.fromkeys(
        [
            "--evolve",
            "--bucket",
            "--sync-bn",
            "--quad",
            "--local_rank",
            "--entity",
            "--upload_dataset",
            "--bbox_interval",
            "--artifact_alias",
            "--save-hybrid",
            "--dnn",
            "--update",
        ],
        "Leave it out.",
    ),
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}. `{self.prog} --help` lists the options.")


def parse_options(
    kind: type[Parsed], arguments: Sequence[str], program: str, summary: str
) -> Parsed:
    required = [entry.name for entry in fields(kind) if entry.default is MISSING]
    usage = " ".join(["%(prog)s", *map(str.upper, required), "[options]"])
    description = f"{summary[0].upper()}{summary[1:]}."
    parser = _Parser(program, usage, description, allow_abbrev=False, add_help=False)
    parser.add_argument("-h", "--help", action="help", help=argparse.SUPPRESS)
    entries = {entry.name: entry for entry in fields(kind)}
    for heading, names in in_sections(entries).items():
        section = parser.add_argument_group(heading)
        for name in names:
            spellings = [
                name if name in required else flag(name),
                *entries[name].metadata["rule"].aliases,
            ]
            section.add_argument(*spellings, **_declaration(entries[name]))
    values, unknown = parser.parse_known_args(arguments)
    if unknown:
        word = unknown[0].partition("=")[0]
        if word in _LACKING:
            raise UsageError(f"kcfs does not have YOLOv5's {word}. {_LACKING[word]}")
        if not word.startswith("-"):
            raise UsageError(
                f"'{unknown[0]}' belongs to no option. Put a path with spaces in quotes."
            )
        hint = suggest(word, map(flag, entries))
        raise UsageError(f"`{program}` has no option {word}. {hint}")
    return kind(**vars(values))


def _declaration(entry: Field[Any]) -> dict[str, Any]:
    rule, kind = entry.metadata["rule"], entry.type
    text = rule.help.replace("%", "%%")
    if kind is bool:
        return {"action": "store_true", "help": text}
    if entry.default not in (None, "", MISSING):
        text += f" (default: {entry.default})"
    if isinstance(kind, UnionType):
        kind = get_args(kind)[0]
    declaration = {"type": kind, "default": entry.default, "help": text}
    if get_origin(kind) is list:
        declaration |= {"type": get_args(kind)[0], "nargs": "+"}
    if rule.bare:
        declaration |= {"nargs": "?", "const": rule.bare}
    placeholder = {int: "N", float: "X"}.get(declaration["type"], entry.name.split("_")[-1].upper())
    return declaration | {"metavar": "|".join(rule.choices) or placeholder}
