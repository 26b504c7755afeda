"""Long commands show their current step, on a terminal only."""

import pytest

from featureproof.orchestration.terminal import get_console, show_progress
from featureproof.transforms.core.progress import report_progress, track_progress


@pytest.mark.parametrize("is_terminal", [True, False])
def test_the_step_is_shown_as_text_and_only_on_a_terminal(capsys, monkeypatch, is_terminal):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("TTY_COMPATIBLE", str(int(is_terminal)))
    assert get_console().is_terminal == is_terminal
    step = report_progress("reading [bold]orders")
    with show_progress("Features"):
        step.__enter__()  # still open when the line is drawn for the last time
    output = capsys.readouterr().out
    assert "reading [bold]orders" in output if is_terminal else output == ""


def test_the_outer_step_is_restored_when_a_nested_step_ends():
    with track_progress() as steps, report_progress("computing spend"):
        with report_progress("reading orders"):
            assert steps[-1] == "reading orders"
        assert steps == ["computing spend"]
