import subprocess
import sys
import time
from functools import partial

import pandas as pd
import pytest
from cerebros import play
from markets import market

import calibrated_sizing as cs

FRAME = market(320, skill=1)
SETTINGS = {"horizon": 3, "take_profit": 0.02, "stop_loss": 0.02}
SAVING_FOREVER = """
import sys, calibrated_sizing as cs
pipeline = cs.Pipeline.load(sys.argv[1])
print(flush=True)
while True:
    pipeline.save(sys.argv[1])
"""


def test_stopping_at_every_bar_changes_nothing(tmp_path):
    path, parts = tmp_path / "state", []
    cs.Pipeline(**SETTINGS).save(path)
    for end in range(1, len(FRAME) + 1):
        pipeline = cs.Pipeline.load(path)
        parts.append(pipeline.update(FRAME[max(end - 3, 0) : end]))
        pipeline.save(path)
    pd.testing.assert_frame_equal(
        pd.concat(parts, ignore_index=True), cs.Pipeline(**SETTINGS).update(FRAME), check_exact=True
    )


@pytest.mark.parametrize("damage", ["cut", "flipped", "text", "empty", "settings"])
def test_a_bad_file_is_refused_and_left_alone(damage, tmp_path):
    path, pipeline = tmp_path / "state", cs.Pipeline(horizon=2 if damage == "settings" else 1)
    pipeline.update(FRAME)
    pipeline.save(path)
    whole = path.read_bytes()
    middle = whole.index(FRAME["logit"].to_numpy()[200].tobytes())
    flipped = whole[:middle] + b"12345678" + whole[middle + 8 :]
    content = {"cut": whole[:-99], "flipped": flipped, "text": b"notes", "empty": b"", "settings": whole}[damage]
    path.write_bytes(content)
    message = "horizon was 2 and is now 1" if damage == "settings" else "not a whole state file"
    for attempt in (
        partial(cs.Pipeline.load, path, horizon=1),
        partial(play, FRAME, {}, {"state": path}),
        partial(cs.Pipeline().save, path),
    ):
        with pytest.raises(cs.InputError, match=message):
            attempt()
    assert path.read_bytes() == content


def test_killing_a_process_as_it_saves_loses_nothing(tmp_path):
    pipeline = cs.Pipeline()
    pipeline.update(FRAME[:300])
    pipeline.save(tmp_path / "state")
    expected = pipeline.update(FRAME)
    for pause in 0.02, 0.05, 0.11:
        with subprocess.Popen(
            [sys.executable, "-c", SAVING_FOREVER, tmp_path / "state"], stdout=subprocess.PIPE
        ) as saver:
            assert saver.stdout.readline()
            time.sleep(pause)
            assert saver.poll() is None, "it should still be saving"
            saver.kill()
        pd.testing.assert_frame_equal(cs.Pipeline.load(tmp_path / "state").update(FRAME), expected)
