"""Mounts that die: each pair of hazards in the rows of shares.tsv, and a kill during a mount."""

from pathlib import Path

from mountgate.csi import sources_of_rules as why
from mountgate.csi.shares.hazards import ShareHazards
from mountgate.csi.shares.outage import A_SERVER
from mountgate.csi.shares.pending import PendingCall
from mountgate.harness import case, scenario, variants

RULE = (
    "OK to a new pod means that it can read, and a volume can be removed whatever has become of "
    "its server, with no data lost."
)
STAND_IN = "A file server is mountgate's stand-in, unless the report says that NFS was real."
CORE = (
    "Otherwise data is lost, or the CSI specification is broken: an OK to a publish must be true, "
    "and unpublish and unstage must undo their counterparts' work."
)
PASSWORD = "secret-4-with-a-comma, which-mount-cannot-take"

FLAWS = {
    "hides-failed-mounts": ({"dead"}, set()),
    "trusts-fresh-staging": ({"dead"}, set()),
    "trusts-used-staging": ({"dead"}, set()),
    "drops-dead-targets": ({"dead"}, set()),
    "probes-by-writing": ({"dead", "second-pod"}, set()),
    "refuses-until-unstaged": ({"dead", "second-pod"}, set()),
    "never-retries-a-server": ({"dead", "before-publish"}, set()),
    "has-one-lock": ({"hung", "before-stage"}, set()),
    "calls-dead-mounts-healthy": ({"dead"}, set()),
    "retries-statistics-for-ever": ({"dead", "statistics"}, set()),
    "measures-under-lock": ({"hung", "statistics"}, set()),
}
"""What a row must have and must lack to catch each flaw, besides the hazard that names it."""


def rows():
    table = ShareHazards.table(Path(__file__).with_name("shares.tsv").read_text())
    catches = ShareHazards.catches(table, FLAWS)
    for id, hazards in table.items():
        unusual = ", ".join(hazards.phrases) or "nothing unusual"
        differences = {
            "level": "strict" if hazards.why_strict else "core",
            "evidence": hazards.why_strict or CORE,
            "catches": catches[id] or ["leaves-share-mounted"],
            "claim": f"{RULE} This volume has {unusual}. {STAND_IN}",
        }
        yield id, case(hazards, **differences)


@scenario(profile="csi", level="core")
@variants(hazards=dict(rows()))
def test_share(shares, hazards):
    """Each OK is true, and a volume can be removed, when its server or its daemon fails."""
    shares.judge(*hazards)


@scenario(profile="csi", level="core", evidence=why.LEAK, catches=["leaves-password-file"])
@variants(lifecycle=["share"])
def test_killed_mount_leaves_no_password(csi, outage, lifecycle):
    """A plugin that is killed while it waits for the file server leaves no password on a disk."""
    csi.require(outage.has_server, A_SERVER)
    use = csi.use(csi.volume_with_secret(PASSWORD, in_every_key=True))
    call = "stage" if use.staging else "publish"
    outage.begin("hung")

    outage.await_mount(PendingCall(csi.plugin, use.request_for(call)))
    csi.restart_plugin()

    outage.end()
    use.doubt().tear_down()
    csi.assert_secrets_are_kept()
