"""A projected service account token."""

from mountgate.harness import SecretLeak, Volume, case, scenario, variants
from mountgate.mounts.specification import values

CORE = {"profile": "mounts", "level": "core", "feature": "tokens"}


def token(audience="vault"):
    source = {"serviceAccountToken": {"path": "token", "audience": audience}}
    return Volume("projected", fields={"sources": [source]}).at("/data")


@scenario(**CORE, catches=["ignores-audience", "caches-tokens-by-audience"])
def test_token_is_the_pods_own(node, cycles):
    """Each pod's token names that pod and the audience that it has asked for."""
    pods = {name: node.run(token(), name=name) for name in ("first", "second")}

    for _ in cycles:
        for name, pod in pods.items():
            pod.status("/data/token")
            found = pod.files("/data")["token"]
            if name == "second" and values.token("", "first").admits(found):
                raise SecretLeak("A pod has the token of another pod.")
            assert values.token("vault", name).admits(found), (
                "The token does not name this pod and the audience that it asked for."
            )
        node.sync()


@scenario(**CORE, needs=["second-id"], catches=["keeps-token-for-root", "leaves-token-open"])
@variants(fs_group={"user": None, "fs-group": case(2000, catches=["leaves-token-open"])})
def test_token_is_for_its_user_alone(node, fs_group):
    """The pod's user can read its token, and no other user can unless it is in the fsGroup."""
    pod = node.run(token(), user=1000, fs_group=fs_group)

    status = pod.status("/data/token")
    if status.mode & (0o004 if fs_group else 0o044):
        raise SecretLeak(f"Other users can read the token: its mode is {status.mode:04o}.")
    assert status.group == (fs_group or 0), f"The token is in group {status.group}."
    assert isinstance(pod.files("/data")["token"], bytes), "The pod's user cannot read the token."
