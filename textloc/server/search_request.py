"""A search request: the fields of the search form, which are also the query parameters of its URL."""

from collections.abc import Mapping
from datetime import date, datetime, time, timedelta, tzinfo
from typing import NamedTuple
from urllib.parse import urlencode

from textloc.errors import TextlocError
from textloc.retrieval.matching import TextQuery
from textloc.retrieval.text_normalization import fold_text

CHOICES = {
    "show": {
        "": "Everything",
        "text": "With text",
        "blank": "Without text",
        "failed": "Failed files",
        "skipped": "Skipped files",
    },
    "order": {"": "Best match", "newest": "Newest first", "oldest": "Oldest first"},
}
SCRIPT_NAMES = {
    **{"Arab": "Arabic", "Beng": "Bengali", "Cyrl": "Cyrillic", "Deva": "Devanagari", "Grek": "Greek"},
    **{"Hang": "Korean", "Hani": "Chinese", "Hebr": "Hebrew", "Jpan": "Japanese", "Latn": "Latin"},
}
# Converting the first or last possible date to a timestamp would overflow.
_MIN_DATE, _MAX_DATE = date(100, 1, 1), date(9998, 12, 31)


class SearchRequest(NamedTuple):
    """An empty field imposes no condition. Users bookmark these URLs, so the field names are public."""

    q: str = ""
    exact: str = ""
    folder: str = ""  # a directory prefix of the image name
    name: str = ""  # a substring of the image name
    since: str = ""  # an ISO date
    until: str = ""  # inclusive
    script: str = ""
    show: str = ""
    order: str = ""

    @classmethod
    def from_parameters(cls, parameters: Mapping[str, str]) -> "SearchRequest":
        """Parse URL query parameters, ignoring a value that is not among the field's CHOICES."""
        values = {field: parameters.get(field, "") for field in cls._fields}
        return cls(**{field: value for field, value in values.items() if value in CHOICES.get(field, [value])})

    @property
    def filter_count(self) -> int:
        """The number of fields other than `q` that are set."""
        return sum(map(bool, self[1:]))

    def build_query(self) -> TextQuery | None:
        return TextQuery(self.q, exact=bool(self.exact)) if fold_text(self.q).strip() else None

    def get_minute_range(self, time_zone: tzinfo | None) -> tuple[int, int]:
        """Return the half-open range from `since` to `until` in minutes since 1970 UTC.

        Days start at midnight in `time_zone`. None is the server's time zone.
        """
        try:
            first, last = map(date.fromisoformat, (self.since or str(date.min), self.until or str(date.max)))
        except ValueError:
            raise TextlocError("dates must have the format 2024-12-31") from None
        first, last = (min(max(day, _MIN_DATE), _MAX_DATE) for day in (first, last))
        first_midnight, end_midnight = (
            datetime.combine(day, time(), time_zone) for day in (first, last + timedelta(1))
        )
        return int(first_midnight.timestamp() // 60), int(end_midnight.timestamp() // 60)

    def build_url(self, image: str = "", page: int = 0) -> str:
        """Return the relative URL of this search, or of one page in it. URLs number pages from 1."""
        values = self._asdict() | {"image": image, "page": page + 1 if page else ""}
        return "?" + urlencode({field: value for field, value in values.items() if value}, safe="/")
