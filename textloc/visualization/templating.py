"""Render the files in templates/. Every value is escaped, so recognized text and file names cannot inject markup."""

import base64
import hashlib
from functools import cache
from importlib.resources import files
from typing import TYPE_CHECKING, Any

from textloc import __version__
from textloc.retrieval.atomic_output import replace_unprintable

if TYPE_CHECKING:
    import jinja2


def render_template(template: str, **values: Any) -> str:
    return _create_environment().get_template(template).render(values)


@cache
def load_script(name: str) -> tuple[str, str]:
    """Return viewer.js followed by the script `name`, and its hash for the page's Content-Security-Policy."""
    directory = files("textloc.visualization") / "templates"
    text = "\n".join((directory / file_name).read_text("utf-8") for file_name in ("viewer.js", name))
    return text, "sha256-" + base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()


def _format_timecode(seconds: float) -> str:
    """Format a position in a video as m:ss or h:mm:ss."""
    minutes, seconds = divmod(int(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{seconds:02}" if minutes >= 60 else f"{minutes}:{seconds:02}"


@cache
def _create_environment() -> "jinja2.Environment":
    import jinja2

    def format_value(value: Any) -> Any:
        if type(value) is str and not value.isprintable():
            return "\n".join(map(replace_unprintable, value.split("\n")))
        return f"{value:.1f}" if isinstance(value, float) else value

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("textloc.visualization"),
        autoescape=True,
        auto_reload=False,
        undefined=jinja2.StrictUndefined,
        finalize=format_value,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"number": "{:,.0f}".format, "score": "{:.2f}".format, "timecode": _format_timecode}
    environment.globals |= {"version": __version__, "load_script": load_script}
    return environment
