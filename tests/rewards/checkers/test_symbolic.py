import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from liftrl.rewards.checkers import check, symbolic
from liftrl.rewards.parsing.trace import parse_trace
from liftrl.rewards.records import Gold, Verdict


def verdict(answer, gold):
    return check(parse_trace(f"\\boxed{{{answer}}}"), Gold(gold))


def test_endless_arithmetic_is_stopped_off_the_main_thread_and_the_next_answer_is_checked(monkeypatch):
    monkeypatch.setattr(symbolic, "CPU_SECONDS", 0.2)
    with ThreadPoolExecutor(1) as pool:
        slow = pool.submit(verdict, "\\lfloor 9^{9^{9}} \\rfloor", "5").result()
    assert slow == Verdict(False, timed_out=True)
    monkeypatch.undo()
    assert verdict("2(q+1)", "2q+2") == Verdict(True)


def test_many_threads_each_get_their_own_verdict():
    with ThreadPoolExecutor(6) as pool:
        verdicts = pool.map(lambda n: verdict(f"2(p+{n + 1})", f"2p+{2 * n + 2 + n % 2}").correct, range(12))
    assert list(verdicts) == [True, False] * 6


def test_a_worker_killed_from_outside_costs_no_verdict():
    assert verdict("2(r+1)", "2r+2").correct
    os.killpg(symbolic._worker._process.pid, signal.SIGKILL)
    assert verdict("3(r+1)", "3r+3") == Verdict(True)


def test_a_worker_that_cannot_start_raises_and_scores_nothing(monkeypatch, tmp_path):
    (tmp_path / "worker.py").write_text("raise ImportError('no antlr here')")
    monkeypatch.setattr(symbolic, "_SCRIPT", tmp_path / "worker.py")
    monkeypatch.setattr(symbolic, "_worker", symbolic._Worker())
    with pytest.raises(RuntimeError, match=r"(?s)did not start.*no antlr here"):
        verdict("s+s", "2s+0")


UNGUARDED_SCRIPT = """
import os, signal
from liftrl.rewards.scoring.correctness import correctness_reward
from liftrl.rewards.checkers import symbolic

def score(answer, gold):
    print(*correctness_reward(completions=[f"<answer>{answer}</answer>"], answer=[gold]), flush=True)

score("2(x+1)", "2x+2")
if os.fork() == 0:
    score("2(y+1)", "2y+2")
    os._exit(0)
os.wait()
score("2(z+1)", "2z+2")
print(symbolic._worker._process.pid, flush=True)
os.kill(os.getpid(), signal.SIGKILL)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads process states from procfs")
def test_an_unguarded_script_beside_a_sympy_py_may_fork_and_leaves_no_worker_behind(tmp_path):
    (tmp_path / "train.py").write_text(UNGUARDED_SCRIPT)
    (tmp_path / "sympy.py").write_text("raise ImportError('the wrong sympy')")
    ran = subprocess.run([sys.executable, "train.py"], cwd=tmp_path, capture_output=True, text=True, check=False)
    *scores, worker = ran.stdout.split()
    assert scores == ["1.0"] * 3, ran.stderr
    for _ in range(600):
        if not _is_running(worker):
            return
        time.sleep(0.1)
    pytest.fail("the worker outlived its parent")


def _is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False
