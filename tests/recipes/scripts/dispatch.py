"""The function of the tests' shared host, which runs the script that a config names."""

import atexit
import importlib
import json
import os
import runpy
import signal
import sys
import traceback
from pathlib import Path


def run(config):
    if "argv" in config:
        run_program(config["imports"], config["argv"], config["directory"])
        return
    os.chdir(os.environ["GROVETUNE_TRIAL_DIR"])
    record = importlib.import_module(config["script"]).run(config)
    Path("record.json").write_text(json.dumps(record, default=lambda value: value.tolist()))


def run_program(imports, argv, directory):
    """Fork it, so that it can be terminated as a program is, and the imports are kept."""
    for module in imports:
        importlib.import_module(module)
    if not (pid := os.fork()):
        exit_code = 0
        try:
            atexit._clear()
            os.chdir(directory)
            sys.argv[:] = argv
            runpy.run_path(argv[0], run_name="__main__")
        except Exception:
            traceback.print_exc()
            exit_code = 1
        finally:
            atexit._run_exitfuncs()
            os._exit(exit_code)

    def terminate(*arguments):
        signal.signal(signal.SIGUSR1, signal.SIG_IGN)
        record_stop(*arguments)
        os.kill(pid, signal.SIGTERM)

    record_stop = signal.signal(signal.SIGUSR1, terminate)
    assert os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]) in (0, -signal.SIGTERM)
