"""The commands that check an installation."""

from gpurqa.recurrence import cpu
from tests.report.running import run


def test_doctor_fails_on_a_difference(monkeypatch):
    plot = cpu.plot
    monkeypatch.setattr(cpu, "plot", lambda *arguments: ~plot(*arguments))
    code, printed = run("doctor")
    assert code == 1
    assert "back end cpu: DIFFERS from numpy in the plots" in printed


def test_demo_writes_nothing_without_its_back_end(tmp_path):
    assert "backend='gpu' is unknown" in run("demo", "-o", tmp_path, "--backend", "gpu")[0]
    assert not any(tmp_path.iterdir())
