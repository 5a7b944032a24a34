"""`bugforge ui`."""

import os
import sys
import webbrowser
from pathlib import Path
from threading import Thread
from typing import Annotated, Any

import typer

from bugforge_env.errors import InputError


def _make_repeatable_option(metavar: str, help: str, default: str | bool = False) -> Any:
    return typer.Option(metavar=metavar, help=f"{help} May be repeated.", show_default=default)


def serve_ui(
    port: Annotated[
        int, typer.Option(metavar="N", min=0, max=65535, help="The TCP port; 0 selects a free one.")
    ] = 8501,
    policy: Annotated[list[Path] | None, _make_repeatable_option("DIR", "Add a policy from `bugforge train`.")] = None,
    agent: Annotated[
        list[str] | None, _make_repeatable_option("NAME", "Add an agent: hf:MODEL, llm:PROVIDER/MODEL or cmd:COMMAND.")
    ] = None,
    dataset: Annotated[
        list[str] | None, _make_repeatable_option("NAME", "Add a dataset, task file or directory to the Play page.")
    ] = None,
    runs: Annotated[
        list[Path] | None, _make_repeatable_option("DIR", "Show a run, or the runs in a directory.", "runs")
    ] = None,
    device: Annotated[str | None, typer.Option(metavar="NAME", help="Device for local models, such as cuda.")] = None,
    pass_env: Annotated[
        list[str] | None, _make_repeatable_option("NAME", "An environment variable for command agents.")
    ] = None,
    agent_config: Annotated[
        list[Path] | None, _make_repeatable_option("PATH", "A path that command agents may read and write.")
    ] = None,
    listen: Annotated[
        str,
        typer.Option(
            metavar="ADDRESS", help="The IP address. Anyone who can connect can run code here. Requires the sandbox."
        ),
    ] = "127.0.0.1",
    host_name: Annotated[
        list[str] | None, _make_repeatable_option("NAME", "A host name that clients use for this machine.")
    ] = None,
    browser: Annotated[bool, typer.Option(help="Open the page in a browser.")] = True,
) -> None:
    """Serve a web app for repairing pasted code, playing tasks and inspecting runs."""
    from bugforge_env.dataset import get_dataset_sources
    from bugforge_env.ui.catalog import Catalog

    catalog = Catalog.from_options(
        [*(policy or ()), *(agent or ())],
        dataset or (),
        runs or [Path("runs")],
        device=device,
        pass_env=pass_env or (),
        config_paths=[str(path.resolve()) for path in agent_config or ()],
    )
    # Validate the options at startup, not on the first request.
    for label in catalog.agents:
        catalog.create_agent(label)
    for source in dataset or ():
        if source not in get_dataset_sources() and not Path(source).exists():
            raise InputError(f"--dataset: {source!r} is not a file, a directory or a registered dataset")
    for directory in runs or ():
        if not directory.is_dir():
            raise InputError(f"--runs: {directory} is not a directory")

    from bugforge_env.ui.server import serve_app

    def announce_url(url: str) -> None:
        typer.echo(f"BugForge is at {url}\nCtrl-C stops it.")
        if browser and _has_display():
            Thread(target=webbrowser.open, args=[url], daemon=True).start()

    serve_app(catalog, port, listen, host_name or (), announce_url)


def _has_display() -> bool:
    """Return whether a graphical display exists. Without one, `webbrowser` opens a text browser in the terminal."""
    return sys.platform != "linux" or any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY")))
