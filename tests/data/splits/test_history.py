from PIL import ImageEnhance

import kcfs
from tests.data.splits.terrain import grid_of_objects, ground, photo, save_labelled, write_chips


def listed(run, split):
    return (run.folder / f"splits/{split}.txt").read_text().splitlines()


def test_trained_ground_stays_out_of_val_through_generations(tmp_path, quick):
    corners = [(1000 * number, 0) for number in range(12)]
    objects = [
        (0, x + a, b, x + c, d) for x, _ in corners for _, a, b, c, d in grid_of_objects(100)
    ]
    options = quick | {"data": write_chips(tmp_path / "scenes", corners, objects), "epochs": 1}
    run = kcfs.train(**options)
    trained = ground(listed(run, "train"))
    for name in listed(run, "train")[:2] + listed(run, "val")[:1]:
        (tmp_path / "scenes" / name).unlink()
    second = kcfs.train(**options, weights=run.weights)
    assert ground(listed(second, "val")).area > 0
    assert ground(listed(second, "val")).intersection(trained).area == 0
    # Other files, which overlap the scenes that only the first run knew.
    moved = [(x + 20, 0) for x, _ in corners]
    options |= {"data": write_chips(tmp_path / "later", moved, objects)}
    third = kcfs.train(**options, weights=second.weights)
    for split in ("val", "test"):
        if (third.folder / f"splits/{split}.txt").exists():
            assert ground(listed(third, split)).intersection(trained).area == 0
    assert (third.metrics["leaked_images"], third.metrics["images"] > 0) == (0, True)


def test_copies_of_trained_photos_stay_out_of_a_later_val(tmp_path, quick):
    for number in range(10):
        image, objects = photo(number)
        save_labelled(tmp_path / "first", f"a{number}", image, objects)
        save_labelled(
            tmp_path / "second", f"b{number}", ImageEnhance.Contrast(image).enhance(0.7), objects
        )
    first = kcfs.train(**quick | {"data": tmp_path / "first", "epochs": 1})
    scored = kcfs.validate(weights=first.weights, data=tmp_path / "second", noplots=True).metrics
    trained = {name.replace("/a", "/b") for name in listed(first, "train")}
    assert set(scored["leaked_ids"]) == trained
    second = kcfs.train(**quick | {"data": tmp_path / "second", "epochs": 1}, weights=first.weights)
    assert trained <= set(listed(second, "train"))
    assert second.metrics["leaked_images"] == 0
