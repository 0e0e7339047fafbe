"""A user's own sizing rule."""

from calibrated_sizing.compiled import Records
from calibrated_sizing.sizing.base import Rule
from calibrated_sizing.user_code import UserClass


class OwnRule(UserClass, Rule):
    def size(self, bets: Records, forecasts: Records, sizes: Records) -> None:
        raise NotImplementedError
