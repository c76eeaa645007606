"""The `atcsense site` command group."""

from pathlib import Path
from typing import Annotated

import typer

from atcsense.core.site import Site

commands = typer.Typer(no_args_is_help=True, help="Validate site files.")


@commands.command("check")
def check_site_file(
    site_path: Annotated[Path, typer.Argument(metavar="FILE", help="The site file.")],
    udp_ports: Annotated[
        str | None,
        typer.Option(metavar="PORT,...", help="The only UDP ports that reach ingest.  [default: any port]"),
    ] = None,
    has_kafka: Annotated[
        bool, typer.Option("--kafka/--no-kafka", help="Whether ingest has Kafka, which kafka:// radios need.")
    ] = True,
    has_ingest: Annotated[
        bool, typer.Option("--ingest/--no-ingest", help="Whether ingest runs with this file, so that radios are used.")
    ] = True,
) -> None:
    """Fail if the services would reject a site file. No radio or live feed is opened."""
    from atcsense.cli.processes import site_check  # imports the Kafka client, which would slow every other command

    allowed_ports = None if udp_ports is None else _parse_ports(udp_ports)
    site = Site.load(site_path)
    site_check.check_feeds(site)
    if has_ingest:
        site_check.check_radios(site, has_kafka)
        site_check.check_udp_ports(site, allowed_ports)
    radio_count = sum(len(channel.all_radios) for channel in site.channels)
    print(f"{site_path} is valid (channels: {len(site.channels)}, radios: {radio_count}, feeds: {len(site.feeds)})")


def _parse_ports(text: str) -> set[int]:
    try:
        return {int(port) for port in text.split(",") if port}
    except ValueError:
        raise typer.BadParameter(f"--udp-ports takes numbers separated by commas, not {text!r}") from None
