"""Applies a site's `file_names` rules to a transmission that was segmented from a file without those rules."""

from pathlib import PurePosixPath

from atcsense.audio import file_names
from atcsense.core.name_pattern import FileNaming
from atcsense.core.site import Site
from atcsense.v1.transmission_pb2 import Transmission


def apply_file_naming(site: Site, transmission: Transmission) -> Transmission:
    """Return `transmission`, or a copy in which the fields that came from `source` follow the rules of `site`."""
    if not (transmission.time_from_source or transmission.frequency_from_source):
        return transmission
    result = Transmission()
    result.CopyFrom(transmission)
    result.time_from_source = False
    result.frequency_from_source = False
    path = PurePosixPath(transmission.source.replace("\\", "/"))
    naming = _select_naming(site, transmission.channel, path)
    if naming == file_names.DEFAULT_NAMING:
        return result
    if transmission.time_from_source:
        file_names.set_transmission_time(result, file_names.parse_time(path, naming))
    frequency_hz = file_names.parse_frequency_hz(path, naming)
    if transmission.frequency_from_source and frequency_hz:
        result.frequency_hz = frequency_hz
    return result


def _select_naming(site: Site, channel_name: str, path: PurePosixPath) -> FileNaming:
    if channel_name:
        channel = site.get_channel(channel_name)
    else:
        channel = site.resolve_channel("", file_names.parse_frequency_hz(path, site.file_names))
    return channel.file_names if channel and channel.file_names else site.file_names
