"""What the rest of mountgate needs to know of the csi profile."""

from mountgate.csi.disks.hazards import DiskHazards
from mountgate.csi.disks.search import DiskSearch
from mountgate.csi.options import CsiOptions
from mountgate.csi.plugin import try_out
from mountgate.csi.search import CallSearch
from mountgate.csi.shares.hazards import ShareHazards
from mountgate.pods import IN_NODE
from mountgate.trial.profile import Profile

PROFILE = Profile(
    "csi",
    subject_options=[CsiOptions],
    searches=[CallSearch, DiskSearch],
    tables={"csi-disks/disk/": DiskHazards, "csi-shares/share/": ShareHazards},
    in_node=[
        *IN_NODE,
        "mountgate.csi.cloud.contents",
        "mountgate.csi.deployment",
        "mountgate.csi.pod_directories",
        "mountgate.csi.publications",
        "mountgate.node.shares.server",
    ],
    try_out=try_out,
)
