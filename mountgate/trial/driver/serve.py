"""The driver's side of the protocol, for the drivers that ship with mountgate."""

from collections.abc import Callable

import msgspec

from mountgate.errors import Crash, SetupError
from mountgate.trial.driver.protocol import Greeting, Hello, Reply, Request

_DECODER: msgspec.json.Decoder[Request] = msgspec.json.Decoder(Request)


class Driver:
    """Has one method for each verb that it supports: `start_node` answers start-node."""

    def hello(self, request: Hello) -> Greeting:
        raise NotImplementedError

    def __call__(self) -> None:
        with open(0, "rb") as requests, open(1, "wb") as replies:
            for line in requests:
                replies.write(msgspec.json.encode(self.answer(_DECODER.decode(line))) + b"\n")
                replies.flush()

    def answer(self, request: Request) -> Reply | Greeting:
        name = request.verb.replace("-", "_")
        if not hasattr(self, name):
            return Reply(ok=False, problem="unsupported")
        method: Callable[[Request], Reply | Greeting] = getattr(self, name)
        try:
            return method(request)
        except Crash as crash:
            return Reply(ok=False, problem="crash", error=str(crash))
        except SetupError as error:
            return Reply(ok=False, problem="setup", error=str(error))
        except OSError as error:  # Such as a fork that fails: our own trouble, not the subject's.
            return Reply(ok=False, problem="setup", error=f"mountgate's driver failed: {error}")
