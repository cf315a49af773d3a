"""The modules that a model YAML may name. docs/studies.md says how they get their arguments."""

from collections.abc import Callable
from typing import TypeVar

from torch import nn

from kcfs.support.errors import UsageError

Factory = TypeVar("Factory", bound=Callable[..., nn.Module])

MODULES: dict[str, Callable[..., nn.Module]] = {
    "nn.Upsample": nn.Upsample,
    "nn.MaxPool2d": nn.MaxPool2d,
    "nn.ZeroPad2d": nn.ZeroPad2d,
    "nn.Identity": nn.Identity,
}


def register(factory: Factory) -> Factory:
    """Makes a module available to model YAMLs under its own name."""
    if (
        (taken := MODULES.get(factory.__name__))
        and _is_built_in(taken)
        and not _is_built_in(factory)
    ):
        raise UsageError(
            f"kcfs has a module {factory.__name__}, which checkpoints rely on. Rename yours."
        )
    MODULES[factory.__name__] = factory
    return factory


def _is_built_in(factory: Callable[..., nn.Module]) -> bool:
    return factory.__module__.startswith(("kcfs.", "torch."))
