"""Everything that decides the weights of one run. It reaches a backtest, a `Pipeline` and the sizer whole."""

import warnings
from collections.abc import Sequence
from typing import Literal, Self

from pydantic import Field, model_validator

from calibrated_sizing._support.errors import SizingWarning, listed
from calibrated_sizing._support.records import Records
from calibrated_sizing._support.user_code import UserClass
from calibrated_sizing.calibration import CALIBRATORS, AnyCalibrator
from calibrated_sizing.calibration.base import Calibrator
from calibrated_sizing.execution.account import Account, Broker, Holding
from calibrated_sizing.execution.costs import state_cost
from calibrated_sizing.outcomes.label import FillTime, Label
from calibrated_sizing.portfolio.limits import Limits
from calibrated_sizing.portfolio.schedule import Rebalance
from calibrated_sizing.rules import AnyRule
from calibrated_sizing.rules.base import BookRule, Rule
from calibrated_sizing.rules.kelly import Kelly
from calibrated_sizing.signals.kinds import SignalKind, SignalName
from calibrated_sizing.signals.outputs import Output, Outputs

UNNAMED = "asset"
"""The name of a lone symbol that was given none."""


class RunSettings(Outputs, Label, Limits):
    """A label and limits, the calibrator and the rule between them, and what trading costs."""

    calibrator: AnyCalibrator | None = None
    rule: AnyRule = Kelly()
    fill: FillTime = "next_open"
    signal: SignalName = "direction"
    classes: Literal[2, 3] = 2
    pooled: bool | None = None
    rebalance: Rebalance = "every_bar"
    warm_up: int = Field(0, ge=0)
    """Outcomes to wait for, if more than the calibrator and the rule need."""
    account: Account | None = None
    """A config's `broker` and `instruments`."""
    cost: float | None = Field(None, ge=0, lt=1)
    """One way, as a share of the value traded, in place of the account's costs."""
    usual_side: Literal["long", "short"] | None = None
    """Of trade signals that come without one."""
    usual_output: Output | None = None
    """A config's own column of logits or probabilities, which is read if none has the usual name."""
    reverse: bool = False
    """For the sizer: an order against a position goes on to the other side."""

    @model_validator(mode="after")
    def _suits_its_signals(self) -> Self:
        self.kind.check(self)
        if self.is_score and self.signal == "trade":
            raise ValueError("a score is judged on the price's move, so it takes no side; leave that out")
        if self.signal == "score" and self.form and not self.form.is_score:
            raise ValueError(f"signal is 'score', but `{self.form.key}` is given; name the column with `score` instead")
        check_rule_suits(self.rule, self.kind, self)
        return self

    @property
    def kind(self) -> SignalKind:
        return SignalKind("score" if self.is_score else self.signal, max(len(self.names), self.classes))

    @property
    def chosen_calibrator(self) -> Calibrator:
        return self.calibrator or default_calibrator(self.kind, self)

    @property
    def users_own(self) -> list[str]:
        """Which of `calibrator` and `rule` run the user's code, which may keep a state that we know nothing of."""
        return [key for key in ("calibrator", "rule") if _is_users(getattr(self, key))]

    @property
    def outcomes_needed(self) -> int:
        return max(self.warm_up, self.rule.outcomes_needed(self.chosen_calibrator.min_history))

    @property
    def is_neutral(self) -> bool:
        return self.relative and self.max_net is None and not (self.long_only or self.rule.chooses_net)

    @property
    def has_track_record(self) -> bool:
        return self.rule.leverage is not None and not self.chosen_calibrator.trusts_model

    @property
    def ignores_beliefs(self) -> bool:
        """Whether it has a prior that no track record will use."""
        leverage = self.rule.leverage
        return bool(leverage and leverage.prior_sharpe and not self.has_track_record)

    def book(self, symbols: Sequence[str]) -> Records[Holding]:
        """The symbols' lots and costs as stated here. With neither `account` nor `cost`, trading is free."""
        account = self.account or Account(broker=Broker(commission=0))
        if list(symbols) == [UNNAMED] and len(account.instruments) == 1:
            symbols = list(account.instruments)
            message = f"The symbol has no name, so it is taken for {symbols[0]}, with its costs and lots; name it"
            warnings.warn(message, SizingWarning, stacklevel=2)
        unused = [name for name in account.instruments if name not in symbols]
        if unused and (unlisted := [name for name in symbols if name not in account.instruments]):
            warnings.warn(
                f"The account has instruments {listed(unused)} but none for {listed(unlisted)}, so the broker's "
                "costs and lots are used; name the symbols as the config does",
                SizingWarning,
                stacklevel=2,
            )
        book = account.book(symbols)
        book["max_participation"] = self.max_participation or 0.0
        if self.cost is not None:
            state_cost(book, self.cost)
        return book


def default_calibrator(kind: SignalKind, label: Label) -> Calibrator:
    name = kind.default_calibrator(label)
    return next(one() for one in CALIBRATORS if one.model_fields["type"].default == name)


def check_rule_suits(rule: Rule, kind: SignalKind, label: Label) -> None:
    if isinstance(rule, BookRule) and (kind.has_side or label.has_barriers):
        raise ValueError(f"the rule {rule.type} compares symbols' scores; give it no side and no barriers")


def _is_users(part: object) -> bool:
    is_ours = type(part).__module__.partition(".")[0] == __name__.partition(".")[0]
    return part is not None and (isinstance(part, UserClass) or not is_ours)
