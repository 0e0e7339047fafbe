"""A market taken through the stages a chunk of whole steps at a time."""

from collections.abc import Iterator, Sequence

from calibrated_sizing.data.market import Market
from calibrated_sizing.pipeline.settings import RunSettings
from calibrated_sizing.pipeline.stages import Observation, OutcomeStage


def observe(market: Market, settings: RunSettings, chunks: Sequence[slice]) -> Iterator[Observation]:
    """The one place where a market's rows enter the stages. Engines fill on each observation's `log.bars`."""
    stage = OutcomeStage(settings, len(market.symbols))
    for rows in chunks:
        yield stage.observe(market.bars[rows], None if market.model_scores is None else market.model_scores[rows])
