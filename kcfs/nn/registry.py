"""The modules that a model YAML may name.

A module says what it needs through its constructor's parameter names:

- `in_channels` comes first: the input's width, or a list of widths for several inputs.
- `out_channels`, if it is the row's first argument, is scaled by `width_multiple`.
- `repeats`, if present, takes the row's count; other modules are stacked that many times.
- `strides`, if present, takes the stride of each input.

Output widths and strides are measured, so nothing else has to be declared.
"""

from collections.abc import Callable
from typing import TypeVar

from torch import nn

Factory = TypeVar("Factory", bound=Callable[..., nn.Module])

MODULES: dict[str, Callable[..., nn.Module]] = {
    "nn.Upsample": nn.Upsample,
    "nn.MaxPool2d": nn.MaxPool2d,
    "nn.ZeroPad2d": nn.ZeroPad2d,
    "nn.Identity": nn.Identity,
}


def register(factory: Factory) -> Factory:
    """Makes a module available to model YAMLs under its own name."""
    MODULES[factory.__name__] = factory
    return factory
