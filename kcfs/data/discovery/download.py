"""Fetching a dataset from the Hugging Face mirror that its YAML names."""

import hashlib
import os
import re
from dataclasses import dataclass
from pathlib import Path
from zipfile import ZipFile

from kcfs.support.errors import InputError, UsageError
from kcfs.support.files import atomic_folder, cache_folder
from kcfs.support.progress import log


@dataclass(frozen=True)
class Mirror:
    repository: str
    revision: str
    file: str
    sha256: str

    @classmethod
    def parse(cls, entry: object, yaml: Path) -> "Mirror":
        match entry:
            case {
                "repository": str(repository),
                "revision": str(revision),
                "file": str(file),
                "sha256": str(digest),
            } if re.fullmatch("[0-9a-f]{64}", digest):
                return cls(repository, revision, file, digest)
        raise InputError(
            yaml, "'mirror' needs a repository, a revision, a zip file and its sha256."
        )


def fetch(mirror: Mirror) -> Path:
    """The folder that holds the unpacked archive, downloading it on first use."""
    folder = cache_folder() / mirror.sha256[:16]
    if not folder.is_dir():
        log.info("Downloading %s from %s to %s", mirror.file, mirror.repository, folder)
        with atomic_folder(folder) as partial:
            archive = _download(mirror, partial / ".download")
            with ZipFile(archive) as content:
                content.extractall(partial)
            archive.unlink()
    return folder


def _download(mirror: Mirror, folder: Path) -> Path:
    from huggingface_hub import hf_hub_download

    advice = (
        f"Get '{mirror.file}' from https://huggingface.co/datasets/{mirror.repository}, "
        "unpack it, and give its folder as --data-root."
    )
    try:
        archive = Path(
            hf_hub_download(
                mirror.repository,
                mirror.file,
                repo_type="dataset",
                revision=mirror.revision,
                local_dir=folder,
                token=False,
                endpoint=os.environ.get("HF_ENDPOINT"),
            )
        )
    except Exception as error:  # the kinds differ between versions of the hub's HTTP client
        raise UsageError(f"The download failed ({type(error).__name__}). {advice}") from error
    with archive.open("rb") as file:
        if hashlib.file_digest(file, "sha256").hexdigest() != mirror.sha256:
            raise UsageError(f"The download has the wrong checksum, and was discarded. {advice}")
    return archive
