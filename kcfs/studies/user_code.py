"""Describing a user's code for a digest: blocks, and the functions and constants that they use."""

import dis
import site
import sys
import sysconfig
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from enum import Enum
from functools import partial
from pathlib import PurePath
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

_INSTALLED = (sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages())
_PATCHABLE = ("kcfs.detectors", "kcfs.nn", "kcfs.ops", "kcfs.structures", "kcfs.data")
_PLAIN = str | bytes | int | float | complex | range | slice | Enum | PurePath | None


def describe_user_code(blocks: Iterable[object]) -> list[Any]:
    """Describes users' blocks and patches as plain data, which changes when their code does.

    Comments and docstrings have no effect on it.
    """
    custom = [block for block in blocks if _package(block) not in ("kcfs", "torch", "timm")]
    packages = set(map(_package, custom))  # a block's package counts even if it is installed
    return sorted({repr(_Walk(packages).describe(root)) for root in [*custom, *_patches()]})


def _patches() -> Iterator[object]:
    """Yields the functions that a user has monkeypatched into kcfs."""
    for name, module in list(sys.modules.items()):
        if name.startswith(_PATCHABLE):
            for value in list(vars(module).values()):
                members = vars(value).values() if isinstance(value, type) else [value]
                for member in members:
                    if isinstance(member, FunctionType) and not _is_library(_package(member)):
                        yield member


def _package(value: object) -> str:
    module = value.__name__ if isinstance(value, ModuleType) else getattr(value, "__module__", "")
    return str(module).partition(".")[0]


def _is_library(package: str) -> bool:
    file = getattr(sys.modules.get(package), "__file__", None) or ""
    built_in = package == "kcfs" or package in sys.builtin_module_names
    # `python -m` and notebooks give __main__ a file among the installed ones.
    return built_in or (package != "__main__" and file.startswith(_INSTALLED))


class _Walk:
    """Follows what code refers to, up to the names of what libraries define."""

    def __init__(self, packages: set[str]) -> None:
        self._packages = packages
        self._seen: dict[int, object] = {}

    def describe(self, value: Any) -> Any:
        if isinstance(value, _PLAIN):
            return repr(value)
        if isinstance(value, set | frozenset):
            return sorted(repr(self.describe(item)) for item in value)
        if isinstance(value, tuple):
            return list(map(self.describe, value))
        if id(value) in self._seen:
            return getattr(value, "__name__", "")
        self._seen[id(value)] = value
        return self._parts(value)

    def _parts(self, value: Any) -> Any:
        if isinstance(value, CodeType):
            steps = dis.get_instructions(value)
            return [(step.opname, self.describe(step.argval)) for step in steps]
        if isinstance(value, list | Mapping):
            return self.describe(tuple(value if isinstance(value, list) else value.items()))
        if isinstance(value, partial):
            return self.describe((value.func, value.args, value.keywords))
        if isinstance(value, property):
            return self.describe(value.fget)
        if isinstance(value, MethodType):
            return self.describe((value.__func__, value.__self__))
        if isinstance(value, type | FunctionType | ModuleType):
            return self._definition(value)
        if hasattr(value, "tolist"):  # arrays and tensors
            return value.tolist()
        if self._is_users(type(value)):
            return self.describe((type(value), getattr(value, "__dict__", None)))
        # A decorator's result, or an object with settings, such as nn.LeakyReLU(0.1).
        held = getattr(value, "__dict__", {})
        settings = {
            key: one
            for key, one in held.items()
            if isinstance(one, _PLAIN | FunctionType) and not key.startswith("_")
        }
        wrapped = getattr(value, "__wrapped__", None)
        return self.describe((type(value), getattr(value, "__name__", None), settings, wrapped))

    def _definition(self, value: type | FunctionType | ModuleType) -> Any:
        if isinstance(value, ModuleType):
            return value.__name__
        if not self._is_users(value):
            return [value.__module__, value.__qualname__]
        if isinstance(value, FunctionType):
            defaults = (value.__defaults__, value.__kwdefaults__)
            return self.describe((value.__code__, defaults, *self._references(value)))
        members = {
            name: member
            for name, member in vars(value).items()
            if isinstance(member, FunctionType) or not name.startswith("__")
        }
        return self.describe((value.__bases__, members))

    def _references(self, function: FunctionType) -> list[object]:
        """The values that a function can reach by name, in a user's modules too."""
        names = list(dict.fromkeys(_names(function.__code__)))
        values = [function.__globals__[name] for name in names if name in function.__globals__]
        for cell in function.__closure__ or ():
            with suppress(ValueError):  # not yet assigned
                values.append(cell.cell_contents)
        values += _imported(function.__code__, function.__globals__)
        modules = set()
        for value in values:  # which grows
            if isinstance(value, ModuleType) and self._is_users(value) and value not in modules:
                modules.add(value)
                values += [vars(value)[name] for name in names if name in vars(value)]
        return values

    def _is_users(self, value: object) -> bool:
        return _package(value) in self._packages or not _is_library(_package(value))


def _codes(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _codes(constant)


def _names(code: CodeType) -> list[str]:
    return [name for one in _codes(code) for name in one.co_names]


def _imported(code: CodeType, scope: dict[str, Any]) -> list[ModuleType]:
    """The modules that a function imports when it runs, which may not have happened yet."""
    modules = []
    for one in _codes(code):
        steps = [step for step in dis.get_instructions(one) if step.opname != "EXTENDED_ARG"]
        for level, members, step in zip(steps, steps[1:], steps[2:], strict=False):
            if step.opname == "IMPORT_NAME":
                with suppress(ImportError):
                    modules.append(__import__(step.argval, scope, {}, members.argval, level.argval))
    return modules
