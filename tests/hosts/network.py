"""Hosts in network namespaces, on one bridge with no route out.

Each has its own /tmp, home, processes and sshd. All of them see ``SHARED``.
"""

import contextlib
import os
import shlex
import shutil
import socket
import subprocess
import sys
import sysconfig
from pathlib import Path

import psutil
from helpers import wait_until

HUB, SHARED, KEY = "192.0.2.1", Path("/run/shared"), Path("/run/key")
HEAD, *WORKERS = "192.0.2.10", "192.0.2.11", "192.0.2.12"
NAMES = {address: f"host{address[-2:]}" for address in (HEAD, *WORKERS)}
OWN = ["unshare", "--pid", "--mount", "--uts", "--fork", "--mount-proc", "--kill-child"]


def sh(command):
    return subprocess.run(command, shell=True, check=True, text=True, stdout=subprocess.PIPE).stdout


def lay_out():
    assert os.getppid() == 1 and not sh("ip -o address"), "run these with make test-cluster"
    sh("mount -t tmpfs none /run && mkdir /run/sshd /run/packages")
    sh(f"mount --bind -o ro {sysconfig.get_path('purelib')} /run/packages")
    for key in (KEY, "/run/host_key"):
        sh(f"ssh-keygen -q -t ed25519 -N '' -f {key}")
    shutil.copy(f"{KEY}.pub", "/run/authorized_keys")
    Path("/run/passwd").write_text(
        "ubuntu:*:0:0::/home/ubuntu:/bin/bash\nsshd:*:100:65534::/run/sshd:/bin/false\n"
    )
    names = {"127.0.0.1": f"localhost {socket.gethostname()}", **NAMES}
    Path("/run/hosts").write_text("".join(f"{k} {v}\n" for k, v in names.items()))
    sh("mount --bind /run/hosts /etc/hosts")
    sh(f"ip link set lo up && ip link add hub up type bridge && ip address add {HUB}/24 dev hub")


class Network:
    def __init__(self):
        self.hosts = {}
        SHARED.mkdir()

    def add(self, *addresses):
        script = Path(__file__).with_name("host.sh").read_text()
        for host in addresses:
            sh(f"ip netns add {host}")
            sh(f"ip link add {host} master hub up type veth peer eth0 netns {host}")
            sh(f"ip -n {host} link set eth0 address 02:00:00:00:00:{host[-2:]}")
            sh(f"ip -n {host} address add {host}/24 dev eth0")
            sh(f"ip -n {host} link set lo up && ip -n {host} link set eth0 up")
            given = NAMES[host], os.path.realpath(sys.executable)
            self.hosts[host] = subprocess.Popen(
                ["ip", "netns", "exec", host, *OWN, "sh", "-c", script, "host", *given]
            )
        for host in addresses:
            wait_until(lambda host=host: not socket.socket().connect_ex((host, 22)))

    def cut_off(self, host):
        sh(f"ip link set {host} down")

    def signal_all(self, host, number):
        """Every process of the host but its first, as when a machine is shut down."""
        for process in psutil.Process(self.hosts[host].pid).children(recursive=True)[1:]:
            with contextlib.suppress(psutil.Error):
                process.send_signal(number)

    def destroy(self, host):
        """With no last word to anyone, and with its disk."""
        self.cut_off(host)
        (process := self.hosts.pop(host)).kill()
        process.wait()
        sh(f"ip link delete {host} && ip netns delete {host}")

    def close(self):
        for host in list(self.hosts):
            self.destroy(host)
        shutil.rmtree(SHARED, ignore_errors=True)

    def on(self, host, command):
        options = "-o StrictHostKeyChecking=no -o UserKnownHostsFile=/dev/null -o LogLevel=ERROR"
        command = f". grovetune-env/bin/activate; {command}"
        return sh(f"ssh -n -i {KEY} {options} ubuntu@{host} {shlex.quote(command)}")

    def start_ray(self, host, options, variables=""):
        token = f"RAY_AUTH_MODE=token RAY_AUTH_TOKEN={os.environ['RAY_AUTH_TOKEN']}"
        place = f"--head --dashboard-host={HEAD}" if host == HEAD else f"--address={HEAD}:6379"
        self.on(
            host,
            f"{token} {variables} ray start {place} --disable-usage-stats {options} &>/dev/null",
        )
