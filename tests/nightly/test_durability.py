"""Nothing is lost, and nothing is left running, however a run ends."""

import json
import resource
import signal

import pytest

from tests.nightly.project import TOY, statuses, wait_for

ENDLESS = ("run", *TOY, "--seed", 1, "--max-time", "1h", "--timeout", "1h", "--json", "ended.json")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_the_run_with_what_was_found(project, number):
    project.install("top_cell")
    process = project.start(*ENDLESS)
    identifier = project.stall_after_a_finding(process)
    assert project.live_workers()
    process.send_signal(number)
    output, _ = process.communicate(timeout=240)
    assert process.returncode == 130
    assert "layers >= 2" in output
    assert "Traceback" not in output
    assert list(statuses(json.loads((project.folder / "ended.json").read_text()))) == [identifier]
    assert project.stored()[identifier].complete
    assert not project.live_workers()


def test_a_killed_run_leaves_its_findings_and_no_worker(project):
    project.install("top_cell")
    process = project.start(*ENDLESS)
    identifier = project.stall_after_a_finding(process)
    assert project.live_workers()
    process.kill()
    wait_for(lambda: not project.live_workers(), "the hanging worker to end")
    assert project.stored()[identifier].complete
    status, report = project.json("report")
    assert (status, [finding["id"] for finding in report["findings"]]) == (0, [identifier])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("number", "next_status"), [(signal.SIGTERM, "still failing"), (signal.SIGKILL, "new")]
)
def test_an_unfinished_reduction_goes_on_next_time(project, number, next_status):
    """What a killed run never showed is still new."""
    project.install("top_cell", "stalls_in_reduction")
    (project.folder / "case.json").write_text('{"layers": 3, "steps": 5, "batch": 3, "hidden_size": 4}')
    process = project.start("shrink", "case.json", *TOY[:2], "--timeout", "1h")
    wait_for((project.folder / "stalled").exists, "the reduction to hang")
    wait_for(project.stored, "the draft to be stored")
    process.send_signal(number)
    process.communicate(timeout=240)
    (unfinished,) = project.stored().values()
    assert not unfinished.complete

    project.install("top_cell")
    _, result = project.night(cases=1)
    assert statuses(result) == {unfinished.id: next_status}
    assert result["findings"][0]["case"] == {"layers": 2}
    assert result["findings"][0]["trigger"] == [["layers", ">=", 2]]

    assert statuses(project.night(seed=2)[1]) == {unfinished.id: "still failing"}
    assert list(project.stored()) == [unfinished.id]


@pytest.mark.slow
def test_a_full_disk_stops_the_run_but_hides_nothing(project):
    project.install("top_cell")
    (kept,) = statuses(project.night()[1])
    room = (project.folder / ".difftest" / "store.sqlite").stat().st_size + 2**14  # to begin the run

    def fill_the_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))

    project.install("top_cell", "raises", "wide", "two_ways")
    process = project.start(*ENDLESS[:-2], preexec_fn=fill_the_disk)
    output, _ = process.communicate(timeout=240)
    assert process.returncode == 2
    assert "its disk has room" in output
    assert "Traceback" not in output
    stored = project.stored()
    shown = {line.split()[0] for line in output.splitlines() if line[8:15] == "  toy: "}
    announced = {line.split()[2] for line in output.splitlines() if "] found " in line}
    assert shown > {kept}
    assert {kept, *announced} <= stored.keys()
    assert all(name in output.partition("not stored:")[2] for name in shown - stored.keys())
    assert not project.live_workers()


@pytest.mark.parametrize(
    ("faults", "status", "words", "unfinished"),
    [
        (["hangs"], 2, "toy finished no case in time. Raise --max-time", 0),
        (["top_cell", "stalls_in_reduction"], 1, "not worked out: the time ran out", 1),
    ],
)
def test_the_time_limit_ends_a_run_whose_backend_hangs(
    test_clock, project, faults, status, words, unfinished
):
    project.install(*faults)
    process = project.start("run", *TOY, "--seed", 1, "--max-time", "30m", "--where", "layers>=2")
    output, _ = process.communicate(timeout=240)
    assert (project.folder / "stalled").exists()
    assert process.returncode == status and words in output, output
    assert [finding.complete for finding in project.stored().values()] == [False] * unfinished
    assert not project.live_workers()


@pytest.mark.slow
def test_live_workers_are_bounded_however_many_backends_there_are(project):
    project.install()
    backends = [word for number in range(7) for word in ("-b", f"planted.py:copy{number}")]
    process = project.start("run", *backends, "--workers", 1, "--max-cases", 5, "--json", "ended.json")
    counts = []
    wait_for(lambda: counts.append(len(project.live_workers())) or process.poll() is not None, "the run")
    assert process.returncode == 0
    assert 1 <= max(counts) <= 4
    result = json.loads((project.folder / "ended.json").read_text())
    assert [backend["cases"] for backend in result["backends"].values()] == [5] * 7
