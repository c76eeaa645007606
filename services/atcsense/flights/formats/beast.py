"""The Beast binary feed of raw Mode S frames, usually on port 30005."""

import re
from typing import Any

import rs1090

from atcsense.flights.formats.reports import Epoch, build_report
from atcsense.v1.flight_pb2 import Flight

# A message is 0x1A, a type, a 12 MHz counter (6 bytes), a signal level (1) and the frame (7 or 14).
# Within a message, 0x1A is escaped by doubling.
_ESCAPED_BYTE = rb"(?:\x1a\x1a|[^\x1a])"
_MESSAGE_PATTERN = re.compile(rb"\x1a(?:2(%b{14})|3(%b{21}))|\x1a\x1a" % (_ESCAPED_BYTE, _ESCAPED_BYTE))
_MAX_MESSAGE_BYTES = 2 + 2 * 21
_COUNTER_BYTES = 6
_FRAME_OFFSET = _COUNTER_BYTES + 1
_COUNTER_HERTZ = 12e6
_MIN_SENTINEL_COUNTER = 0xFF004D4C4154  # "MLAT". This or a higher value, or 0, marks a frame without a timestamp
_MAX_COUNTER_GAP_SECONDS = 3600  # a larger gap is a receiver's restart, or another receiver's counter
# In other downlink formats the address is XORed with the parity, so bit errors would create nonexistent aircraft.
_CRC_CHECKED_DOWNLINK_FORMATS = {"17", "18"}
# Values of the first byte of a DF18 frame, in hexadecimal.
_NON_ADSB_PREFIXES = ("93", "94", "97")
_NON_ICAO_ADDRESS_PREFIXES = ("91", "95")
# Comm-B data selector (BDS) registers, as rs1090 names them.
_BDS_AIRBORNE_POSITION = "05"
_BDS_SURFACE_POSITION = "06"
_BDS_AIRCRAFT_STATUS = "61"
_ON_GROUND_BY_BDS = {_BDS_AIRBORNE_POSITION: False, _BDS_SURFACE_POSITION: True}
_MAX_PAIR_INTERVAL_SECONDS = 10  # decoding a position needs an even and an odd frame within this interval
_EVICTION_INTERVAL_SECONDS = 600


class BeastDecoder:
    """Decodes identification, position, altitude and squawk frames.

    If `recorded`, frames are timestamped by their counter, starting at the first `now`. Otherwise they are timestamped
    on arrival.
    """

    def __init__(self, recorded: bool) -> None:
        self._is_recorded = recorded
        self._buffer = b""
        self._last_counter_and_time: tuple[int, Epoch] | None = None
        self._last_seen_times: dict[str, Epoch] = {}
        """By address, the time of the last CRC-checked frame."""
        self._position_frames: dict[tuple[str, str], tuple[str, Epoch]] = {}
        """By address and parity, the last airborne position frame and its time."""
        self._last_eviction_time: Epoch = 0

    def decode(self, data: bytes, now: Epoch) -> list[Flight]:
        """Return the reports that `data` completes. Invalid frames are skipped."""
        frames = self._extract_frames(data, now)
        reports = [self._decode_frame(frame, time) for frame, time in frames]
        if frames:
            _, last_frame_time = frames[-1]
            self._evict_inactive_aircraft(last_frame_time)
        return [report for report in reports if report is not None]

    def _extract_frames(self, data: bytes, now: Epoch) -> list[tuple[str, Epoch]]:
        """Return each complete frame, in hexadecimal, with its timestamp. The trailing bytes are buffered."""
        data = self._buffer + data
        frames = []
        consumed_bytes = 0
        for match in _MESSAGE_PATTERN.finditer(data):
            body = (match[1] or match[2] or b"").replace(b"\x1a\x1a", b"\x1a")
            if body:
                consumed_bytes = match.end()
                counter = int.from_bytes(body[:_COUNTER_BYTES])
                frames.append((body[_FRAME_OFFSET:].hex(), self._compute_timestamp(counter, now)))
        self._buffer = data[max(consumed_bytes, len(data) - _MAX_MESSAGE_BYTES) :]
        return frames

    def _compute_timestamp(self, counter: int, now: Epoch) -> Epoch:
        if not self._is_recorded:
            return now
        last_counter, timestamp = self._last_counter_and_time or (counter, now)
        if not 0 < counter < _MIN_SENTINEL_COUNTER:
            return timestamp
        elapsed_seconds = (counter - last_counter) / _COUNTER_HERTZ
        if 0 < elapsed_seconds < _MAX_COUNTER_GAP_SECONDS:
            timestamp += elapsed_seconds
        self._last_counter_and_time = (counter, timestamp)
        return timestamp

    def _decode_frame(self, frame: str, time: Epoch) -> Flight | None:
        if frame.startswith(_NON_ADSB_PREFIXES):
            return None
        message: dict[str, Any] = dict(rs1090.decode(frame) or {})
        address = message.get("icao24", "")
        if frame.startswith(_NON_ICAO_ADDRESS_PREFIXES):
            address = f"~{address}"
        if message.get("df") in _CRC_CHECKED_DOWNLINK_FORMATS:
            self._last_seen_times[address] = time
        elif address not in self._last_seen_times:
            return None
        register = message.get("bds", "")
        if register == _BDS_AIRCRAFT_STATUS and message.get("subtype") != "emergency_priority":
            message.pop("squawk", None)  # rs1090 also decodes the bits of a TCAS advisory as a squawk
        if register == _BDS_AIRBORNE_POSITION:
            message |= self._decode_position(address, message["parity"], frame, time)
        return build_report(
            time,
            address=address,
            callsign=message.get("callsign") or message.get("bds20", {}).get("callsign"),
            squawk=message.get("squawk"),
            latitude=message.get("latitude"),
            longitude=message.get("longitude"),
            altitude_feet=message.get("altitude"),
            on_ground=_ON_GROUND_BY_BDS.get(register),
        )

    def _decode_position(self, address: str, parity: str, frame: str, time: Epoch) -> dict[str, Any]:
        """Return the fields of `frame` with its position, or {} if no recent frame has the opposite parity."""
        self._position_frames[address, parity] = (frame, time)
        opposite_parity = "odd" if parity == "even" else "even"
        previous_frame, previous_time = self._position_frames.get((address, opposite_parity), ("", -1.0))
        if time - previous_time > _MAX_PAIR_INTERVAL_SECONDS:
            return {}
        return dict(rs1090.decode([previous_frame, frame], [previous_time, time])[-1])

    def _evict_inactive_aircraft(self, now: Epoch) -> None:
        """Periodically remove the aircraft that have sent no CRC-checked frame since the previous eviction."""
        if now <= self._last_eviction_time + _EVICTION_INTERVAL_SECONDS:
            return
        self._last_seen_times = {
            address: time for address, time in self._last_seen_times.items() if time > self._last_eviction_time
        }
        self._position_frames = {
            (address, parity): frame
            for (address, parity), frame in self._position_frames.items()
            if address in self._last_seen_times
        }
        self._last_eviction_time = now
