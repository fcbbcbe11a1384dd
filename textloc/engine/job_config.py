"""Job files: the options of `textloc annotate`, in TOML."""

import difflib
import os
import re
import tomllib
from pathlib import Path
from typing import Any

from textloc.errors import TextlocError
from textloc.io.urls import is_url
from textloc.settings import OPTIONS

KeyTypes = dict[str, tuple[type, ...]]

KEYS: KeyTypes = {
    "source": (str,),
    "out": (str,),
    **{name: option.types for name, option in OPTIONS.items()},
    "workers": (int,),
    "scheduler": (str,),
    "timeout": (int, float),
    "keep": (str, list),
    "image_column": (str,),
    "gps": (bool,),
    "video": (bool,),
    "frame_interval": (int, float),
    "refresh": (bool,),
    "overwrite": (bool,),
    "prune": (bool,),
    "evaluate": (dict,),
}
EVALUATE_KEYS: KeyTypes = {"truth": (str,), "protocol": (str,)}

_PATHS = ("source", "out", "truth", *(name for name, option in OPTIONS.items() if option.path == "always"))
_PATHS_OR_NAMES = ("scheduler", *(name for name, option in OPTIONS.items() if option.path == "if it exists"))
# Synonyms of keys, which are too different from them to match as misspellings.
_SYNONYMS = {"input": "source", "images": "source", "output": "out", "address": "scheduler", "labels": "truth"}
_TYPE_NAMES = {str: "text in quotes", bool: "true or false", int: "a whole number", list: "a list", dict: "a [table]"}


def read_job_file(path: Path) -> dict[str, Any]:
    """Return the validated options. `${NAME}` is an environment variable; relative paths start at `path.parent`."""
    try:
        options = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise TextlocError(f"cannot read the job file {path}: {error.strerror}") from None
    except ValueError as error:
        raise TextlocError(f"{path} is not valid TOML: {error}") from None
    options = _validate_options(options, KEYS, path)
    if "evaluate" in options:
        options["evaluate"] = _validate_options(options["evaluate"], EVALUATE_KEYS, path)
        if "truth" not in options["evaluate"]:
            raise TextlocError(f"{path}: [evaluate] needs a key 'truth'")
    return options


def _validate_options(options: dict[str, Any], keys: KeyTypes, path: Path) -> dict[str, Any]:
    for key, value in options.items():
        if key not in keys:
            raise TextlocError(f"{path}: unknown key {key!r}; {_suggest_key(key, keys)}")
        if type(value) not in keys[key] or (isinstance(value, list) and not all(isinstance(v, str) for v in value)):
            expected = (
                "a number" if float in keys[key] else " or ".join(_TYPE_NAMES[value_type] for value_type in keys[key])
            )
            raise TextlocError(f"{path}: {key} must be {expected}")
    return {key: _expand_value(key, value, path) if isinstance(value, str) else value for key, value in options.items()}


def _suggest_key(key: str, keys: KeyTypes) -> str:
    if key in KEYS:
        return "put it above [evaluate]"
    if key in EVALUATE_KEYS:
        return "put it under [evaluate]"
    canonical_keys = {word: word for word in keys} | {
        word: canonical_key for word, canonical_key in _SYNONYMS.items() if canonical_key in keys
    }
    close_matches = difflib.get_close_matches(key.lower(), canonical_keys, n=1)
    return f"did you mean {canonical_keys[close_matches[0]]!r}?" if close_matches else f"the keys are {', '.join(keys)}"


def _expand_value(key: str, value: str, path: Path) -> str:
    def get_variable(match: re.Match[str]) -> str:
        if match[1] not in os.environ:
            raise TextlocError(f"{path}: {key} needs the environment variable {match[1]}")
        return os.environ[match[1]]

    raw_value, value = value, re.sub(r"\$\{(\w+)\}", get_variable, value)
    # A relative path in a variable starts at the working directory.
    if not value or is_url(value) or raw_value.startswith(("${", "~")):
        return value
    relative_path = path.parent / value
    return str(relative_path) if key in _PATHS or (key in _PATHS_OR_NAMES and relative_path.exists()) else value
