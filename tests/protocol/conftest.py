import pytest

from steplaw.cli import main


@pytest.fixture
def steplaw(tmp_path, monkeypatch, capsys):
    """Runs the command line in an empty directory, and gives its status and all it printed."""
    monkeypatch.chdir(tmp_path)

    def run(*words):
        status = main(list(map(str, words)))
        return status, "".join(capsys.readouterr())

    return run
