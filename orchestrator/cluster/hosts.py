"""Logging in to a cluster's hosts, and asking what is on them."""

import json
import os
import shlex
import subprocess
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from grovetune.cluster import on_host
from grovetune.errors import GrovetuneError

AT_ONCE = 8  # sshd drops connections once ten are logging in


class Hosts:
    """Workers are reached through the head, as Ray's autoscaler reaches them."""

    def __init__(self, head: str, auth: dict[str, Any], mark: str) -> None:
        self.head, self._auth, self._mark = head, auth, mark

    def ssh(self, host: str, *more: str) -> list[str]:
        """A known key must match. A new one is taken but not stored, as cloud addresses recur."""
        auth, through_head = self._auth, host != self.head
        jump = through_head and shlex.join(self.ssh(self.head, "-W", "JUMP_TARGET"))
        options = {
            "BatchMode": "yes",
            "ConnectTimeout": 10,
            "ExitOnForwardFailure": "yes",
            "LogLevel": "ERROR",
            "ServerAliveInterval": 5,
            "StrictHostKeyChecking": "accept-new",
            "UserKnownHostsFile": f'{os.devnull} "{Path.home()}/.ssh/known_hosts"',
            "User": auth.get("ssh_user"),
            "ProxyCommand": jump.replace("%", "%%").replace("JUMP_TARGET", "%h:%p")
            if jump
            else auth.get("ssh_proxy_command"),
            "IdentitiesOnly": "ssh_private_key" in auth and "yes",
        }
        key = ["-i", auth["ssh_private_key"]] if "ssh_private_key" in auth else []
        flags = [
            word for name, value in options.items() if value for word in ("-o", f"{name}={value}")
        ]
        return ["ssh", *more, *key, *flags, "--", host]

    def run(self, host: str, command: str, given: str = "") -> subprocess.CompletedProcess[str]:
        done = subprocess.run(
            [*self.ssh(host), command],
            input=given,
            capture_output=True,
            text=True,
            errors="replace",
        )
        check_key(host, done.stderr)
        return done

    def survey(self, hosts: Iterable[str]) -> dict[str, dict[str, Any]]:
        """What ``on_host.tell`` says, of those that answer."""
        script, command = (
            Path(on_host.__file__).read_text(),
            f"python3 - tell {shlex.quote(self._mark)}",
        )
        with ThreadPoolExecutor(AT_ONCE) as pool:
            answers = pool.map(lambda host: (host, self.run(host, command, script)), hosts)
        return {
            h: json.loads(done.stdout.splitlines()[-1])
            for h, done in answers
            if not done.returncode
        }


def check_key(host: str, ssh_said: str) -> None:
    if "Host key verification failed" in ssh_said:
        raise GrovetuneError(
            f"{host} has another key than known_hosts gives for it, so it may be another machine. "
            f"If you know that it has been replaced, run ssh-keygen -R {shlex.quote(host)}"
        )


def unfit(noted: dict[str, str], heads: dict[str, str]) -> str | None:
    """Why a host cannot join the head, by what ``on_host.check`` has noted on each."""
    minor, heads_minor = (each.get("python", "").rpartition(".")[0] for each in (noted, heads))
    if "problem" in noted:
        return noted["problem"]
    if minor and heads_minor and minor != heads_minor:
        return f"it has Python {minor}, but the head has {heads_minor}; set up the same on both"
    if "ray" in noted and "ray" in heads and noted["ray"] != heads["ray"]:
        return (
            f"it has Ray {noted['ray']}, but the head has {heads['ray']}; add pip install "
            f"ray=={heads['ray']} to setup_commands"
        )
    return None
