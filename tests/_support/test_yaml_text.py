from calibrated_sizing._support.yaml_text import dump_yaml, parse_yaml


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
