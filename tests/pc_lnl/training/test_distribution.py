import json
import os
from pathlib import Path

import numpy as np
import pytest

from tests.helpers import finish, free_ports, python, start, write_folder

SCRIPT = Path(__file__).with_name("replicated.py")
SLOW = pytest.mark.skipif(not os.environ.get("PC_LNL_SLOW"), reason="set PC_LNL_SLOW=1; 3 minutes")


@pytest.mark.parametrize(
    "name", ["fast", "dgcnn", *(pytest.param(x, marks=SLOW) for x in ("accurate", "paper"))]
)
@pytest.mark.slow
def test_two_replicas_and_two_workers_train_as_one_device_does(name, tmp_path):
    # The last validation batch has one cloud.
    names = [f"{c}/train/{i}.npy" for c in "ab" for i in range(9)]
    names += [f"{'ab'[i % 2]}/validation/{i}.npy" for i in range(9)] + ["a/test/0.npy"]
    write_folder(tmp_path / "data", names, count=80)
    single = start(SCRIPT, "single", name, cwd=tmp_path)
    report = json.loads(python(SCRIPT, "mirrored", name, cwd=tmp_path).stdout)
    finish(single)
    cluster = {"worker": [f"127.0.0.1:{port}" for port in free_ports(2)]}
    tasks = [{"cluster": cluster, "task": {"type": "worker", "index": i}} for i in (0, 1)]
    workers = [
        start(SCRIPT, form, name, cwd=tmp_path, env={"TF_CONFIG": json.dumps(task)})
        for form, task in zip(("chief", "worker"), tasks, strict=True)
    ]
    try:
        for worker in workers:
            finish(worker)
    finally:
        workers[1].kill()
        workers[1].wait()

    assert len(report["draws"]) == 14 and all(report["draws"])
    assert report["own_fit"] == {name: True}
    assert not (tmp_path / "worker").exists()
    expected = np.load(tmp_path / f"single-{name}.npz")
    for form in ("mirrored", "chief", "worker"):
        actual = np.load(tmp_path / f"{form}-{name}.npz")
        for key, weights in expected.items():
            np.testing.assert_allclose(actual[key], weights, atol=1e-4, err_msg=form + name)
    histories = [
        json.loads((tmp_path / form / name / "history.json").read_text())
        for form in ("single", "mirrored", "chief")
    ]
    for key in histories[0][0]:
        figures = np.array([[epoch[key] for epoch in history] for history in histories])
        np.testing.assert_allclose(figures[1:], figures[[0, 0]], rtol=1e-2, err_msg=name + key)
