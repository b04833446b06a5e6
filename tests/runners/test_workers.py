import importlib.util
import os
import signal
import subprocess
import sys
import threading
import time

import numpy as np
import pytest

import archscout as nas
from archscout.runners._process import devices
from archscout.runners._process.kill import is_alive


def test_workers_run_at_once_and_a_slow_trial_holds_up_no_other(new_study, tmp_path):
    def train(trial):
        while trial.id == 0 and not (tmp_path / "9").exists():
            time.sleep(0.01)
        (tmp_path / str(trial.id)).touch()
        return {"score": 1, "pid": os.getpid(), "gpus": os.environ["CUDA_VISIBLE_DEVICES"]}

    study = new_study()
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CUDA_VISIBLE_DEVICES", "4,6")
        study.run(train, 10, workers=2, trial_timeout=100)
    workers = {(trial.metrics["pid"], trial.metrics["gpus"]) for trial in study.trials}
    assert sorted(gpus for _, gpus in workers) == ["4", "6"]
    assert not any(is_alive(pid) for pid, _ in workers)


@pytest.mark.parametrize(
    ("visible", "workers", "expected"),
    [
        ("0,1,2,3", 2, ["0,2", "1,3"]),
        ("5,7", 3, ["5", "7", "5"]),
        ("", 2, [None, None]),
        ("0,1", 1, [None]),
        ("MIG-a,MIG-b,MIG-c", 2, ["MIG-a", "MIG-b"]),
    ],
)
def test_gpus_are_dealt_out(monkeypatch, visible, workers, expected):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    assert [share.get("CUDA_VISIBLE_DEVICES") for share in devices.shares(workers)] == expected


WHOLE = "GPU 0: NVIDIA A30 (UUID: GPU-a0)\nGPU 1: NVIDIA A30 (UUID: GPU-b1)\n"
SPLIT = WHOLE + "  MIG 2g.12gb     Device  0: (UUID: MIG-c2)\n  MIG 1g.6gb      Device  1: (UUID: MIG-GPU-b1/5/0)\n"


@pytest.mark.parametrize(
    ("listing", "workers", "expected"),
    [
        (WHOLE, 2, ["GPU-a0", "GPU-b1"]),
        (SPLIT, 2, ["GPU-a0", "MIG-c2"]),
        (SPLIT, 4, ["GPU-a0", "MIG-c2", "MIG-GPU-b1/5/0", "GPU-a0"]),
        ("No devices found.\n", 2, [None, None]),
    ],
)
def test_gpus_and_their_slices_are_found_by_nvidia_smi(monkeypatch, tmp_path, listing, workers, expected):
    (tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\n[ $1 = -L ] && printf '{listing}'")
    (tmp_path / "nvidia-smi").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    assert [share.get("CUDA_VISIBLE_DEVICES") for share in devices.shares(workers)] == expected


def test_the_quota_of_cores_is_shared_unless_the_user_has_chosen(monkeypatch):
    monkeypatch.setattr(os, "cpu_count", lambda: 64)
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: range(64), raising=False)
    monkeypatch.setattr("joblib.externals.loky.backend.context._cpu_count_cgroup", lambda cores: 16)
    for name in devices.THREAD_VARIABLES:
        monkeypatch.delenv(name, raising=False)
    assert [devices.shares(n)[0]["OMP_NUM_THREADS"] for n in (1, 3, 32)] == ["16", "5", "1"]
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    assert "OMP_NUM_THREADS" not in devices.shares(3)[0]


def test_workers_start_when_many_files_are_open(script, new_study):
    run = script("""
        import resource
        resource.setrlimit(resource.RLIMIT_NOFILE, (2048, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
        held = [os.dup(1) for _ in range(1100)]
        open_study().run(lambda trial: time.sleep(0.1) or 1, budget=2, workers=2)
    """)
    assert run.wait(90) == 0
    assert len(new_study().trials_in("complete")) == 2


@pytest.mark.parametrize("method", ["spawn", "forkserver"])
def test_a_training_can_start_fresh_processes_that_use_the_scripts_code(script, new_study, tmp_path, method):
    source = """
        import dataclasses, multiprocessing
        open("starts", "a").write("x")
        @dataclasses.dataclass
        class Batch:
            size: int
        def prepare(factor):
            global FACTOR
            FACTOR = factor
        def load(batch):
            return Batch(batch.size * FACTOR)
        def train(trial):
            with multiprocessing.get_context(sys.argv[1]).Pool(1, prepare, [7]) as pool:
                return int(pool.apply(load, [Batch(3)]) == Batch(21))
        open_study().run(train, budget=1, trial_timeout=60)
    """
    assert script(source, method).wait(90) == 0
    assert new_study().best.metrics == {"score": 1}
    assert (tmp_path / "starts").read_text() == "x"


def test_a_script_may_have_any_annotations(script, new_study):
    source = """
        import dataclasses, threading, typing
        if typing.TYPE_CHECKING:
            from archscout import Trial
        unused = threading.Lock()
        type Pair[T] = tuple[T, T]
        type Tree = list[Tree] | int
        type Trials = list[Trial]
        @dataclasses.dataclass
        class Job:
            trial: Trial
            others: Trials
        class Size(typing.NamedTuple):
            trial: Trial
            sides: Pair[int]
        class Counter[T: Trial]:
            last: Trial
            def count(self, trial: T, tree: Tree) -> Pair[int]:
                return len(Job(trial, tree).others), len(Pair.__value__.__args__)
        def train(trial: Trial) -> int:
            return sum(Size(trial, Counter().count(trial, [1, 2, 3])).sides)
        open_study().run(train, budget=1, trial_timeout=60)
    """
    assert script(source).wait(90) == 0
    assert new_study().best.metrics == {"score": 5}


def test_a_crash_fails_that_trial_alone(new_study):
    def train(trial):
        ends = {
            1: lambda: os.kill(os.getpid(), signal.SIGKILL),
            3: lambda: os.kill(os.getpid(), signal.SIGBUS),
            5: lambda: os._exit(3),
            7: lambda: sys.exit("bad option"),
        }
        return ends.get(trial.id, lambda: 1.0)()

    study = new_study()
    study.run(train, 10, workers=2)
    assert {trial.id: trial.reason for trial in study.trials if trial.state != "complete"} == {
        1: "its process was killed by SIGKILL, as happens when memory runs out",
        3: "its process was killed by SIGBUS",
        5: "its process exited with code 3",
        7: "SystemExit: bad option",
    }


def test_quick_failures_do_not_stop_a_run_whose_slow_trial_succeeds(new_study, tmp_path):
    def train(trial):
        while trial.id == 0 and not (tmp_path / "study/trials/5/error.txt").exists():
            time.sleep(0.01)
        return 1 / (not 1 <= trial.id <= 5)

    study = new_study()
    study.run(train, 8, workers=2)
    assert [trial.id for trial in study.trials_in("complete")] == [0, 6, 7]


def test_the_time_limit_ends_a_hung_trial_with_its_children_and_daemons(new_study, tmp_path, pids_in):
    def train(trial):
        if trial.id == 1:
            child = subprocess.Popen(["sh", "-c", "trap '' TERM; exec sleep 600"])
            orphan = ["sh", "-c", "sleep 600 >/dev/null & echo $!"]
            daemon = subprocess.check_output(orphan, env={}, start_new_session=True, text=True)
            (tmp_path / "pids").write_text(f"{os.getpid()} {child.pid} {daemon if sys.platform == 'linux' else ''}\n")
            time.sleep(600)
        return 1.0

    study = new_study()
    study.run(train, 3, trial_timeout=1.5)
    assert [trial.state for trial in study.trials] == ["complete", "failed", "complete"]
    assert "time limit of 1.5 s" in study.trials[1].reason
    assert not any(map(is_alive, pids_in(tmp_path / "pids")))


def test_a_worker_ended_from_outside_has_its_trial_redone_once(new_study, tmp_path, pids_in):
    def train(trial):
        if trial.id == 0 and not (tmp_path / "pids").exists():
            (tmp_path / "pids").write_text(f"{os.getpid()} {subprocess.Popen(['sleep', '600']).pid}\n")
            os.kill(os.getppid(), signal.SIGKILL)
            time.sleep(600)
        return os.kill(os.getpid(), signal.SIGTERM) if trial.id == 1 else 1.0

    study = new_study()
    study.run(train, 2, runner="processes")
    assert [trial.reason for trial in study.trials] == [None, "its process was killed by SIGTERM"]
    assert not any(map(is_alive, pids_in(tmp_path / "pids")))


def test_workers_report_curves_and_are_stopped_as_inline(new_study, tmp_path):
    def train(trial):
        for epoch in np.arange(1, 9):
            if not trial.report(epoch, score := epoch - (100 if trial.id >= 12 else -trial.id)):
                break
        return score

    studies = {runner: new_study(path=tmp_path / runner, epochs=8) for runner in ("inline", "processes")}
    for runner, study in studies.items():
        study.run(train, 16, runner=runner)
    assert studies["inline"].trials == studies["processes"].trials
    assert any(trial.stopped_at and len(trial.curve) < 8 for trial in studies["processes"].trials)


def test_a_bad_report_fails_its_trial(new_study):
    study = new_study(path=None)
    study.run(lambda trial: trial.report("first", 1.0), 1, runner="processes")
    assert "the epoch is 'first'" in study.trials[0].reason


def test_a_function_that_cannot_travel_costs_no_budget(new_study):
    class Unloadable:
        def __reduce__(self):
            return int, ("not a number",)

    study, lock, unloadable = new_study(), threading.Lock(), Unloadable()
    with pytest.raises(nas.TrainingError, match="cannot be sent to a worker"):
        study.run(lambda trial: lock, 4, workers=2)
    with pytest.raises(nas.TrainingError, match=r"could not load.*not a number"):
        study.run(lambda trial: unloadable, 4, workers=2)
    assert not study.trials


def test_a_scripts_classes_can_be_pickled_in_a_worker(script, new_study):
    run = script("""
        import pickle
        class Model:
            score = 3
        open_study().run(lambda trial: pickle.loads(pickle.dumps(Model())).score, budget=1, workers=2)
    """)
    assert run.wait(90) == 0
    assert new_study().best.metrics == {"score": 3}


def test_a_function_from_a_module_that_cannot_be_imported_again_works(new_study, tmp_path, monkeypatch):
    (file := tmp_path / "plugin.py").write_text("def score(): return 4\ndef train(trial): return score()")
    spec = importlib.util.spec_from_file_location("loaded_by_path", file)
    monkeypatch.setitem(sys.modules, spec.name, plugin := importlib.util.module_from_spec(spec))
    spec.loader.exec_module(plugin)
    study = new_study()
    study.run(plugin.train, 1, runner="processes")
    assert study.best.metrics == {"score": 4}


def test_registered_operations_reach_the_workers(new_study, monkeypatch):
    from archscout import _registered

    monkeypatch.setitem(_registered.OPERATIONS, "mine", None)  # So that it is removed afterwards.
    nas.register_op("mine", lambda *shape: None, cost=lambda *shape: (7, 7))
    study = new_study()
    study.run(lambda trial: _registered.OPERATIONS["mine"].cost()[0], 1, runner="processes")
    assert study.best.metrics["score"] == 7
