"""Found by `mountgate explore`."""

from mountgate.harness import scenario, variants


@scenario(profile='csi', level='core', patience=4)
@variants(lifecycle=['persistent'])
def test_csi(csi_walk, lifecycle):
    """It copes with a publish, an unpublish, persistent volumes."""
    csi_walk.publish(1, 0, False)
    csi_walk.delete(1, '')
