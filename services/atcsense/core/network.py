"""Address parsing and socket setup for feeds, radios and services."""

import re
import socket
from contextlib import suppress
from ipaddress import IPv4Address, ip_address
from urllib.parse import SplitResult, urlsplit

from atcsense.errors import InputError

ANY_INTERFACE = IPv4Address("0.0.0.0")

_ADDRESS = re.compile(r"(?:\[(?P<ipv6_host>[0-9A-Fa-f:.]+)\]|(?P<host>[\w.-]+)):(?P<port>[0-9]{1,5})")
_MAX_PORT = 65_535
_RECEIVE_BUFFER_BYTES = 2**21  # absorbs bursts while the reader is busy; the kernel may grant less
_KEEPALIVE_INTERVAL_SECONDS = 5
_KEEPALIVE_PROBE_COUNT = 4


def parse_url(text: str) -> SplitResult:
    """Return the components of a URL. Raises InputError if its host or port is invalid."""
    try:
        url = urlsplit(text)
        _ = url.port  # raises ValueError for an invalid port
        if url.scheme != "kafka":  # a kafka:// URL has a topic instead of a host
            _validate_host(url.hostname or "")
    except ValueError as error:  # the message of `error` can quote a password from the URL
        scheme = text.partition(":")[0]
        raise InputError(f"a {scheme} address has a host or port that is not valid") from error
    return url


def parse_address(address: str) -> tuple[str, int]:
    """Return the host and port of `HOST:PORT` or `[IPV6]:PORT`. Raises ValueError for any other text."""
    match = _ADDRESS.fullmatch(address)
    if not match or int(match["port"]) > _MAX_PORT:
        raise ValueError("an address is HOST:PORT, as in 127.0.0.1:50051, with no scheme")
    host = match["ipv6_host"] or match["host"]
    _validate_host(host)
    return host, int(match["port"])


def _validate_host(host: str) -> None:
    """Raise ValueError for a host name that sockets would reject with an error other than OSError."""
    with suppress(UnicodeError):
        if b"\0" not in host.encode("idna"):
            return
    raise ValueError("each dot-separated label of a host name must have 1 to 63 valid characters")


def is_loopback(address: str) -> bool:
    """Return whether the host of a `HOST:PORT` address is a loopback host. Raises ValueError if it is malformed."""
    host, _ = parse_address(address)
    return is_loopback_host(host)


def is_loopback_host(host: str) -> bool:
    """Return whether `host` is `localhost` or a loopback IP address."""
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def redact_url(url: SplitResult) -> str:
    """Return `url` without its credentials and query, which must not be logged."""
    host_and_port = url.netloc.rpartition("@")[2]
    return f"{url.scheme}://{host_and_port}{url.path}"


def open_udp_socket(host: str, port: int, interface: IPv4Address = ANY_INTERFACE) -> socket.socket:
    """Return a bound UDP socket. If `host` is a multicast group, join it on `interface`. Raises OSError."""
    address = IPv4Address(socket.gethostbyname(host))
    udp_socket = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
    try:
        udp_socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, _RECEIVE_BUFFER_BYTES)
        if address.is_multicast:
            udp_socket.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            udp_socket.setsockopt(socket.IPPROTO_IP, socket.IP_ADD_MEMBERSHIP, address.packed + interface.packed)
        udp_socket.bind((str(address), port))
    except OSError:
        udp_socket.close()
        raise
    return udp_socket


def enable_keepalive(connection: socket.socket) -> None:
    """Make reads fail within 25 s of the peer becoming unreachable. The operating system's default is over 2 h."""
    idle_option = getattr(socket, "TCP_KEEPIDLE", None) or vars(socket)["TCP_KEEPALIVE"]  # the name on macOS
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    connection.setsockopt(socket.IPPROTO_TCP, idle_option, _KEEPALIVE_INTERVAL_SECONDS)
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPINTVL, _KEEPALIVE_INTERVAL_SECONDS)
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPCNT, _KEEPALIVE_PROBE_COUNT)
