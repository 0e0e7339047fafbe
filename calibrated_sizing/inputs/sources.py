"""The settings that say where prices and signals are, and how to read them."""

from typing import Self

from pydantic import model_validator

from calibrated_sizing.settings import FilePath, Settings


class Source(Settings):
    path: FilePath

    @model_validator(mode="before")
    @classmethod
    def _from_path(cls, given: object) -> object:
        return given if isinstance(given, dict | Source) else {"path": given}


class PriceSource(Source):
    pass


class SignalSource(Source):
    logit: str | list[str] | None = None
    probability: str | None = None

    @model_validator(mode="after")
    def _one_score(self) -> Self:
        if self.logit is not None and self.probability is not None:
            raise ValueError("both `logit` and `probability` are given; keep one")
        return self
