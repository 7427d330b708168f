"""Found by `mountgate explore`."""

from mountgate.harness import scenario


@scenario(profile='teardown', level='core', patience=4)
def test_teardown(dead_nodes):
    """It copes with a root that is a link."""
    dead_nodes.judge('linked-root')
