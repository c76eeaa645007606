"""Validates a site by constructing what the services construct at startup, without starting any of it."""

import tempfile
import threading
from collections.abc import Collection, Iterator
from contextlib import closing
from ipaddress import IPv4Address
from pathlib import Path

from atcsense.core.network import ANY_INTERFACE, is_loopback, parse_url
from atcsense.core.settings import Settings
from atcsense.core.site import Site, is_url
from atcsense.errors import InputError
from atcsense.flights.correction import Corrector
from atcsense.flights.feeds import assign_feed_names
from atcsense.flights.live import LiveFeed
from atcsense.flights.surveillance import Surveillance
from atcsense.follow.follower import Follower
from atcsense.transport.ingest.radios import RadioManager
from atcsense.transport.ingest.spool import Spool
from atcsense.transport.kafka.cluster import Cluster

_UDP_SCHEMES = {"rtp", "airband", "asterix"}
_SPOOL_BYTES = 2**20
_UNUSED_BROKER_ADDRESS = "127.0.0.1:1"  # never connected to, since no radio is started


def check_feeds(site: Site) -> None:
    """Raise InputError if correction or follow would reject the site's feeds or channels."""
    for feed, name in assign_feed_names(site.feeds).items():
        LiveFeed(feed, name, lambda reports: None)
    with closing(Surveillance()) as surveillance:
        surveillance.configure(site.channels, site.feeds, local_feeds=[])
        Corrector(site, surveillance)
    Follower().use_site(site)


def check_radios(site: Site, has_kafka: bool) -> None:
    """Raise InputError if ingest would reject one of the site's radios."""
    cluster = Cluster(Settings(kafka=_UNUSED_BROKER_ADDRESS)) if has_kafka else None
    with tempfile.TemporaryDirectory() as spool_directory:
        spool = Spool(Path(spool_directory), _SPOOL_BYTES)
        RadioManager(spool, cluster, lambda name, target: threading.Thread(name=name)).apply_site(site)


def check_udp_ports(site: Site, allowed_ports: Collection[int] | None) -> None:
    """Raise InputError if two UDP sources conflict, or one needs a port outside `allowed_ports` (None allows all)."""
    listeners: list[tuple[str, str, int]] = []
    for description, host, port in _list_udp_sources(site):
        for other_description, other_host, other_port in listeners:
            addresses_overlap = host == other_host or str(ANY_INTERFACE) in {host, other_host}
            is_same_multicast_group = _is_multicast(host) and host == other_host
            if port == other_port and addresses_overlap and not is_same_multicast_group:
                raise InputError(f"{other_description} and {description} both listen on UDP port {port}")
        listeners.append((description, host, port))
        if allowed_ports is not None and port not in allowed_ports and not is_loopback(f"{host}:{port}"):
            raise InputError(
                f"{description} listens on UDP port {port}, which --udp-ports lacks; "
                "in the chart, add it to ingest.udpPorts"
            )


def _list_udp_sources(site: Site) -> Iterator[tuple[str, str, int]]:
    """Yield the description, host and port of each radio and feed that listens on UDP."""
    sources = [
        (channel.describe_radio(index), radio.source)
        for channel in site.channels
        for index, radio in enumerate(channel.all_radios)
    ]
    sources += [(f"the feed {name}", feed.source) for feed, name in assign_feed_names(site.feeds).items()]
    for description, source in sources:
        url = parse_url(source) if is_url(source) else None
        if url and url.scheme in _UDP_SCHEMES and url.hostname and url.port:
            if ":" in url.hostname:
                raise InputError(f"{description} has the IPv6 address {url.hostname}, but UDP sources need IPv4")
            yield description, url.hostname, url.port


def _is_multicast(host: str) -> bool:
    try:
        return IPv4Address(host).is_multicast
    except ValueError:
        return False
