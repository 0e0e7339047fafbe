"""The forms that a model's output takes. Each has a key, which names it in a config, a frame and a feed."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from typing import Any, ClassVar

import numpy as np

from calibrated_sizing._support.compiled import Floats
from calibrated_sizing.data.numbers import read_numbers, read_shares
from calibrated_sizing.data.table import Table
from calibrated_sizing.signals.logits import to_logit


class Form(ABC):
    key: ClassVar[str]

    @abstractmethod
    def to_logits(self, values: Floats) -> Floats:
        """One logit, or one for each class, a row."""

    def read(self, table: Table, columns: Sequence[int]) -> Floats:
        """A file's columns, side by side, refusing a bad value by its line."""
        return np.column_stack(read_numbers(table, columns))

    def cautions(self, values: Floats) -> list[str]:
        """Signs that the values are of another form."""
        return []


class Logit(Form):
    key = "logit"

    def to_logits(self, values: Floats) -> Floats:
        return values

    def cautions(self, values: Floats) -> list[str]:
        if ((values < 0) | (values > 1)).any() or np.isnan(values).all():
            return []
        return ["every logit lies between 0 and 1; if they are probabilities, use `probability:`."]


class Probability(Form):
    key = "probability"

    def to_logits(self, values: Floats) -> Floats:
        return to_logit(values)

    def read(self, table: Table, columns: Sequence[int]) -> Floats:
        return read_shares(table, columns[0], "a probability lies from 0 to 1; if these are logits, use `logit:`")


FORMS: tuple[Form, ...] = Logit(), Probability()


def form_among(names: Collection[Any]) -> Form | None:
    """The first form with a column of exactly its name."""
    return next((form for form in FORMS if form.key in names), None)
