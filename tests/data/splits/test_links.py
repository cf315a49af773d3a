import numpy as np
from PIL import Image, ImageEnhance

from kcfs.data.load import open_dataset
from tests.data.splits.terrain import photo, save_labelled, write_tiles


def test_copies_of_a_photo_share_a_split_whatever_their_names(tmp_path):
    names = iter(np.random.default_rng(0).permutation(1000))
    origin = {}
    for number in range(24):
        image, objects = photo(number)
        for copy in (
            image,
            ImageEnhance.Brightness(image).enhance(1.3),
            image.resize((200, 160)).transpose(Image.Transpose(number % 7)),
        ):
            save_labelled(tmp_path, name := str(next(names)), copy, objects)
            origin[name] = number
    splits = open_dataset(tmp_path).splits
    photos = [{origin[one.path.stem] for one in samples} for samples in splits.values()]
    assert list(map(len, photos)) == [17, 5, 2]
    assert sum(map(len, splits.values())) == 72


def test_roboflows_variants_of_one_upload_share_a_split(tmp_path):
    for number in range(30):
        save_labelled(tmp_path, f"upload{number % 10}_jpg.rf.{number:032x}", *photo(number))
    splits = open_dataset(tmp_path).splits.values()
    assert [len({one.path.name.split("_")[0] for one in own}) for own in splits] == [7, 2, 1]


def test_the_tiles_of_many_scenes_are_dealt_by_scene(tmp_path):
    for scene in range(10):
        write_tiles(tmp_path, "P000{scene}__1__{x}___{y}", scene, side=150)
    splits = open_dataset(tmp_path).splits.values()
    assert [len({one.path.stem[:5] for one in own}) for own in splits] == [7, 2, 1]
    assert sum(map(len, splits)) == 40
