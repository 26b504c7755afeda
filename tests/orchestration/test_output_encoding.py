import os
import subprocess
import sys


def test_a_name_that_the_output_cannot_encode_is_escaped(tmp_path):
    text = "version: 1\nname: 注文\ntables: {t: {path: t.csv, static: true}}\nquestion: {entity: id}\n"
    (tmp_path / "featureproof.yaml").write_text(text, "utf-8")
    command = [
        sys.executable,
        "-c",
        "from featureproof.orchestration.cli import main; main()",
        "status",
        tmp_path,
    ]
    process = subprocess.run(command, capture_output=True, env=os.environ | {"PYTHONIOENCODING": "cp1252"})
    assert (process.returncode, process.stderr) == (0, b"")
    assert process.stdout.startswith(rb"\u6ce8\u6587")
