"""Where a CSI plugin puts the secrets that it is sent, and what pods have written."""

import signal

from mountgate.csi import sources_of_rules as why
from mountgate.harness import LIFECYCLES, SecretLeak, scenario, variants
from mountgate.text import first_of

SECRET = """secret-1-of-the-first-pod, it's "quoted"."""
OTHER_SECRET = """secret-2-of-the-second-pod, it's "quoted"."""
"""Plugins often treat a password differently if it has a comma, a quote or a space."""
PLAIN_SECRET = "secret3ofaplainpod"
RIGHT_AND_WRONG = {"right": False, "wrong": True}
REPEATS = 64
"""So many logged requests overflow a buffer of the usual size."""


def offer_secrets(csi, in_every_key):
    for secret in (SECRET, PLAIN_SECRET):
        use = csi.use(csi.volume_with_secret(secret, in_every_key=in_every_key))
        staging = [use.stage] if use.staging else []
        for call in [*staging, use.publish, use.publish]:
            answer = call()
            csi.assert_secrets_are_kept()
            if not answer.ok:
                break
        use.tear_down()


@scenario(
    profile="csi",
    level="core",
    evidence=why.LEAK,
    catches=["logs-whole-requests", "saves-credentials"],
)
@variants(lifecycle=LIFECYCLES, in_every_key=RIGHT_AND_WRONG)
def test_secrets_stay_off_the_disk(csi, lifecycle, in_every_key):
    """Whether a call succeeds or fails, its secret is on no disk, in no log and in no error."""
    offer_secrets(csi, in_every_key)


@scenario(
    profile="csi",
    level="core",
    evidence=why.LEAK,
    needs=["stepping"],
    catches=["passes-credentials-in-file"],
)
@variants(lifecycle=LIFECYCLES, in_every_key=RIGHT_AND_WRONG)
def test_secrets_never_touch_the_disk(csi, lifecycle, in_every_key):
    """A secret is not written to a disk even for the length of one call."""
    csi.require_stepping()

    offer_secrets(csi, in_every_key)


@scenario(profile="csi", level="core", evidence=why.LEAK, catches=["buffers-logged-requests"])
@variants(lifecycle=LIFECYCLES)
def test_no_secret_waits_in_a_buffer(csi, lifecycle):
    """No secret reaches a buffered log, even when the buffer fills or the plugin is stopped."""
    use = csi.use(csi.volume_with_secret(SECRET))

    # Go programs flush on SIGTERM, if at all, and Python only on SIGINT.
    for request_to_stop, repeats in ((signal.SIGINT, REPEATS), (signal.SIGTERM, 1)):
        for _ in range(repeats):
            if use.staging:
                use.stage()
            if not use.staging or use.volume.staged == "yes":
                use.publish()
        csi.plugin.stop(request_to_stop)
        csi.assert_secrets_are_kept()
        csi.plugin.start_again()


@scenario(profile="csi", level="core", evidence=why.LEAK, catches=["keeps-scratch-mounted"])
@variants(lifecycle=["inline"])
def test_secrets_go_with_their_volume(csi, lifecycle):
    """Once a volume is unpublished, its secret is not even in a file in memory."""
    with csi.unless_refused("taking a further secret"):
        use = csi.use(csi.volume_with_secret(SECRET)).attempt_set_up()

    use.tear_down()

    if copies := csi.copies_of(SECRET.encode()):
        files = [f"+ {path}" for path in copies]
        raise SecretLeak(f"The secret is still in {first_of(copies)}.", files=files)


@scenario(profile="csi", level="core", evidence=why.LEAK, catches=["caches-first-request"])
@variants(lifecycle=["inline"])
def test_pod_gets_only_its_own_secret(csi, lifecycle):
    """Two pods that differ only in their secrets do not find each other's in their volumes."""
    with csi.unless_refused("taking a further secret"):
        first, second = (
            csi.use(csi.volume_with_secret(secret, name="data")).attempt_set_up()
            for secret in (SECRET, OTHER_SECRET)
        )

    for use, foreign in ((first, OTHER_SECRET), (second, SECRET)):
        if use.files_holding(foreign.encode()):
            raise SecretLeak("A pod's volume holds the secret of another pod.")


@scenario(profile="csi", level="core", evidence=why.LEAK, catches=["caches-first-request"])
def test_pod_gets_its_own_identity(csi):
    """A volume that holds its pod's identity, such as a certificate, never holds another pod's."""
    volume, names = csi.volume(), ("the-first-of-two-pods", "the-second-of-two-pods")
    with csi.unless_refused("serving a pod of any name"):
        first, second = (csi.use(volume, pod_name=name).attempt_set_up() for name in names)
    csi.require(not first.is_same_directory(second), "a volume that differs by pod")

    for own, foreign in (names[::-1], (second.requests.uid, first.requests.uid)):
        if second.files_holding(foreign.encode()) and not second.files_holding(own.encode()):
            raise SecretLeak("A pod's volume holds the identity of another pod.")


@scenario(
    profile="csi", level="core", evidence=why.SECRETS_MAY_CHANGE, catches=["compares-secrets"]
)
@variants(lifecycle=LIFECYCLES)
def test_secret_can_be_rotated(csi, lifecycle):
    """A republish with a new secret succeeds, and a running container keeps its mount."""
    with csi.unless_refused("taking a further secret"):
        use = csi.use(csi.volume_with_secret(SECRET)).attempt_set_up()

    use.rotate(SECRET, OTHER_SECRET)

    use.tear_down()
