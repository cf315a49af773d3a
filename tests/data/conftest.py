import pytest

from kcfs.data.load import open_dataset
from tests.helpers import scenes, write_dataset


@pytest.fixture(scope="session")
def samples(tmp_path_factory):
    return open_dataset(write_dataset(tmp_path_factory.mktemp("set"), scenes(6))).samples
