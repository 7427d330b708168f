"""What the rest of mountgate needs to know of the mounts profile."""

from mountgate.mounts.search.walks import WalkSearch
from mountgate.pods import IN_NODE
from mountgate.trial.profile import Profile

PROFILE = Profile(
    "mounts",
    searches=[WalkSearch],
    in_node=[
        *IN_NODE,
        "mountgate.mounts.looking",
        "mountgate.teardown.orphans.planting",
        "mountgate.teardown.snapshot",
    ],
)
