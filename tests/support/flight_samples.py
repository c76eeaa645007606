"""The sample flight files in tests/data/flights, synthetic ASTERIX and SBS-1 messages, and a pool query."""

from support.servers.processes import ROOT

FLIGHT_FILES_DIRECTORY = ROOT / "tests" / "data" / "flights"
SAMPLE_TIME = 1_798_900_205  # the Unix time of the reports in the sample files


def encode_callsign(callsign):
    """Return `callsign` as eight 6-bit characters, as Mode S and ASTERIX encode it."""
    six_bit_codes = [ord(character) & 0x3F for character in callsign.ljust(8)]
    return sum(code << (42 - 6 * index) for index, code in enumerate(six_bit_codes)).to_bytes(6)


def encode_asterix_block(category, records):
    """Return the bytes of `records` with the header of an ASTERIX data block."""
    return bytes([category]) + (3 + len(records)).to_bytes(2) + records


def encode_asterix_track(category, callsign, status):
    """Return a data block of ASTERIX `category` 21 or 62 with one track. `status` is item I021/040 or I062/080."""
    if category == 21:
        record = b"\x41\x01\x01\x01\x80" + status + encode_callsign(callsign)
    else:
        record = b"\x01\x24" + b"\x00" + encode_callsign(callsign) + status
    return encode_asterix_block(category, record)


def format_sbs_line(callsign, address="3C6444", time_of_day="12:00:00"):
    """Return an SBS-1 identification message dated 2 January 2025."""
    return f"MSG,1,1,1,{address},1,2025/01/02,{time_of_day}.000,2025/01/02,{time_of_day}.000,{callsign},,,,,,,,,,,0\n"


def list_callsigns(surveillance, channel="", timestamp=None):
    """Return the sorted callsigns on `channel` at `timestamp`."""
    return sorted(flight.callsign for flight in surveillance.get_flights(channel, timestamp))
