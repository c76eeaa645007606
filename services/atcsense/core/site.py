"""The site file: each channel's unit, airport, sector and waypoints, and the site's surveillance feeds."""

import re
import unicodedata
from collections import Counter
from collections.abc import Mapping
from functools import cached_property
from ipaddress import IPv4Address
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from zoneinfo import ZoneInfo

from pydantic import AwareDatetime, BaseModel, ConfigDict, Field, StringConstraints, ValidationError, model_validator

from atcsense.core.name_pattern import FileNaming
from atcsense.core.text_files import find_toml_key_line, parse_toml, read_text
from atcsense.core.word_lists import MAX_WORD_COUNT, SiteWord, read_word_list
from atcsense.errors import InputError, format_validation_error

FeedFormat = Literal["list", "json", "sbs", "beast", "asterix", "fpl", "opensky"]
Name = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=100)]
Code = Annotated[str, StringConstraints(strip_whitespace=True, to_upper=True, pattern=r"^[A-Za-z0-9]{1,16}$")]
Point = tuple[Annotated[float, Field(ge=-90, le=90)], Annotated[float, Field(ge=-180, le=180)]]
"""Latitude and longitude, in degrees."""

_DESIGNATOR_TOLERANCE_HZ = 500
_CARRIER_TOLERANCE_HZ = 4000  # under half of the 8.33 kHz channel spacing


class _Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class Sector(_Section):
    """A polygon or a circle between two altitudes. An omitted field sets no bound."""

    area: list[Point] | None = Field(default=None, min_length=3, max_length=2000)
    centre: Point | None = None
    radius_nm: float | None = Field(default=None, gt=0)
    floor_ft: float = float("-inf")
    ceiling_ft: float = float("inf")

    @model_validator(mode="after")
    def _validate_shape(self) -> Self:
        is_partial_circle = (self.centre is None) != (self.radius_nm is None)
        if is_partial_circle or (self.centre and self.area):
            raise ValueError("set either `area`, or both `centre` and `radius_nm`")
        if self.floor_ft >= self.ceiling_ft:
            raise ValueError("`floor_ft` must be below `ceiling_ft`")
        return self


class Radio(_Section):
    """The source of a channel's audio for `atcsense ingest`."""

    source: str
    """A URL, a directory, a glob pattern or a file."""
    sample_rate: int | None = Field(default=None, ge=4000, le=384_000)
    """The sample rate of headerless audio, in hertz."""
    encoding: Literal["s16le", "f32le", "alaw", "mulaw"] | None = None
    """The encoding of headerless audio in Kafka records, files or an HTTP stream."""
    interface: IPv4Address = IPv4Address("0.0.0.0")
    """The local address on which to join a multicast group."""
    real_time: bool = False
    """Whether to replay files in real time, with the current time as their timestamp."""


class Channel(_Section):
    """One radio frequency, with the context for recognising and following its traffic."""

    name: Name
    frequency: float | None = Field(default=None, ge=108, le=400)
    """The frequency in megahertz."""
    unit: Name | None = None
    airport: Code | None = None
    sector: Sector = Sector()
    waypoints: list[Code] = Field(default=[], max_length=10_000)
    level_unit: Literal["feet", "metres"] | None = None
    alert_on_missing_readback: bool = False
    radio: Radio | None = None
    radios: list[Radio] = Field(default=[], max_length=8)
    """Several receivers of this frequency, instead of `radio`. The first is the main one."""
    coupled_with: list[Name] = Field(default=[], max_length=100)
    """The channels whose exchanges are followed as one with this channel's."""
    runways: list[Annotated[Code, StringConstraints(pattern=r"^\d\d?[LCRlcr]?$")]] = Field(default=[], max_length=100)
    self_announce: bool = False
    """Whether pilots self-announce at a non-towered airport. It enables counting of landings and takeoffs."""
    airport_names: list[Name] = Field(default=[], max_length=100)
    """The names that pilots use for the airport."""
    timezone: ZoneInfo = ZoneInfo("UTC")
    """The airport's time zone, for counts by day and hour."""
    file_names: FileNaming | None = None
    """Overrides the site's `file_names` table for this channel's recordings."""

    @model_validator(mode="after")
    def _validate_radios(self) -> Self:
        if self.radio and self.radios:
            raise ValueError("give either `radio` or `radios`")
        if len({(radio.source, radio.interface) for radio in self.radios}) < len(self.radios):
            raise ValueError("two of `radios` have the same `source`")
        return self

    @property
    def all_radios(self) -> list[Radio]:
        """`radios`, or else `radio` as a list."""
        return [self.radio] if self.radio else self.radios

    def describe_radio(self, index: int) -> str:
        """Return how messages refer to the radio at `index` in `all_radios`. Its `source` may contain a password."""
        return f"radio {index + 1} of {self.name!r}" if len(self.all_radios) > 1 else f"the radio of {self.name!r}"

    @property
    def frequency_hz(self) -> int | None:
        """`frequency` in hertz."""
        return None if self.frequency is None else round(self.frequency * 1e6)


class Feed(_Section):
    """A source of flight data: surveillance reports, flight plans or a flight list."""

    source: str
    """A file path or a URL."""
    format: FeedFormat | None = None
    start_time: AwareDatetime | None = None
    """The start of a recorded feed whose messages have no dates."""
    timezone: ZoneInfo = ZoneInfo("UTC")
    """The time zone of a recorded SBS-1 feed, whose timestamps are in the receiver's local time."""
    poll_seconds: float | None = Field(default=None, ge=0.05)
    token_url: str | None = None
    """The OAuth2 token endpoint of a polled URL. The client's credentials come from the environment."""

    @property
    def is_url(self) -> bool:
        """Whether `source` is a URL rather than a file path."""
        return is_url(self.source)


class Site(_Section):
    """The content of a site file."""

    channels: list[Channel] = Field(default=[], max_length=2000)
    feeds: list[Feed] = Field(default=[], max_length=100)
    file_names: FileNaming = FileNaming()
    """The naming convention of recordings. `load` copies it to each channel that does not override it."""
    word_list: str | None = None
    """The path of a file of names for the recogniser, which `load` appends to `words`."""
    words: list[SiteWord] = Field(default=[], max_length=MAX_WORD_COUNT)

    @model_validator(mode="after")
    def _validate_unique_channel_names(self) -> Self:
        name_counts = Counter(normalise_channel_name(channel.name) for channel in self.channels)
        for name, count in name_counts.items():
            if count > 1:
                raise ValueError(f"two channels are named {name!r}")
        return self

    @model_validator(mode="after")
    def _validate_coupled_channels(self) -> Self:
        for channel in self.channels:
            for name in channel.coupled_with:
                coupled_channel = self.get_channel(name)
                if coupled_channel is None or coupled_channel is channel:
                    raise ValueError(f"`coupled_with` of {channel.name!r} has {name!r}, which is not another channel")
        return self

    @classmethod
    def load(cls, path: Path) -> Self:
        """Return the site in `path`, with relative paths resolved against the directory of `path`.

        Raises InputError, with the line number, if the file or its word list is invalid.
        """
        text = read_text(path)
        try:
            site = cls.model_validate(parse_toml(text, path))
        except ValidationError as error:
            key_path = error.errors()[0]["loc"]
            location = f"{path}:{find_toml_key_line(key_path, text)}" if key_path else str(path)
            raise InputError(f"{location}: {format_validation_error(error)}") from error
        feeds = [_resolve_source(feed, path.parent) for feed in site.feeds]
        channels = [site._apply_site_defaults(channel, path.parent) for channel in site.channels]
        words = list(site.words)
        if site.word_list:
            words += read_word_list(path.parent / site.word_list)
        return site.model_copy(update={"feeds": feeds, "channels": channels, "words": words})

    def _apply_site_defaults(self, channel: Channel, directory: Path) -> Channel:
        """Return `channel` with its radios' paths resolved against `directory`, and the site's `file_names`."""
        update: dict[str, object] = {
            "radio": _resolve_source(channel.radio, directory) if channel.radio else None,
            "radios": [_resolve_source(radio, directory) for radio in channel.radios],
        }
        if "file_names" in self.model_fields_set:
            update["file_names"] = channel.file_names or self.file_names
        return channel.model_copy(update=update)

    @cached_property
    def _channels_by_name(self) -> dict[str, Channel]:
        return {normalise_channel_name(channel.name): channel for channel in self.channels}

    @cached_property
    def _coupled_names_by_name(self) -> dict[str, tuple[str, ...]]:
        groups: dict[str, tuple[str, ...]] = {}
        for channel in self.channels:
            if channel.coupled_with:
                names = map(normalise_channel_name, [channel.name, *channel.coupled_with])
                group = tuple(sorted({member for name in names for member in groups.get(name, [name])}))
                groups.update(dict.fromkeys(group, group))
        return groups

    def model_copy(self, *, update: Mapping[str, Any] | None = None, deep: bool = False) -> Self:
        """Return a copy without the cached channel indexes, which would be stale if `update` replaces `channels`."""
        copy = super().model_copy(update=update, deep=deep)
        vars(copy).pop("_channels_by_name", None)
        vars(copy).pop("_coupled_names_by_name", None)
        return copy

    def get_channel(self, name: str) -> Channel | None:
        """Return the channel named `name`, ignoring case and Unicode normalisation form, or None."""
        return self._channels_by_name.get(normalise_channel_name(name))

    def get_coupled_names(self, name: str) -> tuple[str, ...]:
        """Return the sorted, normalised names of the channel `name` and all that are coupled with it, or else nothing.

        Coupling is symmetric and transitive.
        """
        return self._coupled_names_by_name.get(normalise_channel_name(name), ())

    def resolve_channel(self, name: str, frequency_hz: int | None = None) -> Channel | None:
        """Return the channel named `name`. Raises InputError if `name` is not empty and no channel has it.

        With an empty `name`, return the only channel that is compatible with `frequency_hz`, or None. A channel that
        states a frequency takes precedence over one that does not.
        """
        if name:
            named_channel = self.get_channel(name)
            if named_channel:
                return named_channel
            channel_names = ", ".join(channel.name for channel in self.channels) or "no [[channels]]"
            raise InputError(f"no channel is named {name!r}; the site has {channel_names}")
        candidates = [
            channel
            for channel in self.channels
            if not (frequency_hz and channel.frequency) or is_same_frequency(channel.frequency, frequency_hz)
        ]
        candidates = [channel for channel in candidates if channel.frequency] or candidates
        return candidates[0] if len(candidates) == 1 else None


def normalise_channel_name(name: str) -> str:
    """Return `name` in NFC and case-folded, the form in which channel names are compared."""
    return unicodedata.normalize("NFC", name).casefold()


def is_url(source: str) -> bool:
    """Return whether `source` starts with a URL scheme. A single letter is a Windows drive, not a scheme."""
    return re.match(r"[a-zA-Z][a-zA-Z0-9+]+://", source) is not None


def _resolve_source[Section: (Feed, Radio)](section: Section, directory: Path) -> Section:
    """Return `section` with its `source` resolved against `directory`, unless `source` is a URL."""
    if is_url(section.source):
        return section
    return section.model_copy(update={"source": str(directory / section.source)})


def is_same_frequency(megahertz: float, hertz: int) -> bool:
    """Return whether `hertz` is the channel designator `megahertz` or its carrier frequency.

    An 8.33 kHz channel's designator is up to 6.7 kHz from its carrier: 118.010 is 118.00833, and 118.005 is 118.000.
    """
    block_index, offset_khz = divmod(round(megahertz * 1000), 25)  # each 25 kHz block has three channels
    carrier_index = max(0, offset_khz // 5 - 1)
    carrier_hz = block_index * 25_000 + carrier_index * 25_000 / 3
    return abs(megahertz * 1e6 - hertz) < _DESIGNATOR_TOLERANCE_HZ or abs(carrier_hz - hertz) < _CARRIER_TOLERANCE_HZ
