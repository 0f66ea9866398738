"""Real `mist` processes, and the faults to put in their way."""

import os
import re
import socket
import subprocess
import sys
import threading
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import urlsplit

import psutil

PATIENCE = 600  # seconds; only a failing test waits this long
CHARTED = 62  # by this step, a run has its first point in MLflow


def until(condition, what, pause=0.02):
    """Wait for `condition()` to be true, and return its value."""
    deadline = time.monotonic() + PATIENCE
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(pause)
    return value


@contextmanager
def braked(step=0):
    """Within the block, training in other processes crawls from that step on."""
    brake = Path(os.environ["MIST_TEST_BRAKE"])
    brake.write_text(str(step))
    try:
        yield
    finally:
        brake.unlink()


class Command:
    """A running `mist` command, whose output and progress collect in `log`."""

    def __init__(self, *arguments, cwd=None, **variables):
        self.process = psutil.Popen(
            [sys.executable, "-m", "mist_dist", *map(str, arguments)],
            cwd=cwd,
            env={
                key: value for key, value in (os.environ | variables).items() if value is not None
            },
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,
        )
        self.log = ""
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        print(self.log)  # shown if the test fails
        if self.process.poll() is None:
            for process in [self.process, *self.process.children(recursive=True)]:
                with suppress(psutil.NoSuchProcess):
                    process.kill()
            self.process.wait()

    def _read(self):
        for line in self.process.stdout:
            self.log += line

    def expect(self, pattern, after=0):
        """Wait for `pattern` in the log, beyond position `after`."""
        search = re.compile(pattern).search
        until(lambda: search(self.log, after) or not self._reader.is_alive(), repr(pattern))
        found = search(self.log, after)
        assert found, f"the command ended without saying {pattern!r}"
        return found

    def expect_save(self, step=0, after=0):
        """Wait for a save at that step or a later one."""
        while int((found := self.expect(r"Saved step (\d+)", after))[1]) < step:
            after = found.end()

    def wait(self):
        until(lambda: self.process.poll() is not None, "the command to end")
        self._reader.join(10)
        return self.process.returncode


def mist(*arguments, **options):
    """Run a command to its end. Returns its exit status and log."""
    with Command(*arguments, **options) as command:
        return command.wait(), command.log


class Gate:
    """A loopback proxy for a server, which can be away without losing what it holds."""

    def __init__(self, server_url):
        self._server = ("127.0.0.1", urlsplit(server_url).port)
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"http://127.0.0.1:{self._listener.getsockname()[1]}"
        self.turned_away = 0
        self._open = True
        self._connections = []
        threading.Thread(target=self._accept, daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._cut([self._listener, *self._connections])
        for connection in [self._listener, *self._connections]:
            connection.close()

    @contextmanager
    def shut(self):
        self._open = False
        self._cut(self._connections)
        try:
            yield
        finally:
            self._open = True

    def _accept(self):
        with suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                if not self._open:
                    self.turned_away += 1
                    client.close()
                    continue
                ends = client, socket.create_connection(self._server)
                self._connections += ends
                for source, target in (ends, ends[::-1]):
                    threading.Thread(target=self._copy, args=(source, target), daemon=True).start()

    def _copy(self, source, target):
        with suppress(OSError):
            while data := source.recv(1 << 16):
                target.sendall(data)
        self._cut([source, target])

    @staticmethod
    def _cut(connections):
        for connection in list(connections):
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)


def tracked_run(uri, experiment):
    """A client, and the one MLflow run of an experiment."""
    from mlflow import MlflowClient

    client = MlflowClient(uri)
    (run,) = client.search_runs([client.get_experiment_by_name(experiment).experiment_id])
    return client, run


def logged_steps(client, run, metric):
    return sorted(point.step for point in client.get_metric_history(run.info.run_id, metric))
