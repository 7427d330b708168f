"""Found by `mountgate explore`."""

from mountgate.harness import scenario


@scenario(profile='writer', level='core', patience=4, needs=['second-id', 'stepping'])
def test_writer(updates):
    """It copes with nothing special."""
    updates.judge()
