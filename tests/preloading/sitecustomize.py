"""Hands Ray's Python processes and our commands to the fork server in ``server.py``.

This process stays as a proxy: it passes on signals and the exit status, and its death kills the
real one. Every Python that a test starts loads this file, so it imports as little as it can.
"""

import os
import sys

SCRIPTS = (
    "default_worker.py",
    "setup_worker.py",
    "agent.py",
    "main.py",
    "dashboard.py",
    "monitor.py",
)
MODULES = (
    "grovetune",
    "grovetune.one_call.child",
    "grovetune.cluster.on_head",
    "ray.scripts.scripts",
)


def find_module():
    """Return the module that follows -m, "" for a script that is preloaded, or else None."""
    if sys.argv[0] == "-m":
        module = sys.orig_argv[-len(sys.argv)]
        return module if module in MODULES else None
    if sys.argv[0] == os.environ.get("GROVETUNE_TEST_PRELOADED_SCRIPT"):
        return ""
    is_rays = "/ray/" in sys.argv[0] and sys.argv[0].endswith(SCRIPTS)
    return "" if is_rays or sys.argv[0].endswith(("/bin/grovetune", "/restorable.py")) else None


def run_as_proxy(address, module):
    import _signal
    import _socket
    import marshal

    connection = _socket.socket(_socket.AF_UNIX)
    connection.connect(address)
    umask = os.umask(0)
    request = marshal.dumps(
        (module, sys.argv, sys.path, sys.flags.safe_path, dict(os.environ), os.getcwd(), umask)
    )
    descriptors = b"".join(each.to_bytes(4, sys.byteorder) for each in (0, 1, 2))
    connection.sendmsg(
        [len(request).to_bytes(4)], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, descriptors)]
    )
    connection.sendall(request)
    pid = int.from_bytes(connection.recv(4))
    with open(f"{address}-{os.getpid()}", "w") as file:  # for tests that inspect the real process
        file.write(str(pid))
    for number in (_signal.SIGINT, _signal.SIGTERM, _signal.SIGHUP, _signal.SIGUSR1):
        _signal.signal(number, lambda number, _: os.kill(pid, number))
    exit_code = int.from_bytes(connection.recv(4) or b"\1", signed=True)
    if exit_code < 0:
        if -exit_code != _signal.SIGKILL:
            _signal.signal(-exit_code, _signal.SIG_DFL)
        os.kill(os.getpid(), -exit_code)
    os._exit(exit_code)


_executable, _, _address = os.environ.get("GROVETUNE_TEST_FORK_SERVER", "").partition("\n")
if (
    os.path.dirname(_executable) == os.path.dirname(sys.executable)
    and (_module := find_module()) is not None
):
    run_as_proxy(_address, _module)
