"""Locating the files of the PP-OCR model that `--reader` names. The driver imports this, so it loads no runtime."""

import re
from contextlib import suppress
from pathlib import Path

from textloc.errors import TextlocError

_HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*")
_HUB_FILES = ["*.onnx", "*.yml", "*.txt"]


def resolve_model_path(reader: str) -> Path:
    """Return the ONNX file for `reader`: a file, a directory, or a Hugging Face name, which is downloaded once."""
    path = Path(reader).expanduser()
    if path.is_file():
        return path
    if path.is_dir():
        return _find_model(path)
    if _HUB_NAME.fullmatch(reader) and path.suffix != ".onnx":
        return _download_model(reader)
    raise TextlocError(f"reader '{reader}' is not a file, a directory or a Hugging Face name such as owner/model")


def _find_model(directory: Path) -> Path:
    """Find the recognition model in a set of PP-OCR models, where it has `rec` in its name."""
    paths = sorted(directory.glob("*.onnx")) or sorted(directory.rglob("*.onnx"))
    matches = [path for path in paths if "rec" in str(path.relative_to(directory)).lower()] or paths
    if not matches:
        raise TextlocError(f"{directory} contains no .onnx file")
    if len(matches) > 1:
        raise TextlocError(f"{directory} contains several models, such as {matches[0]} and {matches[1]}; name one file")
    return matches[0]


def _download_model(name: str) -> Path:
    try:
        from huggingface_hub import snapshot_download
    except ImportError:
        raise TextlocError(f"no directory {name} exists; to download it, run: pip install huggingface-hub") from None
    try:
        with suppress(OSError, TextlocError):  # the cache first, so that all workers use one version without a request
            return _find_model(Path(snapshot_download(name, allow_patterns=_HUB_FILES, local_files_only=True)))
        directory = snapshot_download(name, allow_patterns=_HUB_FILES)
    except Exception as error:  # the errors of the hub and of its HTTP library share no other base class
        cause = str(error).strip().partition("\n")[0]
        raise TextlocError(f"no directory {name} exists, and its download from Hugging Face failed: {cause}") from error
    return _find_model(Path(directory))


def read_dictionary(model_path: Path) -> list[str]:
    """Read the characters of a model from its directory: PaddleOCR's inference.yml, or a file with one per line."""
    import yaml

    paths = [path for path in model_path.parent.glob("*.txt") if re.search("dict|keys", path.name, re.IGNORECASE)]
    try:
        if (config_path := model_path.with_name("inference.yml")).is_file():
            # BaseLoader keeps `1` and `y` as strings.
            return list(yaml.load(config_path.read_bytes(), yaml.BaseLoader)["PostProcess"]["character_dict"])
        if len(paths) == 1:
            return parse_dictionary(paths[0].read_text("utf-8-sig"))
    except (yaml.YAMLError, KeyError, TypeError, UnicodeDecodeError) as error:
        raise TextlocError(f"cannot read the character dictionary of {model_path}: {error!r}") from error
    raise TextlocError(f"{model_path} has no character dictionary; put inference.yml or one dict.txt in its directory")


def parse_dictionary(text: str) -> list[str]:
    """Split at newlines only; `str.splitlines` would also split at some of the dictionary's characters."""
    return text.rstrip("\n").split("\n")
