"""A fork server that has imported Ray, so that a process starts in milliseconds and not seconds.

The processes are real: only their imports are shared. Tests of a cold start do not use it.
Run it with the descriptor of a listening socket. It prints a line when it is ready, and exits when
its standard input closes. With no descriptor it only imports, which compiles the modules.
"""

import atexit
import gc
import importlib
import marshal
import os
import runpy
import select
import signal
import socket
import sys

PRELOADED = """
    ray.tune ray.job_submission ray.scripts.scripts ray.dashboard.agent ray.dashboard.head
    ray.dashboard.modules.job.job_manager ray.dashboard.modules.job.job_supervisor
    ray._private.runtime_env.agent.runtime_env_agent ray.autoscaler.v2.sdk scipy.stats pyarrow.fs
    sklearn.datasets sklearn.neural_network
    grovetune.cli grovetune.cluster.driver grovetune.cluster.commands grovetune.tune.cluster_run
    grovetune.tune.pool grovetune.analysis.importance grovetune.views.advice grovetune.page.server
""".split()  # noqa: SIM905


def serve(listener):
    """Return only in a new process, with the request that it is to run."""
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    while listener in select.select([listener, 0], [], [])[0]:
        connection = listener.accept()[0]
        if not os.fork():
            listener.close()
            return supervise(connection)
        connection.close()
    sys.exit()


def supervise(connection):
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    size, descriptors, *_ = socket.recv_fds(connection, 4, 3)
    request = marshal.loads(connection.recv(int.from_bytes(size), socket.MSG_WAITALL))
    if not (pid := os.fork()):
        connection.close()
        os.setsid()
        for target, descriptor in enumerate(descriptors):
            os.dup2(descriptor, target)
            os.close(descriptor)
        return request
    try:
        for descriptor in descriptors:
            os.close(descriptor)
        connection.send(pid.to_bytes(4))
        if connection in select.select([connection, os.pidfd_open(pid)], [], [])[0]:
            os.kill(pid, signal.SIGKILL)  # its proxy has died
        connection.send(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]).to_bytes(4, signed=True))
    finally:
        os._exit(0)


def run(module, argv, path, is_safe_path, environment, directory, umask):
    os.chdir(directory)
    os.umask(umask)
    os.environ.clear()
    os.environ.update(environment)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    for descriptor, name in enumerate(("stdin", "stdout", "stderr")):
        stream = open(descriptor, "w" if descriptor else "r", 1, closefd=False)  # noqa: SIM115
        setattr(sys, name, stream)
        setattr(sys, f"__{name}__", stream)
    sys.argv[:] = argv
    first_path = directory if module else os.path.dirname(os.path.realpath(argv[0]))
    sys.path[:] = [first_path] * (not is_safe_path) + path + THIRD_PARTY_PATHS
    importlib.invalidate_caches()
    sys.modules["tempfile"].tempdir = None
    sys.modules["numpy"].random.seed()
    if any("py_modules_files" in each for each in path):  # it must run the copy that was shipped
        for name in [name for name in sys.modules if name.partition(".")[0] == "grovetune"]:
            del sys.modules[name]
    atexit.register(gc.freeze)
    gc.enable()
    if module:
        runpy.run_module(module, run_name="__main__", alter_sys=True)
    else:
        runpy.run_path(argv[0], run_name="__main__")


if __name__ == "__main__":
    gc.disable()
    original_paths = set(sys.path)
    for name in PRELOADED:
        importlib.import_module(name)
    THIRD_PARTY_PATHS = [each for each in sys.path if each not in original_paths]  # Ray adds some
    gc.freeze()
    if sys.argv[1:]:
        print("ready")
        run(*serve(socket.socket(fileno=int(sys.argv[1]))))
