"""Where a CSI plugin puts the secrets that it is sent, and what pods have written."""

from mountgate.harness import LIFECYCLES, SecretLeak, scenario, variants
from mountgate.text import first_of

SECRET, OTHER_SECRET = "secret-1-of-the-first-pod", "secret-2-of-the-second-pod"


@scenario(profile="csi", level="core", catches=["logs-whole-requests", "saves-credentials"])
@variants(lifecycle=LIFECYCLES, in_every_key={"right": False, "wrong": True})
def test_secrets_stay_off_the_disk(csi, lifecycle, in_every_key):
    """Whether or not it works, a secret is on no disk, in no log and in no error message."""
    use = csi.use(csi.volume_with_secret(SECRET, in_every_key=in_every_key))

    for call in [use.stage] * bool(use.staging) + [use.publish] * 2:
        answer = call()
        csi.assert_secrets_are_kept()
        if not answer.ok:
            break

    use.tear_down()


@scenario(profile="csi", level="core", catches=["keeps-scratch-mounted"])
@variants(lifecycle=["inline"])
def test_secrets_go_with_their_volume(csi, lifecycle):
    """Once a volume is unpublished, its secret is not even in a file in memory."""
    with csi.unless_refused("taking a further secret"):
        use = csi.use(csi.volume_with_secret(SECRET)).attempt_set_up()

    use.tear_down()

    if copies := csi.copies_of(SECRET.encode()):
        raise SecretLeak(f"The secret is still in {first_of(copies)}.")


@scenario(profile="csi", level="core", catches=["caches-first-secret"])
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


@scenario(
    profile="csi",
    level="strict",
    evidence="It takes an inline volume for deleted, but the specification does not say so.",
    catches=["keeps-scratch-mounted"],
)
@variants(lifecycle=["inline"])
def test_inline_data_goes_with_its_pod(csi, lifecycle):
    """What a pod has written to an inline volume of its own is deleted with it."""
    csi.require_writable()
    use, other = (csi.use(csi.volume()).set_up() for _ in range(2))
    (data,) = use.write_data().data.values()
    csi.require(not other.files_holding(data), "inline volumes that pods do not share")

    use.tear_down()

    assert not (copies := csi.copies_of(data)), f"The pod's data is still in {first_of(copies)}."
