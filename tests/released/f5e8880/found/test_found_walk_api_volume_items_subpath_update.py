"""Found by `mountgate explore`."""

from mountgate.harness import manifest, scenario


@scenario(profile='mounts', level='core', patience=4)
def test_mounts(walk):
    """It copes with a volume that is filled from the API, items, a subPath, an update."""
    walk.start(manifest('found-walk-api-volume-items-subpath-update.1.yaml'))
    walk.update('ConfigMap', 'alpha', {'d': b'value-006-of-alpha'})
