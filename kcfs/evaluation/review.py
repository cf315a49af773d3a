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
_LABEL = 0  # the class whose colour is yellow
_DETECTION = 1  # the class whose colour is cyan


def write_review(
    folder: Path, title: str, notes: Sequence[str], evaluation: Evaluation, mistakes: list[Mistake]
) -> None:
    """Writes `review.html`, with the plots that are already in `folder`."""
    header, *rows = class_table(evaluation.scores)
    plots = {text: (folder / f"{stem}.png").read_bytes() for stem, text in _PLOTS.items()}
    galleries = _rank(evaluation, mistakes)
    page = Template(Path(__file__).with_suffix(".html").read_text(encoding="utf-8")).substitute(
        title=escape(title),
        notes="".join(f"<p>{escape(note)}</p>" for note in notes),
        table=_row("th", header) + "".join(_row("td", row) for row in rows),
        plots="".join(_image(content, "png", text) for text, content in plots.items()),
        **{key: _gallery(ranked, evaluation.names) for key, ranked in galleries.items()},
    )
    write_text(folder / "review.html", page)


def _rank(evaluation: Evaluation, mistakes: list[Mistake]) -> dict[str, list[Mistake]]:
    """The mistakes of each gallery, worst first. Doubts are likely errors in the labels."""
    tp_scores = np.concatenate([one.scores[one.is_tp] for one in evaluation.records.values()])
    typical = float(np.median(tp_scores)) if len(tp_scores) else 1.0
    misses = [mistake for mistake in mistakes if mistake.detected is None]
    misses.sort(key=lambda miss: (miss.score, -areas(miss.box[None])[0]))
    alarms = [mistake for mistake in mistakes if mistake.detected is not None]
    alarms.sort(key=lambda alarm: -alarm.score)
    confident = [alarm for alarm in alarms if alarm.score >= typical]
    doubts = [alarm for alarm in confident if alarm.labelled is not None or not alarm.near_label]
    return {"misses": misses, "alarms": alarms, "doubts": doubts}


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
    count = f"{len(shown) or 'None'} found."
    if len(shown) < len(ranked):
        count = f"The worst {len(shown)} of {len(ranked):,}."
    return f'<p>{count}</p><div class="cards">{"".join(cards[rank] for rank in shown)}</div>'


def _card(mistake: Mistake, scene: Scene, names: Sequence[str]) -> str:
    """An HTML figure that shows a mistake close up, with its caption."""
    box = mistake.box[None]
    sample = mistake.sample
    zoom = _CARD_SIDE / max(2 * sides(upright(box)).max(), 64)
    centre = centres(box)[0]
    around = centre + np.array([[-1], [1]]) * (_CARD_SIDE / zoom / 2 + 2)
    left, top, right, bottom = around.clip(0, scene.size).astype(int).flatten().tolist()
    pixels = scene.read((left, top, right, bottom))
    origin = np.array([left, top])
    to_middle = translation(np.full(2, _CARD_SIDE / 2))
    matrix = to_middle @ np.diag([zoom, zoom, 1]) @ translation(origin - centre)
    boxes = box if mistake.detected is None else np.vstack([sample.instances.boxes, box])
    colours = np.full(len(boxes), _LABEL)
    colours[-1] = _LABEL if mistake.detected is None else _DETECTION
    around_box = Crop(pixels, Instances(boxes, colours).moved(shift=-origin))
    card = warp(around_box, matrix, _CARD_SIDE, _CARD_SIDE, min_visible=0)
    drawn = draw_boxes(card.pixels, card.instances, thickness=2)
    file = io.BytesIO()
    Image.fromarray(drawn).save(file, "JPEG", quality=88)
    text = _describe(mistake, names)
    x, y = centre
    return (
        f"<figure>{_image(file.getvalue(), 'jpeg', text)}<figcaption>{escape(text)}"
        f"<small>{escape(sample.id)} at {x:.0f}, {y:.0f}</small></figcaption></figure>"
    )


def _describe(mistake: Mistake, names: Sequence[str]) -> str:
    if mistake.detected is None:
        assert mistake.labelled is not None
        outcome = f"scored only {mistake.score:.3f}" if mistake.score else "not found"
        return f"{names[mistake.labelled]}, {outcome}"
    detected = f"{names[mistake.detected]} {mistake.score:.2f}"
    if mistake.labelled is not None:
        return f"{detected}, labelled {names[mistake.labelled]}"
    return f"{detected}, {'beside a label' if mistake.near_label else 'no label here'}"


def _row(tag: str, cells: Iterable[object]) -> str:
    return f"<tr>{''.join(f'<{tag}>{escape(format_cell(cell))}</{tag}>' for cell in cells)}</tr>"


def _image(content: bytes, kind: str, text: str) -> str:
    encoded = base64.b64encode(content).decode()
    return f'<img alt="{escape(text)}" src="data:image/{kind};base64,{encoded}">'
