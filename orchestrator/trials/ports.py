"""A port of a trial's own, at which its processes can meet."""

import contextlib
import random
import socket

# Above those of Ray's workers, and below those that the system hands out.
PORTS = range(20_000, 29_000)
MOST_TRIES = 200


class Port:
    """The UDP port of the same number is held meanwhile, which tells other workers to keep off."""

    def __init__(self) -> None:
        for self.number in random.SystemRandom().sample(PORTS, MOST_TRIES):
            self._claim = socket.socket(type=socket.SOCK_DGRAM)
            with contextlib.suppress(OSError), socket.socket() as probe:
                self._claim.bind(("127.0.0.1", self.number))
                probe.bind(("", self.number))
                return
            self._claim.close()
        raise OSError(f"no port from {PORTS.start} to {PORTS.stop - 1} is free")

    def release(self) -> None:
        self._claim.close()
