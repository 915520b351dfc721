import pytest


@pytest.fixture(params=["sqlite", "fleet"])
def pair(request, home):
    """Whoever has the transcripts, and whoever asks: in a fleet, another machine."""
    if request.param == "sqlite":
        return home, home
    fleet = request.getfixturevalue("fleet")
    return fleet.join("laptop"), fleet.join("server")
