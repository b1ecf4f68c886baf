"""Running an A/B test's runs, each in its own process."""

import fcntl
import hashlib
import json
import os
import signal
import subprocess
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from types import FrameType

import psutil  # type: ignore[import-untyped, unused-ignore]
import yaml

from liftrl.eval.ab.config import AbConfig, PlannedRun
from liftrl.eval.ab.folder import is_finished, refuse_other_work, write_plan
from liftrl.rewards.base.atomic import atomic_open
from liftrl.rewards.base.errors import InputError
from liftrl.rewards.base.secrets import redact, secrets_environment
from liftrl.rewards.base.stored_files import LOCK_FILE, read_run
from liftrl.train.run.folder import changes_that_matter

_POLL_SECONDS = 0.1
_GRACE_SECONDS = 20


def wandb_group(directory: Path) -> str:
    """The same for every run of a test and after a restart, and different for another test of the same name."""
    path = directory.resolve()
    digest = hashlib.sha256(os.fsencode(path)).hexdigest()[:6]
    return os.environ.get("WANDB_RUN_GROUP") or f"{path.name}-{digest}"


def run_test(config: AbConfig, say: Callable[[str], None] = print) -> list[PlannedRun]:
    """Train whatever is not finished yet. Returns the runs that failed; a failure stops no other run."""
    refuse_other_work(config.output_dir)
    config.output_dir.mkdir(parents=True, exist_ok=True)
    with _locked(config.output_dir) as lock, _signals_interrupt():
        refuse_other_work(config.output_dir)  # Again: until now, another command could have written here.
        _refuse_changed_runs(config)
        write_plan(config.output_dir, config.plan)
        waiting = deque(run for run in config.runs if not is_finished(run.directory))
        total, ended = len(waiting), 0
        say(f"{len(config.runs)} runs in {config.output_dir}: {len(config.runs) - total} finished, {total} to train.")
        slots = min(config.parallel, total)
        active: dict[int, tuple[PlannedRun, subprocess.Popen[bytes], float]] = {}
        failed = []
        try:
            while waiting or active:
                for slot in range(slots):
                    if slot not in active and waiting:
                        run = waiting.popleft()
                        say(f"{run.name}: started, log in {run.log_file}")
                        try:
                            active[slot] = (run, _start(config, run, slot, lock), time.monotonic())
                        except OSError as error:
                            ended += 1
                            failed.append(run)
                            say(f"{run.name}: FAILED to start: {error} [{ended}/{total}]")
                time.sleep(_POLL_SECONDS)
                for slot, (run, process, started) in list(active.items()):
                    if process.poll() is None:
                        continue
                    del active[slot]
                    ended += 1
                    if is_finished(run.directory):
                        say(f"{run.name}: finished in {(time.monotonic() - started) / 60:.1f} min [{ended}/{total}]")
                    else:
                        failed.append(run)
                        say(f"{run.name}: FAILED [{ended}/{total}] {_why(run, process.returncode)}")
        finally:
            _stop([process for _, process, _ in active.values()])
    return failed


def _refuse_changed_runs(config: AbConfig) -> None:
    """A finished run is skipped, so its config is checked here. `liftrl train` checks those that it resumes."""
    for run in config.runs:
        if is_finished(run.directory):
            earlier = read_run(run.directory).get("config", {})
            if changed := changes_that_matter(earlier, json.loads(json.dumps(run.values))):
                raise InputError(
                    f"{run.directory} was trained with another config (changed: {', '.join(changed)}). Undo the "
                    "change, delete the runs it affects, or give a new --output_dir."
                )


def _start(config: AbConfig, run: PlannedRun, slot: int, lock: int) -> subprocess.Popen[bytes]:
    with atomic_open(run.config_file) as file:
        file.write(yaml.safe_dump(redact(run.values), sort_keys=False, allow_unicode=True).encode())
    environment = {**os.environ, "WANDB_RUN_GROUP": wandb_group(config.output_dir), "PYTHONUNBUFFERED": "1"}
    environment |= secrets_environment(run.values)
    # An id or a name left in the environment would merge all the runs in W&B.
    for name in ("WANDB_RUN_ID", "WANDB_NAME"):
        environment.pop(name, None)
    if config.parallel > 1:
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        environment.setdefault("OMP_NUM_THREADS", str(max(1, cores // config.parallel)))
    with run.log_file.open("ab") as log:
        # The run inherits the lock, which so holds even if this process is killed and the run lives on.
        return subprocess.Popen(
            config.command(run, slot),
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=subprocess.STDOUT,
            env=environment,
            pass_fds=[lock],
        )


def _why(run: PlannedRun, status: int) -> str:
    if status == 0:
        return "The command ended before the run did. A launcher must wait for its job, as `sbatch --wait` does."
    with run.log_file.open("rb") as log:
        log.seek(max(0, run.log_file.stat().st_size - 2000))
        lines = [line for line in log.read().decode(errors="replace").splitlines() if line.strip()]
    return "\n    ".join([f"Exit status {status}. The end of {run.log_file}:", *lines[-3:]])


def _stop(processes: list[subprocess.Popen[bytes]]) -> None:
    """End these processes and their descendants: a launcher may not pass a signal on."""
    family = []
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            parent = psutil.Process(process.pid)
            family += [parent, *parent.children(recursive=True)]
    try:
        for member in family:
            with suppress(psutil.Error):
                member.terminate()
        psutil.wait_procs(family, timeout=_GRACE_SECONDS)
    finally:
        for member in family:
            with suppress(psutil.Error):
                member.kill()
        for process in processes:
            process.wait()


@contextmanager
def _locked(directory: Path) -> Iterator[int]:
    """Yields the lock's descriptor, for the runs to inherit."""
    with (directory / LOCK_FILE).open("w") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InputError(
                f"{directory} is in use by another `liftrl ab`, or by a run that one started. Wait for it, or stop it."
            ) from None
        except OSError:
            pass  # Some cluster file systems have no locks, and are no reason not to train.
        yield file.fileno()


@contextmanager
def _signals_interrupt() -> Iterator[None]:
    """Make SIGTERM and SIGHUP unwind as Ctrl-C does, unless they are ignored or handled already (nohup)."""

    def interrupt(number: int, frame: FrameType | None) -> None:
        raise KeyboardInterrupt

    on_main_thread = threading.current_thread() is threading.main_thread()
    taken = [n for n in (signal.SIGTERM, signal.SIGHUP) if on_main_thread and signal.getsignal(n) == signal.SIG_DFL]
    for number in taken:
        signal.signal(number, interrupt)
    try:
        yield
    finally:
        for number in taken:
            signal.signal(number, signal.SIG_DFL)
