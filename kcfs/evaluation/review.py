"""One self-contained page with the scores, the curves and the worst mistakes."""

import base64
import io
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import lru_cache
from html import escape
from pathlib import Path
from string import Template

import numpy as np
from PIL import Image

from kcfs.data.transforms import Crop, translation, warp
from kcfs.evaluation.mistakes import Mistake
from kcfs.evaluation.scores import Evaluation
from kcfs.evaluation.summary import class_table
from kcfs.io.scenes import Scene
from kcfs.structures.boxes import areas, centres, sides, upright
from kcfs.structures.instances import Instances
from kcfs.support.files import write_text
from kcfs.support.tables import format_cell
from kcfs.visuals.drawing import draw_boxes

_PLOTS = {
    "PR_curve": "Precision against recall",
    "F1_curve": "F1 against confidence",
    "confusion_matrix": "Confusion matrix",
}
_CARDS = 24
_CARDS_PER_IMAGE = 3
_CARD_SIDE = 208
_LABEL = 0  # classes whose colours are yellow and cyan
_DETECTION = 1  # classes whose colours are yellow and cyan


def write_review(
    folder: Path, title: str, notes: Sequence[str], evaluation: Evaluation, mistakes: list[Mistake]
) -> None:
    """Writes `review.html`, with the plots that are already in `folder`."""
    header, *rows = class_table(evaluation.scores)
    page = Template(Path(__file__).with_suffix(".html").read_text(encoding="utf-8")).substitute(
        title=escape(title),
        notes="".join(f"<p>{escape(note)}</p>" for note in notes),
        table=_row("th", header) + "".join(_row("td", row) for row in rows),
        plots="".join(
            _image((folder / f"{stem}.png").read_bytes(), "png", text)
            for stem, text in _PLOTS.items()
        ),
        **{
            key: _gallery(group, evaluation.names)
            for key, group in _rank(evaluation, mistakes).items()
        },
    )
    write_text(folder / "review.html", page)


def _rank(evaluation: Evaluation, mistakes: list[Mistake]) -> dict[str, list[Mistake]]:
    right = np.concatenate([record.scores[record.right] for record in evaluation.records.values()])
    sure = float(np.median(right)) if len(right) else 1.0
    misses = [mistake for mistake in mistakes if mistake.detected is None]
    alarms = sorted(
        (one for one in mistakes if one.detected is not None), key=lambda one: -one.score
    )
    return {
        "misses": sorted(misses, key=lambda miss: (miss.score, -areas(miss.box[None])[0])),
        "alarms": alarms,
        "doubts": [
            one
            for one in alarms
            if one.score >= sure and (one.labelled is not None or not one.near_label)
        ],
    }


def _gallery(ranked: list[Mistake], names: Sequence[str]) -> str:
    seen: Counter[str] = Counter()
    turns = []
    for mistake in ranked:  # so that one bad image does not fill the gallery
        turns.append(seen[mistake.sample.id] // _CARDS_PER_IMAGE)
        seen[mistake.sample.id] += 1
    shown = sorted(np.argsort(turns, kind="stable")[:_CARDS].tolist())
    read = lru_cache(1)(Scene)
    cards = {}
    for rank in sorted(shown, key=lambda rank: ranked[rank].sample.id):
        cards[rank] = _card(ranked[rank], read(ranked[rank].sample.file), names)
    count = (
        f"The worst {len(shown)} of {len(ranked):,}."
        if len(shown) < len(ranked)
        else f"{len(shown) or 'None'} found."
    )
    return f'<p>{count}</p><div class="cards">{"".join(cards[rank] for rank in shown)}</div>'


def _card(mistake: Mistake, scene: Scene, names: Sequence[str]) -> str:
    box = mistake.box[None]
    sample = mistake.sample
    zoom = _CARD_SIDE / max(2 * sides(upright(box)).max(), 64)
    around = centres(box)[0] + np.array([[-1], [1]]) * (_CARD_SIDE / zoom / 2 + 2)
    left, top, right, bottom = around.clip(0, scene.size).astype(int).flatten().tolist()
    pixels = scene.read((left, top, right, bottom))
    origin = np.array([left, top])
    matrix = (
        translation(np.full(2, _CARD_SIDE / 2))
        @ np.diag([zoom, zoom, 1])
        @ translation(origin - centres(box)[0])
    )
    boxes = box if mistake.detected is None else np.vstack([sample.instances.boxes, box])
    colours = np.full(len(boxes), _LABEL)
    colours[-1] = _LABEL if mistake.detected is None else _DETECTION
    around_box = Crop(pixels, Instances(boxes, colours).moved(shift=-origin))
    card = warp(around_box, matrix, _CARD_SIDE, _CARD_SIDE, min_visible=0)
    drawn = draw_boxes(card.pixels, card.instances, thickness=2)
    file = io.BytesIO()
    Image.fromarray(drawn).save(file, "JPEG", quality=88)
    text = _describe(mistake, names)
    (x, y) = centres(box)[0]
    return (
        f"<figure>{_image(file.getvalue(), 'jpeg', text)}<figcaption>{escape(text)}"
        f"<small>{escape(sample.id)} at {x:.0f}, {y:.0f}</small></figcaption></figure>"
    )


def _describe(mistake: Mistake, names: Sequence[str]) -> str:
    if mistake.detected is None:
        assert mistake.labelled is not None
        return f"{names[mistake.labelled]}, " + (
            f"scored only {mistake.score:.3f}" if mistake.score else "not found"
        )
    detected = f"{names[mistake.detected]} {mistake.score:.2f}"
    if mistake.labelled is not None:
        return f"{detected}, labelled {names[mistake.labelled]}"
    return f"{detected}, {'beside a label' if mistake.near_label else 'no label here'}"


def _row(tag: str, cells: Iterable[object]) -> str:
    return f"<tr>{''.join(f'<{tag}>{escape(format_cell(cell))}</{tag}>' for cell in cells)}</tr>"


def _image(content: bytes, kind: str, text: str) -> str:
    encoded = base64.b64encode(content).decode()
    return f'<img alt="{escape(text)}" src="data:image/{kind};base64,{encoded}">'
