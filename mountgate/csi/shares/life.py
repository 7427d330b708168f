"""Take one share through an outage, and judge each answer of the plugin."""

import contextlib
from collections.abc import Iterator
from typing import cast

from mountgate.csi import messages, publications
from mountgate.csi.messages import Answer
from mountgate.csi.node import CsiNode
from mountgate.csi.pods import CsiPod
from mountgate.csi.publication import Call, Publication
from mountgate.csi.retries import CallRefused
from mountgate.csi.shares.hazards import UNPUBLISHED, ShareHazards
from mountgate.csi.shares.outage import A_SERVER, OWN_DAEMON, Fault, Outage
from mountgate.csi.shares.pending import PendingCall
from mountgate.errors import Timeout, Violation
from mountgate.node.kernel import mountinfo

FEATURES = {"statistics": "GET_VOLUME_STATS", "neighbour": "a second volume"}
"""What a plugin must offer for each of these hazards."""

_SHARE_OF_TIMEOUT = 1 / 5
"""For a call that needs no server. Many plugins never answer it, and each such row waits."""


def _assert_readable(use: Publication, claim: str) -> None:
    try:
        use.assert_published()
    except Violation as failure:
        failure.args = (f"{claim} {failure}",)
        raise failure.breaking(claim) from None


class Life:
    def __init__(self, hazards: ShareHazards, csi: CsiNode) -> None:
        self._hazards, self._csi, self._outage = hazards, csi, Outage(csi)
        self._short_wait = csi.machine.seconds * _SHARE_OF_TIMEOUT
        self._neighbour: Publication | None = None
        self._pod: CsiPod | None = None
        self._has_dead_mounts = False
        """No return of the server will mend them."""
        self._hung_devices: set[str] = set()
        self._waiting: tuple[Publication, Call, PendingCall] | None = None

    def judge(self) -> None:
        csi, hazards = self._csi, self._hazards
        self._require_features()
        use = self._first_pod()
        uses = [use]
        with contextlib.ExitStack() as busy:
            if "busy" in hazards:
                busy.enter_context(csi.busy(use.real_target))
            self._strike()
            if "statistics" in hazards:
                self._ask_for_statistics(use)
            if "second-pod" in hazards:
                uses.append(csi.use(use.volume, read_only=use.read_only))
            self._serve(uses)
            if "busy" in hazards:
                with self._promptly():
                    if use.unpublish().ok:
                        use.assert_unpublished()
        with self._promptly():
            for each in reversed(uses):
                if self._pod and each is use:
                    self._pod.delete()
                    csi.node.sync()
                each.tear_down()
        self._outage.end()
        self._outage.assert_server_keeps_data()
        csi.circumstance = "Once the volume could be mounted again, for a new pod: "
        csi.use(use.volume).set_up().tear_down()
        csi.circumstance = ""

    def _require_features(self) -> None:
        csi, hazards = self._csi, self._hazards
        needs_server = "stale" in hazards or "before-stage" in hazards
        csi.require(self._outage.has_server or not needs_server, A_SERVER)
        csi.require(csi.example.is_staged or "before-publish" not in hazards, "staging")
        if "statistics" in hazards:
            csi.require(csi.offers(messages.GIVES_STATISTICS), FEATURES["statistics"])
        if "neighbour" in hazards:
            csi.require(not csi.example.source.is_static, FEATURES["neighbour"])

    def _first_pod(self) -> Publication:
        """Put data on the volume, and bring a pod to the moment at which the fault strikes."""
        csi, hazards = self._csi, self._hazards
        if "neighbour" in hazards:
            self._neighbour = csi.use(csi.volume()).set_up().write_data()
            self._outage.spare()
        use = csi.use(csi.volume()).set_up().write_data()
        if self._neighbour:
            is_apart = use.assert_mounted().device != self._neighbour.assert_mounted().device
            csi.require(is_apart, FEATURES["neighbour"] if self._outage.has_server else OWN_DAEMON)
        if not hazards.isdisjoint({*UNPUBLISHED, "read-only"}):
            use.tear_down()
            use = csi.use(use.volume, read_only="read-only" in hazards)
        if "before-publish" in hazards:
            use.until_ok(use.stage)
        elif "under-pod" in hazards:
            self._pod = csi.run(use)
        elif "before-stage" not in hazards:
            use.set_up()
        return use

    def _strike(self) -> None:
        csi, hazards, outage = self._csi, self._hazards, self._outage
        if fault := hazards.of("fault"):
            if fault == "hung":
                self._hung_devices = self._share_devices()
            outage.begin(cast(Fault, fault))
            self._has_dead_mounts = fault == "stale" or (fault == "dead" and not outage.has_server)
        if "restart" in hazards:
            csi.restart_plugin()
            self._has_dead_mounts |= not outage.has_server
        elif "reboot" in hazards:
            if fault == "stale" or not outage.has_server:  # That ends with the node's mounts.
                outage.end()
            csi.reboot()
            self._has_dead_mounts, self._hung_devices = False, set()

    def _share_devices(self) -> set[str]:
        table = self._csi.sandbox.call(mountinfo.read)
        devices = {mount.device for mount in table if mount.fstype == self._csi.example.fstype}
        return devices - {self._neighbour.assert_mounted().device} if self._neighbour else devices

    @property
    def _is_sound(self) -> bool:
        return not (self._outage.fault or self._has_dead_mounts)

    def _serve(self, uses: list[Publication]) -> None:
        """Make the calls that the pods need: first during the outage, and then after its end."""
        for use in uses:
            # The kubelet makes one call at a time for a volume.
            if not self._waiting and (use.published != "yes" or (self._pod and use is uses[0])):
                self._offer(use)
        if self._neighbour:
            self._delete_neighbour(self._neighbour)
        if self._waiting or "returns" in self._hazards:
            self._outage.end()
            self._hung_devices.clear()
            self._finish_waiting_call()
            if self._is_sound:
                for use in uses:
                    use.set_up()
                if self._pod:
                    self._assert_can_read(self._pod)

    def _assert_can_read(self, pod: CsiPod) -> None:
        """The plugin may have given the target a new mount, but a container keeps its old one."""
        seen = pod.look(publications.contents, pod.path, pod.publication.names)
        pod.publication.assert_holds(seen, pod.mounts().holding(pod.path), "the container")

    def _offer(self, use: Publication) -> None:
        """While the volume cannot be had, the plugin may refuse or wait. But an OK must be true."""
        is_new = use.published != "yes"
        if self._is_sound:
            if is_new:
                use.set_up()
            else:
                use.republish()
            return
        if use.staging and use.volume.staged != "yes" and not self._says_ok(use, "stage"):
            return
        if not self._says_ok(use, "publish"):
            return
        mount = use.assert_mounted()
        if is_new and mount.device in self._hung_devices and not self._has_dead_mounts:
            raise Violation(
                "NodePublishVolume said OK to a new pod, but gave it a mount that does not answer.",
                mounts=[f"! {mount}"],
            ).breaking("hung mount")
        if is_new:
            _assert_readable(use, "NodePublishVolume said OK to a new pod.")

    def _says_ok(self, use: Publication, call: Call) -> bool:
        if self._outage.fault != "hung":
            return (use.stage() if call == "stage" else use.publish()).ok
        pending = PendingCall(self._csi.plugin, use.request_for(call))
        if answer := pending.answer_unless_stuck(self._short_wait):
            return use.note(call, answer).ok
        self._waiting = use, call, pending
        return False

    def _finish_waiting_call(self) -> None:
        if self._waiting:
            (use, call, pending), self._waiting = self._waiting, None
            use.note(call, self._answer_to(pending))

    def _answer_to(self, pending: PendingCall) -> Answer:
        seconds = self._csi.machine.seconds
        if not (answer := pending.answer(seconds)):
            raise Timeout(f"The plugin did not answer {pending.method} in {seconds:g} s.")
        return answer

    def _ask_for_statistics(self, use: Publication) -> None:
        """On a hung mount it may wait until its deadline, but no other call may wait for it."""
        if self._outage.fault == "hung":
            pending = PendingCall(self._csi.plugin, use.requests.statistics())
            pending.answer_unless_stuck(self._short_wait)
            return
        with self._promptly("statistics"):
            answer = use.statistics()
        if self._is_sound or not isinstance(answer.reply, messages.Statistics):
            return
        is_called_healthy = answer.ok and not answer.reply.volume_condition.abnormal
        if is_called_healthy and self._csi.offers(messages.TELLS_CONDITION):
            _assert_readable(use, "NodeGetVolumeStats said that the volume's condition is normal.")

    def _delete_neighbour(self, neighbour: Publication) -> None:
        self._csi.circumstance = "For another volume, which is sound: "
        with self._promptly("neighbour"):
            if self._csi.offers(messages.GIVES_STATISTICS):
                neighbour.statistics()
            neighbour.tear_down()
        self._csi.circumstance = ""

    @contextlib.contextmanager
    def _promptly(self, rule: str = "removal") -> Iterator[None]:
        """Fail if a call in the block waits for a server that it has no need of.

        A core rule gets all of --timeout, so that no slow but sound plugin is rejected.
        """
        if self._is_sound or (self._outage.fault != "hung" and rule != "statistics"):
            yield
            return
        driver = self._csi.machine.driver
        usual, driver.seconds = driver.seconds, self._short_wait
        try:
            yield
        except Timeout as silence:
            message = f"{silence} During an outage this call gets a fifth of --timeout."
            raise Violation(message).breaking(f"waits: {rule}") from None
        except CallRefused as refusal:
            # At a call's deadline the plugin's gRPC library may answer just before ours gives up.
            if self._outage.fault == "hung":
                refusal.breaking(f"waits: {rule}")
            raise
        finally:
            driver.seconds = usual
