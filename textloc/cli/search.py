"""`textloc search`."""

import json
import sys
from datetime import timedelta
from typing import TYPE_CHECKING, Annotated, Any

import typer

from textloc.cli.options import AsJson, ResultDirectory
from textloc.errors import TextlocError

if TYPE_CHECKING:
    import pyarrow as pa

    from textloc.retrieval.searching import SearchResults

TERMINAL_LIMIT = 40
BATCH_ROWS = 10_000


def search(
    out: ResultDirectory,
    query: Annotated[
        str | None, typer.Argument(metavar="[QUERY]", help="A word, part of one, or a phrase in quotes.")
    ] = None,
    queries: Annotated[
        str | None, typer.Option(metavar="FILE", help="Search for each line of a text file, or each row of a table.")
    ] = None,
    column: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="The table's column of queries. Repeat to join several.")
    ] = None,
    exact: Annotated[bool, typer.Option("--exact", help="Return only exact matches.")] = False,
    regex: Annotated[bool, typer.Option("--regex", help="A query is a regular expression for single words.")] = False,
    limit: Annotated[
        int | None,
        typer.Option(
            metavar="N", help="The N best hits per query.", show_default=f"all; {TERMINAL_LIMIT} on a terminal"
        ),
    ] = None,
    output: Annotated[
        str | None, typer.Option("--output", "-o", metavar="FILE", help="Write the hits to a .csv or .parquet file.")
    ] = None,
    html: Annotated[str | None, typer.Option(metavar="FILE", help="Also write the hits as a gallery.")] = None,
    as_json: AsJson = False,
) -> None:
    """Find words and phrases, ignoring case and accents. The closest matches come first."""
    if (query is None) == (queries is None):
        raise TextlocError("give either QUERY or --queries FILE")
    if column and queries is None:
        raise TextlocError("--column needs --queries FILE")
    from textloc.results import Partition, Result
    from textloc.retrieval.partition_scan import read_current_snapshot
    from textloc.retrieval.query_files import read_queries, resolve_hits_path, write_hits
    from textloc.retrieval.searching import describe_unsearched_files, search_partitions

    result = Result(out)
    text = query or "" if queries is None else read_queries(queries, column or ())
    output_path = None if output is None else resolve_hits_path(result, output)
    if html is not None:
        from textloc.visualization.gallery import resolve_html_path, write_hits_page

        gallery_path = resolve_html_path(result, html, "")
    if limit is None and output is None and html is None and not as_json and sys.stdout.isatty():
        limit = TERMINAL_LIMIT

    def search_snapshot(partitions: list[Partition]) -> tuple["SearchResults", str | None]:
        results = search_partitions(partitions, text, exact=exact, regex=regex, limit=limit)
        if html is not None:
            write_hits_page(
                result, partitions, text if isinstance(text, str) else ", ".join(text), results, gallery_path
            )
        return results, describe_unsearched_files(result, partitions) if results.unmatched_queries else None

    results, explanation = read_current_snapshot(result, search_snapshot)
    hits = results.top_hits
    if output_path:
        write_hits(hits, output_path)
    if as_json:
        _print_json(hits)
    elif not output_path:
        _print_lines(hits := hits.slice(0, TERMINAL_LIMIT) if limit is None and sys.stdout.isatty() else hits)
    summary: list[str | None] = [_format_totals(results, len(hits))]
    if queries is not None and results.unmatched_queries:
        summary.append(_format_unmatched(results.unmatched_queries, len(set(text))))
    summary += [explanation, output_path and f"Hits: {output_path}", html and f"Gallery: {gallery_path}"]
    print(*filter(None, summary), sep="\n", file=sys.stderr)


def _format_totals(results: "SearchResults", shown_count: int) -> str:
    hit_count, page_count = results.hit_count, results.page_count
    totals = f"{hit_count:,} hit{'s' * (hit_count != 1)} in {page_count:,} image{'s' * (page_count != 1)}"
    return totals + (f"; these are the best {shown_count:,} (see --limit)" if shown_count < hit_count else "")


def _format_unmatched(unmatched_queries: list[str], query_count: int) -> str:
    from textloc.retrieval.atomic_output import replace_unprintable

    heading = f"No hit for {len(unmatched_queries):,} of {query_count:,} queries:"
    return "\n  ".join([heading, *map(replace_unprintable, unmatched_queries)])


def _print_json(hits: "pa.Table") -> None:
    separator = ""
    print("[", end="")
    for batch in hits.to_batches(BATCH_ROWS):
        if rows := batch.to_pylist():
            print(separator + json.dumps(rows)[1:-1], end="")
            separator = ", "
    print("]")


def _print_lines(hits: "pa.Table") -> None:
    """Print one line per hit, with aligned columns on a terminal and tab separators in a pipe."""
    from textloc.evaluation.name_matching import format_page_name
    from textloc.retrieval.atomic_output import measure_text_width, replace_unprintable

    def format_cells(hit: dict[str, Any]) -> list[str]:
        name = format_page_name(hit["image"], hit["page"])
        if hit["video_start"] is not None:
            name = f"{hit['image']} {timedelta(seconds=int(hit['video_start']))}"
        cells = [name, hit["text"], hit["match"], "{x0},{y0},{x1},{y1}".format_map(hit), "gone" if hit["gone"] else ""]
        return [*map(replace_unprintable, [hit["query"], *cells] if "query" in hit else cells)]

    for batch in hits.to_batches(BATCH_ROWS):
        rows = [*map(format_cells, batch.to_pylist())]
        if sys.stdout.isatty():
            widths = [max(map(measure_text_width, column)) for column in zip(*rows, strict=True)]
            for row in rows:
                cells = (
                    cell + " " * (width - measure_text_width(cell)) for cell, width in zip(row, widths, strict=True)
                )
                print("  ".join(cells).rstrip())
        else:
            sys.stdout.writelines("\t".join(row).rstrip("\t") + "\n" for row in rows)
