import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from kcfs.data.copies import cache as file_cache
from kcfs.data.copies import fingerprints
from kcfs.data.copies.fingerprints import fingerprint
from kcfs.io.scenes import ImageFile
from kcfs.support.files import cache_folder
from tests.helpers import paint, write


def test_the_cache_serves_a_later_run_until_the_file_changes(tmp_path, monkeypatch):
    files = [ImageFile(paint(tmp_path / f"set/{number}.bmp")) for number in range(8)]
    with ThreadPoolExecutor(4) as pool:
        first = np.array(list(pool.map(fingerprint, files)))
    file_cache._load.cache_clear()
    with monkeypatch.context() as patch:
        patch.setattr(fingerprints, "_preview", None)
        assert np.array_equal(list(map(fingerprint, files)), first)
    assert len(list((tmp_path / "set").iterdir())) == 8
    files[0].path.write_bytes(files[1].path.read_bytes())
    os.utime(files[0].path, (5, 5))
    assert np.array_equal(fingerprint(files[0]), first[1])


def test_a_damaged_or_unwritable_cache_changes_nothing(tmp_path, monkeypatch):
    file = ImageFile(paint(tmp_path / "a.png"))
    expected = fingerprint(file)
    (log,) = cache_folder().glob("fingerprints*/*")
    whole = log.read_bytes()
    for content in (whole[:-99], whole[:40] + b"ffff" + whole[44:], bytes(range(256))):
        log.write_bytes(content)
        file_cache._load.cache_clear()
        assert np.array_equal(fingerprint(file), expected)
    monkeypatch.setenv("KCFS_CACHE", str(write(tmp_path / "a file", "")))
    assert np.array_equal(fingerprint(file), expected)
