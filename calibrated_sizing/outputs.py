"""Writes a comparison's files."""

from pathlib import Path

import yaml

from calibrated_sizing.comparison import Comparison


def save(comparison: Comparison, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    comparison.summary.to_csv(folder / "summary.csv")
    comparison.equity.to_csv(folder / "equity.csv")
    comparison.decisions.to_csv(folder / "decisions.csv", index=False)
    comparison.orders.to_csv(folder / "orders.csv", index=False)
    config = comparison.config.model_copy(update={"calibrators": comparison.config.chosen_calibrators})
    (folder / "config.yaml").write_text(yaml.safe_dump(config.model_dump(mode="json"), sort_keys=False))
