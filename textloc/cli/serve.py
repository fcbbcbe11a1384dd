"""`textloc serve`."""

import sys
from typing import Annotated

import typer

from textloc.cli.options import ResultDirectory


def serve(
    out: ResultDirectory,
    port: Annotated[int, typer.Option(metavar="N", min=0, max=65535, help="0 selects a free port.")] = 8642,
    host: Annotated[str, typer.Option(metavar="ADDRESS", help="0.0.0.0 also accepts other machines.")] = "127.0.0.1",
) -> None:
    """Search and browse a result in a web browser: print a URL with an access token, and serve until Ctrl-C."""
    import pyarrow as pa

    from textloc.server import open_server

    pa.set_memory_pool(pa.system_memory_pool())  # lets NumPy reuse the memory that Arrow frees
    server = open_server(out, host, port)
    print(
        "Open this URL in a browser. Anyone who has its token can see the images. Ctrl-C stops the server.",
        file=sys.stderr,
    )
    print(server.url, flush=True)
    server.waitress.run()
