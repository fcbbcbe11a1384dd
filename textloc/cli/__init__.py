"""The command line. Each command is a function in the module of its name, and imports its dependencies lazily."""

import sys
from collections.abc import Callable
from importlib import import_module
from typing import Annotated, Any

import typer

from textloc import __version__
from textloc.errors import TextlocError
from textloc.io.urls import sanitize_text

COMMANDS = ("demo", "annotate", "evaluate", "search", "serve", "report", "export", "train")

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,  # plain help prints several times faster, and a usage error stays on one line
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _print_version(is_requested: bool) -> None:
    if is_requested:
        print(f"textloc {__version__}")
        raise typer.Exit


@app.callback()
def _handle_global_options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Find and read the words in large photo archives, on one machine or a Dask cluster."""


for _name in COMMANDS:
    app.command(_name)(getattr(import_module(f"textloc.cli.{_name}"), _name))


def main(pipeline_factory: Callable[..., Any] | None = None) -> None:
    """Run the command line. `pipeline_factory` replaces `Pipeline`, to annotate with custom components."""
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]  # text may be in any script
    try:
        app(prog_name="textloc", obj=pipeline_factory)
    except (TextlocError, OSError) as error:
        sys.exit("textloc: " + " ".join(sanitize_text(str(error)).split()))
