"""Registers the commands of the `atcsense` program."""

from importlib.metadata import entry_points, version
from typing import Annotated

import typer

from atcsense.cli import flights, follow, models, operations, services, site, transcribe, triton, understand, watch
from atcsense.cli.archive.commands import export_package, search_archive

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
app.command("transcribe")(transcribe.transcribe_recordings)
app.command("understand")(understand.understand_text)
app.command("follow")(follow.follow_events)
app.command("flights")(flights.list_flights)
app.command("search")(search_archive)
app.command("export")(export_package)
app.command("serve")(services.serve_api)
app.command("worker")(services.start_worker)
app.command("ingest")(services.start_ingest)
app.command("topics")(services.create_missing_topics)
app.command("watch")(watch.watch_server)
models.commands.command("triton")(triton.write_triton_repository)
app.add_typer(models.commands, name="models")
app.add_typer(site.commands, name="site")
app.add_typer(operations.commands, name="operations")
# The training and benchmark packages import the runtime, never the reverse, so they register through entry points.
for entry_point in entry_points(group="atcsense.commands"):
    app.add_typer(entry_point.load(), name=entry_point.name)


def _print_version(is_requested: bool) -> None:
    if is_requested:
        print(f"atcsense {version('atcsense')}")
        raise typer.Exit


@app.callback()
def _declare_global_options(
    _: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Understand air traffic radio, in English and Mandarin."""
