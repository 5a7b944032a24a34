"""The `--cluster` option."""

from typing import Annotated

import typer

ClusterOption = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="Run on this Ray cluster: HOST:PORT of its head node, or auto.")
]
