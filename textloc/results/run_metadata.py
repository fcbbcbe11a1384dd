"""run.json: the provenance of a result, and the check that another run may add to it."""

import json
from datetime import UTC, datetime
from typing import Any

from textloc import __version__
from textloc.errors import TextlocError
from textloc.io.storage_path import StoragePath, describe_error
from textloc.results.migration import upgrade_metadata
from textloc.results.schemas import FORMAT, RUN_ENTRY_KEYS
from textloc.settings import Settings

Run = dict[str, Any]


class IncompatibleResultError(TextlocError):
    """This job cannot add to the existing result. The message continues the sentence "OUT holds ..."."""


def read_run(directory: StoragePath) -> Run | None:
    """Return the content of run.json with the keys of the current format, or None if the file does not exist."""
    file = directory / "run.json"
    try:
        run = json.loads(file.read_bytes())
    except FileNotFoundError, NotADirectoryError:
        return None
    except ValueError:
        run = None
    except Exception as error:  # each storage backend has its own exception types
        raise TextlocError(f"cannot read {file}: {describe_error(error)}") from None
    if not isinstance(run, dict) or not {"textloc", "format"} <= run.keys():
        raise TextlocError(f"{file} was not written by textloc")
    if run["format"] not in range(1, FORMAT + 1):
        raise TextlocError(f"{directory} has format {run['format']}, from textloc {run['textloc']}: upgrade textloc")
    return upgrade_metadata(run)


class RunMetadata:
    """The content of run.json during and after one job.

    Args:
        previous: run.json at the start of the job, if the result has rows.
        run: The job's entry in `runs`.
        source: The keys that describe the source and the columns that are taken from it.
        overwrite, refresh: The options of `annotate`.

    Attributes:
        run_id: The index of the job's entry in `runs`, which is its value in the column `run`.
        valid_run_ids: The runs whose rows need not be recomputed.
        older_run_ids: Those of them that used other weights or another release.

    Raises:
        IncompatibleResultError: If the job's settings differ from those of the existing rows.
    """

    def __init__(self, previous: Run | None, run: Run, source: Run, *, overwrite: bool, refresh: bool) -> None:
        runs: list[Run] = list(previous["runs"]) if previous else []
        if previous and not overwrite and (differences := list_setting_differences(runs[-1], run)):
            raise IncompatibleResultError(f"another kind of result: {'; '.join(differences)}")
        # An interrupted overwrite resumes: all runs from its first one on belong to it.
        first_overwrite_id = None
        if overwrite:
            first_overwrite_id = (
                previous["overwriting"] if previous and previous["overwriting"] is not None else len(runs)
            )
        if first_overwrite_id == len(runs) or not runs or runs[-1] | {"started": run["started"]} != run:
            runs.append(run)
        self.run_id = len(runs) - 1
        compatible_ids = {
            run_id
            for run_id in range(first_overwrite_id or 0, len(runs))
            if not list_setting_differences(runs[run_id], run)
        }
        older_ids = {
            run_id for run_id in compatible_ids if any(runs[run_id][key] != run[key] for key in ("models", "textloc"))
        }
        self.valid_run_ids = compatible_ids - older_ids if overwrite or refresh else compatible_ids
        self.older_run_ids = older_ids & self.valid_run_ids
        self._has_all_gps = bool(source["gps"]) and (previous is None or previous["gps"])
        self._content = {"format": FORMAT, **run, **source, "runs": runs, "overwriting": first_overwrite_id}

    def to_started_json(self) -> Run:
        return self._content | {"gps": self._has_all_gps, "finished": None, "summary": None}

    def to_finished_json(self, summary: dict[str, Any]) -> Run:
        return self._content | {
            "gps": self._has_all_gps or (self._content["gps"] and not summary["out_of_reach"]),
            "overwriting": None,
            "finished": format_current_time(),
            "summary": summary,
        }


def create_run_entry(settings: dict[str, Any], weights: dict[str, str], code: str) -> Run:
    """Return an entry of `runs` from the pipeline's settings, its weight hashes and the code version."""
    other_settings = {name: value for name, value in settings.items() if name != "method"}
    values = __version__, code, settings["method"], other_settings, weights, format_current_time()
    return dict(zip(RUN_ENTRY_KEYS, values, strict=True))


def create_placeholder_metadata(count: int) -> Run:
    """Return a substitute for a missing run.json with `count` runs, so that a new run gets an unused id."""
    return upgrade_metadata({}) | {"runs": [dict.fromkeys(RUN_ENTRY_KEYS)] * count}


def list_setting_differences(previous: Run, run: Run) -> list[str]:
    """Describe the settings that make two runs incompatible. Weights may differ, since each row records its run."""
    if previous["settings"] is None:
        return ["its run.json is missing"]
    # A setting that is newer than the result had its default value.
    before, after = (
        Settings().to_json() | entry["settings"] | {"method": entry["method"]} for entry in (previous, run)
    )
    # A recognition model is identified by its hash, not by its path.
    recognizer_hash = run["models"].get("ppocr")
    ignored_keys = (
        {"models", "reader"} if recognizer_hash and recognizer_hash == previous["models"].get("ppocr") else {"models"}
    )
    if "pdf_text" not in previous["settings"]:  # it predates the setting, and is valid under either value
        ignored_keys.add("pdf_text")
    changed = [key for key, value in after.items() if key not in ignored_keys and before.get(key) != value]
    return [f"{key} was {_format_value(before.get(key))} and is now {_format_value(after[key])}" for key in changed]


def list_changed_weights(first_hashes: dict[str, str], second_hashes: dict[str, str]) -> list[str]:
    """Return the names of the models whose hashes differ."""
    return sorted(name for name in first_hashes | second_hashes if first_hashes.get(name) != second_hashes.get(name))


def format_current_time() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


def _format_value(value: object) -> str:
    return ("on" if value else "off") if isinstance(value, bool) else "none" if value is None else str(value)
