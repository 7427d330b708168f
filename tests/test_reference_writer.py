from hypothesis import given, settings
from hypothesis import strategies as st

from mountgate.builtin.payload import FileSet, PayloadFile
from mountgate.node.observe.files import EMPTY_DIRECTORY
from mountgate.node.sandbox.layout import Blueprint
from tests import inside

# Few names, so that paths often collide, change between file and directory, and meet mounts.
PATHS = st.lists(st.sampled_from(["a", "b", ".c", "more"]), min_size=1, max_size=3).map("/".join)
FILES = st.builds(
    PayloadFile, st.binary(max_size=4), st.sampled_from([0o400, 0o644, 0o777]), st.just(0)
)


def within(path, other):
    return f"{path}/".startswith(f"{other}/")


def without_nesting(paths):
    return [
        path for path in paths if not any(other != path and within(other, path) for other in paths)
    ]


PAYLOADS = st.dictionaries(PATHS, FILES, max_size=5).map(
    lambda files: FileSet({path: files[path] for path in without_nesting(files)})
)


def test_volume_equals_a_plain_dictionary(sandboxes):
    with sandboxes.create(Blueprint()) as sandbox:

        @settings(derandomize=True, database=None, deadline=None, max_examples=200)
        @given(
            st.lists(PAYLOADS, min_size=1, max_size=6),
            st.sets(PATHS, max_size=2).map(without_nesting),
        )
        def holds(payloads, points):
            states = sandbox.call(inside.write_in_turn, payloads, points)
            for payload, (visible, modes, private) in zip(payloads, states, strict=True):
                expected = {
                    path: file
                    for path, file in payload.files.items()
                    if not any(within(path, point) or within(point, path) for point in points)
                }
                data = {path: file.data for path, file in expected.items()}
                assert visible == data | dict.fromkeys(points, EMPTY_DIRECTORY)
                assert all(modes[path] == file.mode for path, file in expected.items())
                assert len(private) == 2

        holds()
