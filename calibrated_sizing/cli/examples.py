"""Writes the shipped configs, data and strategies into a folder of the user's."""

from pathlib import Path

from calibrated_sizing._support.errors import InputError
from calibrated_sizing._support.files import replacing

_PATTERNS = "configs/*.yaml", "data/*.csv", "data/*.csv.gz", "data/*.py", "data/README.md", "strategies/*.py"


def write_examples(folder: Path) -> int:
    """Returns how many files there are. One that exists with other content stops it before any is written."""
    package = Path(__file__).parents[1]
    home = package / "_examples" if (package / "_examples").is_dir() else package.parent
    files = {folder / path.relative_to(home): path.read_bytes() for pattern in _PATTERNS for path in home.glob(pattern)}
    for path, content in files.items():
        if path.exists() and (not path.is_file() or path.read_bytes() != content):
            raise InputError(f"{path} exists and differs from the example; move it, or choose another folder")
    for path, content in files.items():
        with replacing(path) as file:
            file.write(content)
    return len(files)
