"""A training script and its process, on the simulated clock. They replace the product's Runner."""

import json
import math
import signal
from pathlib import Path

from grovetune.trials.guest.relaying import Relay
from simulation.scenario import CRASH_EPOCH, compute_loss

CHECKPOINT = "checkpoint.json"
SUMMARY_SHIFT = 0.25  # of the value that a Lightning script prints at its end, from its last loss


class ScriptError(Exception):
    pass


class Script:
    def __init__(self, world, launch, order):
        self.pipe = bytearray()
        self.exit_code = None
        self.wake_time = world.clock.now + 0.3
        self._world, self._scenario, self._order = world, world.scenario, order
        # The real overlay reads an edited file's copy in the same way.
        self._offset = int(Path(launch.snapshot or launch.folder, "train.py").read_text())
        self._reported_epoch = 0
        self._steps = self._run()

    def advance(self):
        while self.exit_code is None and self.wake_time <= self._world.clock.now:
            self._world.current_script = self
            try:
                self.wake_time += next(self._steps)
            except StopIteration:
                self.exit_code = 0
            except ScriptError as error:
                self._fail(error)

    def terminate(self):
        if self.exit_code is not None:
            return
        behavior = self._scenario.on_sigterm
        self.exit_code = -signal.SIGTERM if behavior == "die" else int(behavior[-1])
        try:
            if behavior != "die" and self._reported_epoch:
                self._save()
        except ScriptError as error:
            self._fail(error)

    def print(self, text):
        self.pipe += text.encode() + b"\n"

    def _run(self):
        scenario, order = self._scenario, self._order
        path, relay = order.folder / CHECKPOINT, Relay(scenario.style.removesuffix("_min"))
        if path.exists():
            checkpoint = json.loads(path.read_text())
            assert checkpoint | {"epoch": 0} == self._describe(0), f"it loaded {checkpoint}"
            self._reported_epoch = checkpoint["epoch"]
        if scenario.constraint == "at_start":
            self._print_size()
        for epoch in range(self._reported_epoch + 1, scenario.epoch_count + 1):
            if epoch > CRASH_EPOCH and scenario.crashes(order.config["x"]):
                raise ScriptError("ValueError: the config is bad")
            self.pipe += b"\r 50%|#####     | 1/2 [00:01<00:01, 1.0it/s, loss=99.5]\r\x1b[K"
            yield scenario.epoch_seconds
            self._report(relay, epoch)
            self._reported_epoch = epoch
            yield scenario.epoch_seconds / 10
            is_due = scenario.save_interval and epoch % scenario.save_interval == 0
            if is_due or epoch == scenario.epoch_count:
                self._save()
        yield 1.0  # a final phase, such as an export of the model
        last = self._compute_loss(scenario.epoch_count)
        if scenario.style == "trainer":
            self.print(f"***** eval metrics *****\n  loss = {round(last, 2)}")
        elif scenario.style == "lightning":
            self.print(f"loss={last + SUMMARY_SHIFT!r}")
        yield 0.1

    def _report(self, relay, epoch):
        scenario, loss = self._scenario, self._compute_loss(epoch)
        if scenario.constraint == "before_loss":
            self._print_size()
        match scenario.style:
            case "pair":
                self.print(f"epoch={epoch} loss={loss!r}")
            case "uncounted":
                self.print(f"loss={loss!r}")
            case "marked":
                self.print(f"loss={loss:.3f} epoch={epoch}")
                self.print(f"[tune-metric]: {json.dumps({'loss': loss, 'epoch': epoch})}")
            case "keras":
                self.print(f"Epoch {epoch}/{scenario.epoch_count}\n9/9 - 0s - loss: {loss!r}")
            case "trainer":
                relay.pass_on({"loss": loss, "epoch": float(epoch)})
                self.print(str({"loss": f"{loss:.4g}", "epoch": str(epoch)}))
            case "lightning":
                relay.pass_on({"loss": loss, "epoch": epoch})
            case _:
                relay.pass_on({"loss": loss}, more_to_come=True, step=epoch)
        if scenario.constraint == "after_loss":
            self._print_size()

    def _print_size(self):
        size = self._order.config["x"]
        is_marked = self._scenario.style == "marked"
        self.print(f'[tune-metric]: {{"size": {size!r}}}' if is_marked else f"size={size!r}")

    def _compute_loss(self, epoch):
        return compute_loss(self._order.config["x"], self._order.seed, epoch, self._offset)

    def _describe(self, epoch):
        order = self._order
        return {"x": order.config["x"], "seed": order.seed, "offset": self._offset, "epoch": epoch}

    def _save(self):
        if error := self._world.get_write_error(self._order.folder):
            raise ScriptError(f"OSError: {error}")
        path = self._order.folder / CHECKPOINT
        path.write_text(json.dumps(self._describe(self._reported_epoch)))
        self._world.clock.stamp(path)

    def _fail(self, error):
        self.print(f'Traceback (most recent call last):\n  File "train.py", line 9\n{error}')
        self.exit_code = 1


class SimulatedRunner:
    def __init__(self, world, launch):
        self.exit_code, self.cut_short, self.was_signalled = 0, False, False
        self.script = None
        self._world, self._launch = world, launch

    def start(self, order, spool):
        self.exit_code, self.cut_short, self.was_signalled = None, False, False
        self.script, self._spool = Script(self._world, self._launch, order), spool

    def read(self, timeout):
        script, clock = self.script, self._world.clock
        if not script.pipe and script.exit_code is None:
            clock.sleep(max(min(timeout, script.wake_time - clock.now), 1e-4))
        # A read may end anywhere in a line.
        size = self._world.rng.choice([len(script.pipe)] * 3 + [len(script.pipe) // 2 + 1])
        return self._take(size)

    def stop(self):
        if self.exit_code is not None:
            return b""
        self.cut_short = self.script.exit_code is None
        self.script.terminate()
        return self._take(math.inf)

    def send_external_signal(self):
        if self.script and self.script.exit_code is None:
            self.was_signalled = True
            self.script.terminate()

    def kill(self, has_guard):
        """The worker dies. Its guard, unless the node dies too, lets the script save."""
        if self.exit_code is None:
            if has_guard:
                self.script.terminate()
            self.script.exit_code = -signal.SIGKILL
            self._take(math.inf)

    def has_unread_output(self):
        return bool(self.script.pipe)

    def being_written(self):
        return set()

    def is_node_terminating(self):
        return False

    def _take(self, size):
        pipe = self.script.pipe
        data = bytes(pipe[: min(size, len(pipe))])
        del pipe[: len(data)]
        if data:
            self._spool.append(data)
        if not pipe:
            self.exit_code = self.script.exit_code
        return data
