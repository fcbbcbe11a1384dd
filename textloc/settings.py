"""The options that determine which words an image yields.

Each option is declared once, as a field of `Settings`. `Pipeline`, `detect`, `annotate`, job files and the command line
all derive their parameters from those fields. This module imports no third-party library, to keep `--help` fast.
"""

import hashlib
import inspect
import numbers
import os
import re
import unicodedata
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, fields
from functools import partial
from pathlib import Path
from typing import Any, Literal, NamedTuple

from textloc.errors import TextlocError
from textloc.validation import check_argument_types, check_type

METHODS = ("hybrid", "mser", "crf")
PDF_TEXT_MODES = ("auto", "ocr")
SHIPPED_MODELS = Path(__file__).parent / "models"

Location = str | os.PathLike[str]


class OptionSpec(NamedTuple):
    """The user-facing declaration of one setting."""

    help: str
    types: tuple[type, ...]  # the types accepted in a job file; the command line uses the first
    parse: Callable[[Any], Any]  # validates the user's value and returns the value to store
    metavar: str | None = None
    path: Literal["always", "if it exists"] | None = None  # when a job file's value is a path relative to that file


def _declare_option(default: Any, help: str, *types: type, **spec_fields: Any) -> Any:
    return field(default=default, metadata={"option": OptionSpec(help, types, **spec_fields)})


def _parse_choice(name: str, choices: tuple[str, ...], value: str) -> str:
    if value not in choices:
        raise TextlocError(f"unknown {name} {value!r}: choose from {', '.join(choices)}")
    return value


def _parse_flag(name: str, value: bool) -> bool:
    check_type(name, value, bool)
    return bool(value)


def _parse_min_score(score: float) -> float:
    if isinstance(score, bool) or not isinstance(score, numbers.Real) or not 0 <= float(score) <= 1:
        raise TextlocError(f"min_score must be a number from 0 to 1, not {score!r}")
    return float(score)


def _parse_lexicon(lexicon: Location | Iterable[str]) -> tuple[str, ...]:
    check_type("lexicon", lexicon, Location | Iterable[str])
    if isinstance(lexicon, str | os.PathLike):
        try:
            lexicon = [Path(lexicon).read_text(encoding="utf-8-sig")]
        except OSError as error:
            raise TextlocError(f"cannot read the lexicon {lexicon}: {error.strerror}") from error
        except UnicodeDecodeError as error:
            raise TextlocError(f"the lexicon {lexicon} is not UTF-8 text: save it as UTF-8") from error
    check_type("lexicon", lexicon := list(lexicon), list[str])
    entries = (unicodedata.normalize("NFC", entry) for entry in lexicon)
    words = {word.strip('",;') for entry in entries for word in re.split(r"[\s;]+|,(?!\d)", entry)} - {""}
    if not words:
        raise TextlocError("the lexicon has no words")
    return tuple(sorted(words))


def _parse_models(directory: Location) -> str:
    check_type("models", directory, Location)
    names = sorted(file.name for file in SHIPPED_MODELS.iterdir() if file.suffix in (".onnx", ".npz", ".json"))
    if not any(Path(directory, name).is_file() for name in names):
        raise TextlocError(f"no weights in {directory}: expected one or more of {', '.join(names)}")
    return str(Path(directory).resolve())


def _parse_reader(name: Location) -> str:
    check_type("reader", name, Location)
    return str(Path(name).resolve() if Path(name).exists() else name)


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The validated, hashable options. Passing None selects an option's default."""

    method: str = _declare_option(
        "hybrid",
        "The detection method: hybrid, mser or crf.",
        str,
        metavar="|".join(METHODS),
        parse=partial(_parse_choice, "method", METHODS),
    )
    read: bool = _declare_option(
        True, "Recognize the words, or only detect them.", bool, parse=partial(_parse_flag, "read")
    )
    thorough: bool = _declare_option(
        False, "Maximize recall, in up to five times the time.", bool, parse=partial(_parse_flag, "thorough")
    )
    min_score: float | None = _declare_option(
        None, "The lowest score to report, from 0 to 1.", float, int, metavar="X", parse=_parse_min_score
    )
    lexicon: tuple[str, ...] = _declare_option(
        (),
        "Words that the recognizer should prefer, or a text file of them.",
        str,
        list,
        metavar="FILE",
        parse=_parse_lexicon,
        path="always",
    )
    models: str | None = _declare_option(
        None, "A directory of weights from `textloc train`.", str, metavar="DIR", parse=_parse_models, path="always"
    )
    reader: str | None = _declare_option(
        None,
        "A PP-OCR recognition model for low-confidence words: a directory or a Hugging Face repository.",
        str,
        metavar="DIR|NAME",
        parse=_parse_reader,
        path="if it exists",
    )
    pdf_text: str = _declare_option(
        "auto",
        "auto: take a PDF's words from its text layer where they are verified; ocr: always recognize the pixels.",
        str,
        metavar="|".join(PDF_TEXT_MODES),
        parse=partial(_parse_choice, "pdf_text", PDF_TEXT_MODES),
    )

    def __post_init__(self) -> None:
        for name, option in OPTIONS.items():
            value, default = getattr(self, name), getattr(Settings, name)
            if value is not default:
                object.__setattr__(self, name, default if value is None else option.parse(value))
        if not self.read and (self.lexicon or self.reader):
            raise TextlocError("lexicon and reader have no effect with read=False (--no-read)")

    def get_model_path(self, name: str) -> Path:
        """Return the path of the weights file `name`: in the `models` directory if it is there, else as shipped."""
        if self.models is not None and (custom_path := Path(self.models, name)).is_file():
            return custom_path
        return SHIPPED_MODELS / name

    def get_model_paths(self, *names: str) -> dict[str, Path]:
        """Return `get_model_path` of each of `names`, keyed by name."""
        return {name: self.get_model_path(name) for name in names}

    def to_json(self) -> dict[str, Any]:
        """Return the options as JSON values. The lexicon may be long or private, so only its size and hash appear."""
        digest = hashlib.sha256("\n".join(self.lexicon).encode()).hexdigest()[:16]
        return vars(self) | {"lexicon": f"{len(self.lexicon)} words, sha256 {digest}" if self.lexicon else None}


OPTIONS: dict[str, OptionSpec] = {setting.name: setting.metadata["option"] for setting in fields(Settings)}


def expand_options[Function: Callable[..., Any]](function: Function, get_fields: Callable[[str], dict]) -> Function:
    """Replace the final `**` parameter in the signature of `function` with a keyword for each option that it lacks.

    `get_fields` returns the `default` and any `annotation` of the parameter for an option's name.
    """
    signature = inspect.signature(function)
    parameters = [*signature.parameters.values()][:-1] + [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, **get_fields(name))
        for name in OPTIONS
        if name not in signature.parameters
    ]
    function.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
    return function


def document_options[Function: Callable[..., Any]](function: Function) -> Function:
    """List the options in the signature and the docstring of `function`, and apply `check_argument_types`."""
    lines = "\n".join(rf"\g<1>{name}: {option.help}" for name, option in OPTIONS.items())
    function.__doc__ = re.sub(r"( +)\*\*options.*", lines, function.__doc__ or "")
    return check_argument_types(expand_options(function, lambda name: {"default": getattr(Settings, name)}))
