"""HTTP routes. `/` returns the page, whose script requests the others. No route writes anything."""

import posixpath
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from datetime import tzinfo
from typing import Any
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from flask import Flask, Response, abort, request, send_file
from werkzeug.exceptions import HTTPException

from textloc.errors import TextlocError
from textloc.io.byte_buffers import ContentStream
from textloc.io.storage_path import describe_error
from textloc.retrieval.atomic_output import replace_unprintable
from textloc.retrieval.matching import load_kernels
from textloc.retrieval.page_records import PageRecord
from textloc.retrieval.partition_scan import Location
from textloc.server.access_control import SECURITY_HEADERS, AccessPolicy
from textloc.server.image_cache import ImageCache
from textloc.server.index_cache import IndexCache
from textloc.server.partition_index import PartitionIndex
from textloc.server.search_index import SearchIndex, SearchResponse
from textloc.server.search_request import SearchRequest
from textloc.visualization.figure import BackgroundImage, Viewport, build_figure, build_word_outlines, get_page_viewport
from textloc.visualization.highlighting import Highlight, locate_highlights, split_text
from textloc.visualization.source_images import SourcePage
from textloc.visualization.templating import render_template

PAGE_SIZE = 48
# The page asks for more than PAGE_SIZE results to restore or refresh a list that was scrolled.
MAX_PAGE_SIZE = 100 * PAGE_SIZE


def create_app(out: Location, access: AccessPolicy) -> Flask:
    """Load the result in `out` and return the WSGI application that serves it under `access`."""
    search_executor = ThreadPoolExecutor(1)  # one search at a time bounds memory; each search is multithreaded
    search_executor.submit(load_kernels)
    index_cache = IndexCache(out)
    image_cache = ImageCache(index_cache.result)
    app = Flask(__name__, static_folder=None)
    app.before_request(access.authorize_request)

    def render_results(template: str, **values: Any) -> str:
        index, search_request = index_cache.get_index(), SearchRequest.from_parameters(request.args)
        start = max(request.args.get("start", 0, int), 0)
        count = min(max(request.args.get("count", 0, int), PAGE_SIZE), MAX_PAGE_SIZE)
        search = search_executor.submit(index.search_pages, search_request, start, count, _get_time_zone())
        try:
            response, reason = search.result(), index.empty_reason
        except TextlocError as error:
            response, reason = SearchResponse(), describe_error(error).capitalize() + "."
        return render_template(
            template,
            index=index,
            search_request=search_request,
            response=response,
            start=start,
            reason=reason,
            **values,
        )

    def read_requested_page[Value](function: Callable[[PartitionIndex, int], Value]) -> Value:
        """Call `function` on the requested page. Only names in the result are ever passed to the source."""

        def read_page(index: SearchIndex) -> Value:
            location = index.find_page(request.args.get("image", ""), request.args.get("page", 1, int) - 1)
            return function(*(location or abort(404, "The result has no such image.")))

        return index_cache.read_index(read_page)

    def open_source_page(record: PageRecord) -> SourcePage:
        """A failed file can be any path that a manifest listed, so it is never opened."""
        return SourcePage(None, record.error) if record.error else image_cache.get_file(record.image).open_page(record)

    @app.get("/")
    def get_search_page() -> str:
        return render_results("serve.html", reconnect_key=access.reconnect_key)

    @app.get("/results")
    def get_results() -> str:
        return render_results("results.html")

    @app.get("/filters")
    def get_filters() -> str:
        """Polled by the page to detect the new rows of a running job."""
        return render_template("filters.html", index=index_cache.get_index(), search_request=SearchRequest())

    @app.get("/preview")
    def get_thumbnail() -> str:
        def render_thumbnail(partition_index: PartitionIndex, row: int) -> str:
            if error := partition_index.pages["error"][row].as_py():
                abort(404, error)
            highlights = tuple(request.args.getlist("word", Highlight.from_string))
            return image_cache.get_thumbnail(partition_index, row, highlights).html

        return read_requested_page(render_thumbnail)

    @app.get("/viewer")
    def get_viewer() -> str:
        record, highlights = read_requested_page(_read_highlighted_record)
        source_page, page_url = open_source_page(record), SearchRequest().build_url(record.image, record.page)
        outlines = [] if source_page.is_changed and source_page.image else build_word_outlines(record.words, highlights)
        if source_page.image is None:
            figure = build_figure(get_page_viewport(record), None, outlines)
        else:
            viewport = Viewport(0, 0, source_page.image.width, source_page.image.height)
            figure = build_figure(viewport, BackgroundImage(f"picture{page_url}"), outlines)
        return render_template(
            "viewer.html",
            record=record,
            figure=figure,
            segments=split_text(record.text, record.words.text.tolist(), highlights),
            note=source_page.note,
            link=source_page.image and f"original{page_url}",
            time_zone=_get_time_zone(),
        )

    @app.get("/picture")
    def get_image() -> Response:
        source_page = open_source_page(read_requested_page(PartitionIndex.read_record))
        image = source_page.image or abort(404, source_page.note)
        return Response(image_cache.encode_jpeg(image), mimetype="image/jpeg")

    @app.get("/original")
    def get_original_file() -> Response:
        record = read_requested_page(PartitionIndex.read_record)
        source_page = open_source_page(record)
        if source_page.image is None or (content := image_cache.get_file(record.image).content) is None:
            abort(404, source_page.note)
        name = replace_unprintable(posixpath.basename(record.image.partition("?***")[0])) or "image"
        stream: Any = ContentStream(content)
        response = send_file(stream, "application/octet-stream", as_attachment=True, download_name=name)
        response.headers["Content-Security-Policy"] = "sandbox; default-src 'none'"
        return response

    @app.errorhandler(HTTPException)
    def handle_http_error(error: HTTPException) -> Response:
        return Response(error.description, error.code, mimetype="text/plain")

    @app.errorhandler(TextlocError)
    def handle_textloc_error(error: TextlocError) -> Response:
        return Response(describe_error(error), 503, mimetype="text/plain")

    @app.after_request
    def add_headers(response: Response) -> Response:
        response.headers.update(SECURITY_HEADERS | {"Cache-Control": "no-store"})
        return response

    return app


def _read_highlighted_record(partition_index: PartitionIndex, row: int) -> tuple[PageRecord, list[Highlight]]:
    """Read a page with its words, and locate the hits of the request's query on it."""
    search_request, word_indices = SearchRequest.from_parameters(request.args), list[int]()
    if (query := search_request.build_query()) is not None:
        word_indices, _ = partition_index.get_hit_words(row, partition_index.find_hits(query))
    highlights = locate_highlights(partition_index.get_texts(row), word_indices, search_request.q)
    return partition_index.read_record(row, with_words=True), highlights


def _get_time_zone() -> tzinfo | None:
    """Return the browser's time zone, which serve.js sends, or None for the server's."""
    try:
        return ZoneInfo(request.headers.get("X-Time-Zone", ""))
    except ZoneInfoNotFoundError, ValueError, OSError:
        return None
