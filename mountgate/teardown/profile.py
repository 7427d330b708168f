"""What the rest of mountgate needs to know of the teardown profile."""

from mountgate.teardown.hazards import Hazards
from mountgate.teardown.options import TeardownOptions, TeardownSettings
from mountgate.teardown.search import DeadNodeSearch
from mountgate.trial.profile import Profile

PROFILE = Profile(
    "teardown",
    subject_options=[TeardownOptions],
    settings=[TeardownSettings],
    searches=[DeadNodeSearch],
    tables={"combined/node/": Hazards},
    in_node=[
        "mountgate.teardown.reproducer.journal",
        "mountgate.teardown.command",
        "mountgate.teardown.planting.node",
        "mountgate.teardown.snapshot",
    ],
)
