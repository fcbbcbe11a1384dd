"""Arguments and options that several commands share."""

from collections.abc import Callable
from typing import Annotated, Any

import typer

from textloc.settings import OPTIONS, Settings, expand_options

ResultDirectory = Annotated[
    str, typer.Argument(metavar="OUT", help="The result directory or URL that `textloc annotate` wrote.")
]
Workers = Annotated[
    int | None,
    typer.Option(metavar="N", help="Worker processes to start on this machine.", show_default="one per core"),
]
Scheduler = Annotated[
    str | None,
    typer.Option(metavar="ADDRESS", help="Use a running Dask cluster: tcp://host:8786, or a scheduler file."),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON on standard output.")]


def add_settings_options(command: Callable[..., None]) -> Callable[..., None]:
    """Replace the `**settings` of `command` with one option per field of `Settings`. An omitted option is None."""
    return expand_options(command, lambda name: {"default": None, "annotation": _build_annotation(name)})


def _build_annotation(name: str) -> Any:
    spec, default, flag = OPTIONS[name], getattr(Settings, name), name.replace("_", "-")
    declaration, default_text = f"--{flag}", default or False
    if isinstance(default, bool):
        declaration, default_text = f"--{flag}/--no-{flag}", flag if default else False
    option = typer.Option(declaration, metavar=spec.metavar, help=spec.help, show_default=default_text)
    return Annotated[spec.types[0] | None, option]
