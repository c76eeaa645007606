"""A transmission to several aircraft is split into one call for each."""

import pytest

from atcsense.understanding.addressees import split_calls
from support.traffic import get_codes


@pytest.mark.parametrize(
    ("text", "expected_codes", "expected_addressees"),
    [
        ("BAW123 descend FL80 break break DLH456 climb FL240", ["DESCEND 80 FL"], ["BAW123", "DLH456"]),
        ("BAW123 descend FL80 Lufthansa 456 climb FL240", ["DESCEND 80 FL"], ["BAW123", "DLH456"]),
        ("BAW123 descend FL80 Speedbird 156 climb FL240", ["DESCEND 80 FL"], ["BAW123", "BAW156"]),
        ("BAW123 roger break break DLH456 climb FL240", [], ["BAW123", "DLH456"]),
        ("BAW123 descend FL80 DLH456 climb FL240", ["DESCEND 80 FL"], ["BAW123", "DLH456"]),
        ("BAW123 roger DLH456 climb FL240", [], ["BAW123", "DLH456"]),
        ("BAW123 descend FL80 HB-KEX climb FL100", ["DESCEND 80 FL"], ["BAW123", "HBKEX"]),
        ("BAW123 descend FL80 break break turn left heading 240", ["DESCEND 80 FL"], ["BAW123", ""]),
        ("descend FL80 break break DLH456 climb FL240", ["CLIMB 240 FL"], ["", "DLH456"]),
        ("国航幺两三四 下到三千六 东方五六拐八 上到六千", ["DESCEND 3600 M"], ["CCA1234", "CES5678"]),
        ("BAW41 turn left heading 270 break break Lufthansa 4A descend FL60", ["HEADING 270 LEFT"], ["BAW41", "DLH4A"]),
        ("BAW41 turn left heading 270 Lufthansa 4A descend FL60", ["HEADING 270 LEFT"], ["BAW41", "DLH4A"]),
        ("BAW41 turn left heading 270 break break HB-KEX climb to FL240", ["HEADING 270 LEFT"], ["BAW41", "HBKEX"]),
        ("BAW41 roger break break Delta 215 descend and maintain 4000", [], ["BAW41", "DAL215"]),
        ("BAW41 turn left heading 270 Delta 215 climb to FL240", ["HEADING 270 LEFT"], ["BAW41", "DAL215"]),
        ("BAW41 roger break break descend FL60 Lufthansa 4A", [], ["BAW41", "DLH4A"]),
        ("BAW41 roger break break four alpha descend FL60", [], ["BAW41", "4A"]),
        ("break break DLH456 climb FL240", ["CLIMB 240 FL"], ["DLH456"]),
        ("东方五三三六 机坪 delta 幺五 yankee 三 跟引导 机位两六八", ["TAXI"], ["CES5336"]),
        ("BAW123 follow Lufthansa 456 descend FL80", ["DESCEND 80 FL"], ["BAW123"]),
        ("BAW123 descend FL80 BAW123 turn left heading 240", ["DESCEND 80 FL", "HEADING 240 LEFT"], ["BAW123"]),
    ],
)
def test_only_instructions_to_the_events_callsign_are_trusted(engine, text, expected_codes, expected_addressees):
    event = engine.understand(text, ptt=True)
    texts = [word.text for word in event.words]
    calls = split_calls(texts, event.callsign, [*event.instructions, *event.uncertain_instructions])
    assert get_codes(event) == expected_codes
    assert [call.icao for call in calls] == expected_addressees
