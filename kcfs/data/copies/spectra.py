"""Spectra of small square patterns, by which alike ones are found and roughly aligned.

A shift leaves the magnitudes of a spectrum unchanged, and on log-polar axes a turn or a zoom only
shifts them (the Fourier-Mellin transform: Reddy and Chatterji, 1996).
"""

from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

Spectra = NDArray[np.complex64]  # (N, harmonics, rings): how each ring varies with the angle

_RINGS = np.geomspace(2, 12.5, 24, dtype=np.float32)  # cycles across the pattern
_ANGLES = 36  # in a half turn, after which a spectrum repeats
_HARMONICS = 12
_ZOOMS = np.arange(-3, 4)  # in rings, each of 8%
_TURNS = np.arange(72) * np.pi / 72


def polar_spectra(patterns: NDArray[np.int8]) -> Spectra:
    """The (N, harmonics, rings) log-polar spectra of (N, side, side) patterns, of unit norm."""
    count, side, _ = patterns.shape
    parts = (patterns.reshape(count, side**2) @ _waves(side)).reshape(-1, 2, _ANGLES, len(_RINGS))
    magnitudes = np.sqrt(parts[:, 0] ** 2 + parts[:, 1] ** 2)
    magnitudes /= magnitudes.mean(axis=1, keepdims=True) + 1e-6
    spectra = np.fft.rfft(magnitudes, axis=1)[:, 1 : _HARMONICS + 1]
    # What all rings share is the direction of roads and shores, which many images have.
    spectra -= spectra.mean(axis=2, keepdims=True)
    spectra *= np.sqrt(_RINGS)  # outer rings hold more independent values
    return np.asarray(spectra / (np.linalg.norm(spectra, axis=(1, 2), keepdims=True) + 1e-9))


def symmetric_part(spectra: Spectra) -> NDArray[np.float32]:
    """(N, D) values that no shift, flip or quarter turn changes, and a small zoom hardly."""
    return (spectra[:, 1::2].real / _RINGS**0.25).reshape(len(spectra), -1)


def invariant_part(spectra: Spectra) -> NDArray[np.float32]:
    """(N, D) values that no shift, flip, turn or zoom changes. They tell less apart."""
    taper = np.sqrt(np.hanning(len(_RINGS) + 4)[2:-2], dtype=np.float32)
    mellin = np.abs(np.fft.fft(spectra * taper, 32))
    mellin /= mellin.mean(axis=2, keepdims=True) + 1e-9
    halves = mellin[..., 1:11], mellin[..., :-11:-1]  # which a flip swaps
    ordered = np.concatenate([np.maximum(*halves), np.minimum(*halves)], axis=2)
    return np.reshape(ordered - ordered.mean(axis=1, keepdims=True), (len(spectra), -1))


def best_poses(first: Spectra, second: Spectra) -> tuple[NDArray[Any], NDArray[Any]]:
    """How well each pair agrees at best, up to 1, and the flip, turn and zoom at which it does.

    The (N, 2, 2) matrices take x, y from the first pattern to the second, up to a half turn.
    """
    products = np.empty((len(first), 2, len(_ZOOMS), _HARMONICS), np.complex64)
    flipped = second.conj()
    for index, zoom in enumerate(_ZOOMS.tolist()):
        ours, theirs = (slice(max(by, 0), len(_RINGS) + min(by, 0)) for by in (zoom, -zoom))
        products[:, 0, index] = np.vecdot(first[..., ours], second[..., theirs])
        products[:, 1, index] = np.vecdot(first[..., ours], flipped[..., theirs])
    phases = np.exp(2j * np.outer(np.arange(1, _HARMONICS + 1), _TURNS)).astype(np.complex64)
    scores = (products.reshape(-1, _HARMONICS) @ phases).real.reshape(len(first), -1)
    flip, zooms, turn = np.unravel_index(scores.argmax(axis=1), (2, len(_ZOOMS), len(_TURNS)))
    axis = (_RINGS[1] / _RINGS[0]) ** _ZOOMS[zooms] * np.exp(1j * _TURNS[turn])
    sign = 1 - 2 * flip
    matrices = np.stack([axis.real, -axis.imag, sign * axis.imag, sign * axis.real], axis=1)
    return scores.max(axis=1), matrices.reshape(-1, 2, 2)


@cache
def _waves(side: int) -> NDArray[np.float32]:
    """(side², 2 × angles × rings) cosines and sines, in a round window that a turn leaves alone."""
    y, x = (np.indices((side, side)).reshape(2, -1, 1, 1) - (side - 1) / 2) / side
    angles = np.arange(_ANGLES)[:, None] * np.pi / _ANGLES
    phases = 2 * np.pi * _RINGS * (x * np.cos(angles) + y * np.sin(angles))
    window = np.clip((0.58 - np.hypot(x, y)) / 0.35, 0, 1)
    waves = np.stack([np.cos(phases) * window, np.sin(phases) * window], axis=1)
    return waves.reshape(side**2, -1).astype(np.float32)
