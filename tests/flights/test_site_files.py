"""Loading a site file's channels and feeds."""

import pytest

from atcsense import InputError
from atcsense.core.site import Site
from atcsense.flights.surveillance import Surveillance
from support.flight_samples import list_callsigns


def test_example_site_file_loads(pytestconfig):
    site = Site.load(pytestconfig.rootpath / "examples" / "site.toml")
    assert site.resolve_channel("", 118_700_000).unit == "Munich Tower"
    assert site.resolve_channel("", 121_500_000) is None
    assert "BAW41" in list_callsigns(Surveillance(site.channels, site.feeds), "tower")


@pytest.mark.parametrize(
    ("content", "expected_message"),
    [
        ('[[channels]]\nname = "a"\nfrequncy = 118.7', "channels.0.frequncy"),
        ('[[channels]]\nname = "a"\n[[channels]]\nname = "A"', "two channels are named"),
        ('[[channels]]\nname = "a"\nsector = { centre = [48, 11] }', "both `centre` and `radius_nm`"),
        ("[[channels]\n", "line 1"),
    ],
)
def test_invalid_site_file_is_rejected_with_its_cause(tmp_path, content, expected_message):
    path = tmp_path / "site.toml"
    path.write_text(content)
    with pytest.raises(InputError, match=expected_message):
        Site.load(path)
