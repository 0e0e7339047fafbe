import pandas as pd
import pytest
from markets import market, raw_fixed, run

import calibrated_sizing as cs
from calibrated_sizing._support.yaml_text import dump_yaml, parse_yaml

BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(30))


def test_only_plain_numbers_are_numbers():
    content = parse_yaml("{cost: 1e-3, ON: NO, 0700: 0700, 7203: 1_000, at: 9:30, on: true, x: null, <<: {y: .5}}", "")
    assert content == {
        "cost": 1e-3,
        "ON": "NO",
        "0700": "0700",
        "7203": 1000,
        "at": "9:30",
        "on": True,
        "x": None,
        "y": 0.5,
    }
    content["name"] = "1e3"
    assert parse_yaml(dump_yaml(content), "") == content


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a: 1\nb: 2\na: 3", "line 3: the key 'a' appears twice"),
        (BOMB, "once aliases are expanded"),
        ("a: &a [*a]", "once aliases are expanded"),
        ("[" * 5000, "nested over 20 deep"),
        ("#" * 1_000_001, "too large"),
        ("a: !!python/object/apply:print [1]", "could not determine a constructor"),
        ("label:\n\thorizon: 1", "line 2.*not tabs"),
        ("", "is empty"),
        ("- 1", "should be a mapping"),
        ("prices: p.csv", "signals is missing"),
        ("{prices: p, signals: s, broker: {commission: 0.1}}", "broker.commission is 0.1"),
        ("{prices: p, signals: s, label: {horizon: true}}", "horizon is true"),
        ("{prices: {path: p, timezone: Mars}, signals: s}", "prices.timezone: 'Mars' is not known"),
        ("{prices: {A: {pth: p}}, signals: s}", "prices.A: unknown key 'pth'"),
    ],
    ids=lambda value: value[:20],
)
def test_bad_configs_are_refused(text, message, tmp_path):
    (tmp_path / "c.yaml").write_text(text)
    with pytest.raises(cs.InputError, match=message):
        cs.run(tmp_path / "c.yaml")


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_names_stay_text_and_figures_survive(tmp_path):
    comparison = run({"=1+1": market(30)}, calibrators={"@sum": "none"}, rules={"f": "fixed"})
    comparison.save(tmp_path)
    decisions = pd.read_csv(tmp_path / "decisions.csv")
    assert decisions.iloc[0, :3].tolist() == ["2010-01-04", "'@sum/f", "'=1+1"]
    assert pd.read_csv(tmp_path / "equity.csv")["'@sum/f"].tolist() == pytest.approx(
        comparison.equity["@sum/f"].tolist()
    )


def test_only_our_own_unedited_files_are_replaced(tmp_path):
    comparison = run(market(30), **raw_fixed())
    (tmp_path / "notes.txt").write_text("mine")
    comparison.save(tmp_path)
    comparison.save(tmp_path)
    (tmp_path / "config.yaml").write_text("mine")
    before = contents(tmp_path)
    with pytest.raises(cs.InputError, match=r"config.yaml is not an earlier result"):
        comparison.save(tmp_path)
    assert contents(tmp_path) == before
    assert before["notes.txt"] == b"mine"


def test_inputs_are_never_replaced(tmp_path):
    market(30).to_csv(tmp_path / "orders.csv")
    comparison = cs.run({"prices": tmp_path / "orders.csv", "signals": tmp_path / "orders.csv"} | raw_fixed())
    with pytest.raises(cs.InputError, match="one of this run's inputs"):
        comparison.save(tmp_path)


def test_a_failure_midway_leaves_the_old_results(tmp_path, monkeypatch):
    run(market(30), **raw_fixed()).save(tmp_path)
    before, second = contents(tmp_path), run(market(40), **raw_fixed())

    def full_disk():
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(second, "decisions_in_parts", full_disk)
    with pytest.raises(cs.InputError, match="No space left"):
        second.save(tmp_path)
    assert contents(tmp_path) == before


def test_empty_sections_and_entries_named_for_their_type():
    comparison = run(market(200), label=None, calibrators={"platt": None}, rules={"kelly": {"fraction": 0.5}})
    assert comparison.policies["platt/kelly"].rule == cs.Kelly(fraction=0.5)
    with pytest.raises(cs.InputError, match="two runs would be named 'a/b/c'"):
        run(market(200), calibrators={"a/b": "none", "a": "none"}, rules={"c": "fixed", "b/c": "fixed"})
