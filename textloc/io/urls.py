"""URL predicates, and removal of possible secrets from URLs that are displayed or stored."""

import hashlib
import re

_URL = re.compile(r"[a-zA-Z][a-zA-Z0-9+]+(://|::)")
_HTTP_URL = re.compile(r"https?://", re.IGNORECASE)
# Greedy up to the last "@" of the authority. A password may contain "/", as AWS secret keys do.
_USER_INFO = re.compile(r"(?<=://)(?:[^/\s:@\[]*:(?!\d+/)[^\s@]*@|[^/\s]*@)+")
# A trailing quote or punctuation mark is not part of the URL.
_URL_IN_TEXT = re.compile(r"""[a-zA-Z][a-zA-Z0-9+]*://[^\s?#;]*[?#;]\S*[^\s'"):;,.]""")
# Parameters of a path segment, as in "a.jpg;jsessionid=1".
_PATH_PARAMETERS = re.compile(r";[^/;=]*=[^/]*")
# The replacement for a query. The path of an archive member may follow it.
_MASK = re.compile(r"\*\*\*[0-9a-f]{16}(?![^/])")


def is_url(location: str) -> bool:
    """Return whether `location` is a URL or an fsspec chain of URLs."""
    return _URL.match(location) is not None and "://" in location


def is_http_url(location: str) -> bool:
    """Return whether `location` has the scheme http or https."""
    return _HTTP_URL.match(location) is not None


def strip_query(path: str) -> str:
    """Remove the query from a URL, and the path parameters from an HTTP URL. Other paths are returned unchanged."""
    if "://" not in path:
        return path
    return _PATH_PARAMETERS.sub("", path.partition("?")[0]) if is_http_url(path) else path.partition("?")[0]


def strip_fragment(url: str) -> str:
    """Remove the fragment, which is never sent to the server, from an HTTP or relative URL."""
    return url.partition("#")[0] if _has_http_syntax(url) else url


def strip_secrets(name: str) -> str:
    """Remove the digest that `sanitize_url` added to `name`, so that the names of re-signed URLs become equal."""
    base, _, query = name.partition("?")
    return base + query[mask.end() :] if (mask := _MASK.match(query)) else name


def sanitize_url(url: str) -> str:
    """Remove everything from `url` that may be secret. The function is idempotent.

    The user info is dropped, as is a fragment with parameters. The query and the path parameters are replaced with
    `?***` and a digest, which keeps distinct URLs distinct.
    """
    if not has_masked_query(url := _strip_user_info(url)):
        if "=" in url.partition("#")[2] and not _has_query(url):
            url = strip_fragment(url)
        base, _, query = url.partition("?")
        if _has_http_syntax(url) and (parameters := _PATH_PARAMETERS.findall(base)):
            base, query = _PATH_PARAMETERS.sub("", base), "".join(parameters) + query
        # In other stores, "?" is usually a wildcard or part of a key.
        if query and (is_http_url(url) or "=" in query):
            url = f"{base}?***{hashlib.sha256(query.encode(errors='backslashreplace')).hexdigest()[:16]}"
    return _USER_INFO.sub("", url)


def get_url_name(url: str) -> str:
    """Return the image name of an absolute or relative URL in a manifest."""
    return sanitize_url(url if _has_query(url := _strip_user_info(url)) else strip_fragment(url))


def sanitize_text(text: str) -> str:
    """Apply `sanitize_url` to every URL in `text`."""
    return _USER_INFO.sub("", _URL_IN_TEXT.sub(lambda match: sanitize_url(match[0]), text))


def has_masked_query(name: str) -> bool:
    """Return whether `sanitize_url` replaced a query in `name`, which therefore cannot be fetched."""
    return _MASK.match(name.partition("?")[2]) is not None


def _strip_user_info(url: str) -> str:
    base, separator, query = url.partition("?")
    return _USER_INFO.sub("", base) + separator + query


def _has_query(url: str) -> bool:
    """If so, the digest of the query includes any fragment."""
    return "?" in url.partition("#")[0]


def _has_http_syntax(url: str) -> bool:
    """In other stores, "#" and ";" are ordinary characters of a key."""
    return not is_url(url) or any(map(is_http_url, url.split("::")))
