"""The manual against the code: links, options and signatures."""

import inspect
import re
from pathlib import Path

import pytest
import typer

import textloc
from textloc.cli import COMMANDS, app

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md"), *ROOT.glob("textloc/**/*.md")])


def read_prose(path):
    return re.sub(r"```.*?```", "", path.read_text("utf-8"), flags=re.DOTALL)


def list_anchors(path):
    headings = re.findall(r"^#+ (.+)", read_prose(path), re.MULTILINE)
    return [re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_relative_links_resolve(page):
    broken_links = []
    for link in re.findall(r"\]\((?!\w+:)([^)\s]+)\)", read_prose(page)):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        if not target.exists() or (anchor and anchor not in list_anchors(target)):
            broken_links.append(link)
    assert broken_links == []


def test_pages_named_in_source_exist():
    paths = [path for name in ("textloc", "jobs", "notebooks", "cluster") for path in (ROOT / name).rglob("*.*")]
    references = {
        (str(path.relative_to(ROOT)), page)
        for path in paths
        if path.suffix in (".py", ".ipynb", ".toml", ".sh", ".yaml")
        for page in re.findall(r"docs/[\w/-]+\.md", path.read_text("utf-8"))
    }
    assert references
    assert sorted(reference for reference in references if not (ROOT / reference[1]).exists()) == []


@pytest.mark.parametrize("command", COMMANDS)
def test_command_reference_lists_exactly_the_options(command):
    (section,) = re.findall(
        rf"^## {command}\n(.*?)(?=^## |\Z)", read_prose(ROOT / "docs/reference/cli.md"), re.DOTALL | re.MULTILINE
    )
    documented = set(re.findall(r"(?<![\w-])--?[a-z][\w-]*", section))
    parameters = typer.main.get_command(app).commands[command].params
    options = [{*option.opts, *option.secondary_opts} for option in parameters if option.opts[0].startswith("-")]
    assert [spellings for spellings in options if not spellings & documented] == []
    assert documented <= set().union(*options)


def test_python_reference_matches_signatures():
    signatures = dict(re.findall(r"^\| `(\w+)\((.*?)\)`", read_prose(ROOT / "docs/reference/python.md"), re.MULTILINE))
    assert signatures.keys() == set(textloc.__all__) - {"BATCH_SCHEMA", "TextlocError"}
    for name, signature in signatures.items():
        documented = re.findall(r"(?<![*\w])\w+", signature)
        assert documented == list(inspect.signature(getattr(textloc, name)).parameters)[: len(documented)], name
