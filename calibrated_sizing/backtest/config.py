"""The YAML file: what to read, and which runs to compare."""

import os
from collections import Counter
from collections.abc import Mapping, Sequence
from hashlib import sha256
from itertools import starmap
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, Self, TypeAlias

import pandas as pd
from pydantic import Field, StringConstraints, model_validator

from calibrated_sizing._support.errors import InputError, listed, suggest
from calibrated_sizing._support.files import digest
from calibrated_sizing._support.records import Records
from calibrated_sizing._support.settings import Settings
from calibrated_sizing._support.user_code import UserClass
from calibrated_sizing._support.yaml_text import read_yaml
from calibrated_sizing.calibration import AnyCalibrator
from calibrated_sizing.calibration.adaptive import Adaptive
from calibrated_sizing.calibration.base import Calibrator
from calibrated_sizing.calibration.logistic import Uncalibrated
from calibrated_sizing.data.market import Market, load_market
from calibrated_sizing.data.sources import Prices, Source, by_symbol
from calibrated_sizing.execution.account import Account, Broker, Holding, Instrument
from calibrated_sizing.outcomes.label import Label
from calibrated_sizing.pipeline.settings import RunSettings, check_rule_suits, default_calibrator
from calibrated_sizing.portfolio.limits import Limits
from calibrated_sizing.portfolio.schedule import Rebalance
from calibrated_sizing.rules import AnyRule
from calibrated_sizing.rules.kelly import Kelly
from calibrated_sizing.signals.kinds import SignalKind
from calibrated_sizing.signals.outputs import OUTPUT_KEYS, Output
from calibrated_sizing.signals.reading import load_signals
from calibrated_sizing.signals.source import Signals, SignalSource

Name = Annotated[str, StringConstraints(min_length=1, max_length=200)]


class Config(Settings):
    """Every calibrator is run with every rule."""

    prices: Prices
    signals: Signals
    label: Label = Label()
    calibrators: dict[Name, AnyCalibrator] | None = Field(None, min_length=1)
    pooled: bool | None = None
    """All symbols share one calibrator, unless false. If true, a window counts all their outcomes."""
    rules: dict[Name, AnyRule] = Field({"kelly": Kelly()}, min_length=1)
    rebalance: Rebalance = "every_bar"
    """When positions may change: every_bar, on dates with signals, weekly, monthly, or every so many bars."""
    limits: Limits = Limits()
    broker: Broker = Broker()
    instruments: dict[Name, Instrument] = Field(default_factory=dict)
    """Terms by symbol. What is not given comes from `broker`."""
    strategy: UserClass | None = None
    """Your own backtrader strategy, to be sized by each run. Further keys are its params."""
    reverse: bool = False
    """With `strategy`: an order against a position goes on to the other side."""
    engine: Literal["backtrader", "fast"] = "backtrader"
    """The two agree to the cent."""
    warm_up: int = Field(0, ge=0)
    """Outcomes to wait for before trading, if more than the calibrators and rules need."""
    sweep: dict[str, Annotated[list[Any], Field(min_length=1)]] = Field(default_factory=dict)
    """For the sweep command: dotted keys, each with the values to try."""

    _file: Path | None = None

    def _sources(self) -> list[Source]:
        return [*by_symbol(self.prices).values(), *by_symbol(self.signals).values()]

    def table_files(self) -> list[Path]:
        return list(dict.fromkeys(path for source in self._sources() for path in source.files([])))

    def input_files(self) -> list[Path]:
        return [self._file, *self.table_files()] if self._file else self.table_files()

    def digests(self) -> dict[str, str]:
        """The SHA-256 of each table and of each file of the user's code."""
        digests = {str(path): digest(path) for path in self.table_files()}
        for number, frame in enumerate(one.frame for one in self._sources() if one.frame is not None):
            cells = pd.util.hash_pandas_object(frame).to_numpy().tobytes()
            digests[f"DataFrame {number + 1}"] = sha256(repr(list(frame.columns)).encode() + cells).hexdigest()
        for part in *self.chosen_calibrators.values(), *self.rules.values(), self.strategy:
            if isinstance(part, UserClass) and part.code is not None:
                digests[part.type] = sha256(part.code).hexdigest()
        return digests

    @property
    def kind(self) -> SignalKind:
        return next(iter(by_symbol(self.signals).values())).kind

    @property
    def account(self) -> Account:
        return Account.model_construct(broker=self.broker, instruments=self.instruments)

    def load_market(self) -> Market:
        return load_market(self.prices, starmap(load_signals, by_symbol(self.signals).items()), self.broker.fill)

    @property
    def market_key(self) -> str:
        """Alike for configs with the same prices that `load_market` reads alike."""
        return repr((self.signals, self.broker.fill))

    @property
    def chosen_engine(self) -> str:
        return "backtrader" if self.strategy else self.engine

    @property
    def engine_notes(self) -> list[str]:
        note = "The fast engine cannot replay your own strategy, so it ran in backtrader."
        return [] if self.chosen_engine == self.engine else [note]

    @model_validator(mode="before")
    @classmethod
    def _fill_in(cls, given: Any) -> Any:
        """An empty section takes its defaults, and an entry with no `type` is of the type that it is named."""
        if not isinstance(given, Mapping):
            return given
        content = {key: value for key, value in given.items() if value is not None}
        for section in "calibrators", "rules":
            if isinstance(entries := content.get(section), Mapping):
                content[section] = {
                    name: {"type": name, **(entry or {})} if isinstance(entry, Mapping | None) else entry
                    for name, entry in entries.items()
                }
        return content

    @model_validator(mode="after")
    def _runs_have_distinct_names(self) -> Self:
        names = Counter(f"{calibrator}/{rule}" for calibrator in self.chosen_calibrators for rule in self.rules)
        if repeated := [name for name, count in names.items() if count > 1]:
            raise ValueError(f"two runs would be named {repeated[0]!r}; take the slash out of a name")
        return self

    @model_validator(mode="after")
    def _signals_are_of_one_kind(self) -> Self:
        if len({_shape_of(source) for source in by_symbol(self.signals).values()}) > 1:
            raise ValueError("signals: they differ in form, `side`, classes or `models`; make them all of one kind")
        self.kind.check(self.label)
        for rule in self.rules.values():
            check_rule_suits(rule, self.kind, self.label)
        return self

    def book(self, symbols: Sequence[str]) -> Records[Holding]:
        if unknown := [name for name in self.instruments if name not in symbols]:
            raise InputError(f"instruments: there are no prices for {unknown[0]!r}; {suggest(unknown[0], symbols)}")
        return self.account.book(symbols)

    def resolved(self, folder: Path | None = None) -> dict[str, Any]:
        """Every setting, defaults included. Paths are absolute, or relative to the `folder` that it will be kept in."""
        whole = self.changed(calibrators=self.chosen_calibrators, instruments=self.account.resolved().instruments)
        unsaid = {
            section: {
                name: one.unsaid_keys for name, one in getattr(whole, section).items() if isinstance(one, UserClass)
            }
            for section in ("calibrators", "rules")
        }
        content = whole.model_dump(mode="json", exclude=unsaid)
        if folder is not None:
            whole._make_relative(content, folder.resolve())
        return content

    def _make_relative(self, content: dict[str, Any], folder: Path) -> None:
        for section in "prices", "signals":
            for symbol, source in by_symbol(getattr(self, section)).items():
                entry = content[section] if symbol is None else content[section][symbol]
                if isinstance(source.path, list):
                    entry["path"] = [_relative(path, folder) for path in source.path]
                elif source.path:
                    entry["path"] = _relative(source.path, folder)
        for entry in *content["calibrators"].values(), *content["rules"].values(), content["strategy"]:
            file, _, name = entry["type"].rpartition(":") if entry else ("", "", "")
            if file.endswith(".py"):
                entry["type"] = f"{_relative(Path(file), folder)}:{name}"

    @property
    def chosen_calibrators(self) -> dict[str, Calibrator]:
        usual = default_calibrator(self.kind, self.label)
        # A score may be in any unit, and then there is no word to take the model at.
        has_score = any(model.score for source in by_symbol(self.signals).values() for model in source.each_model)
        raw: dict[str, Calibrator] = {} if has_score else {"raw": Uncalibrated()}
        return self.calibrators or raw | {usual.type: usual, "adaptive": Adaptive()}

    def chosen_run(self, name: str | None) -> tuple[str, RunSettings]:
        """By its name, which may be left out if there is one run, or one besides the raw ones."""
        runs = {"/".join(names): settings for names, settings in self.run_settings().items()}
        calibrated = [one for one, settings in runs.items() if not settings.chosen_calibrator.trusts_model] or [*runs]
        name = name or (calibrated[0] if len(calibrated) == 1 else None)
        if name is None:
            raise InputError(f"the config has several runs; name one of {listed(runs)} as `run` (--run)")
        if name not in runs:
            raise InputError(f"run is {name!r}; {suggest(name, runs)}")
        return name, runs[name]

    def run_settings(self) -> dict[tuple[str, str], RunSettings]:
        """Each run by its calibrator's and its rule's name. All wait for the slowest to warm up."""
        calibrators = self.chosen_calibrators
        waits = [rule.outcomes_needed(one.min_history) for one in calibrators.values() for rule in self.rules.values()]
        shared: dict[str, Any] = dict(self.label) | dict(self.limits)
        source = next(iter(by_symbol(self.signals).values()))
        # Logits and a single probability are found by their usual names, whatever the file called them.
        if source.is_score or isinstance(source.probability, list):
            shared |= {key: getattr(source, key) for key in OUTPUT_KEYS}
        shared |= {
            "version": source.version,
            "fill": self.broker.fill,
            "signal": self.kind.name,
            "classes": self.kind.classes,
            "account": self.account,
            "reverse": self.reverse,
            "pooled": self.pooled,
            "rebalance": self.rebalance,
            "warm_up": max(self.warm_up, *waits),
        }
        return {
            (calibrator_name, rule_name): RunSettings.model_construct(calibrator=calibrator, rule=rule, **shared)
            for calibrator_name, calibrator in calibrators.items()
            for rule_name, rule in self.rules.items()
        }


ConfigLike: TypeAlias = str | os.PathLike[str] | Mapping[str, Any] | Config


def _relative(path: Path, folder: Path) -> str:
    """Windows has no relative path to another drive."""
    return Path(os.path.relpath(path, folder) if path.drive == folder.drive else path).as_posix()


def _shape_of(source: SignalSource) -> tuple[Any, ...]:
    """What must be alike in every symbol's signals."""
    forms = [model.form.key for model in source.each_model if model.form and source.is_score]
    return source.kind, *forms, *(source.models or ())


class Draft(NamedTuple):
    """A config as written, before validation, so that settings can be changed by their dotted keys."""

    content: Any
    file: Path | None

    @classmethod
    def read(cls, given: ConfigLike) -> "Draft":
        if isinstance(given, Config):
            return cls(given.as_given(), given._file)
        if isinstance(given, Mapping):
            return cls(given, None)
        if not isinstance(given, str | os.PathLike):
            raise InputError(f"config is a {type(given).__name__}; give a YAML file's path, a mapping or a `.config`")
        return cls(read_yaml(Path(given)), Path(given))

    def changed(self, changes: Mapping[str, Any]) -> "Draft":
        content = self.content
        for key, value in changes.items():
            section = key.split(".")[0]
            if section in ("calibrators", "rules") and isinstance(content, Mapping) and not content.get(section):
                usual = self._replace(content=content).validate()
                entries = usual.chosen_calibrators if section == "calibrators" else usual.rules
                content = {**content, section: {name: one.type for name, one in entries.items()}}
            content = _with_setting(content, key, value, "path" if section in ("prices", "signals") else "type")
        return self._replace(content=content)

    def validate(self) -> Config:
        config = Config.parse(self.content, str(self.file or "config"), self.file.parent if self.file else Path())
        config._file = self.file
        return config


def load_config(given: ConfigLike, changes: Mapping[str, Any] | None = None) -> Config:
    return Draft.read(given).changed(changes or {}).validate()


def sizer_settings(config: ConfigLike, run: str | None = None) -> dict[str, Any]:
    """One run of a config, such as a sweep's best.yaml, as settings for `CalibratedSizer` or `Pipeline`.

    `run` is "calibrator/rule". It may be left out if there is one run, or one besides the raw ones.
    """
    loaded = load_config(config)
    _, chosen = loaded.chosen_run(run)
    named = {symbol: Instrument() for symbol in by_symbol(loaded.prices) if symbol and loaded.instruments}
    sides = {source.side for source in by_symbol(loaded.signals).values()}
    settings = chosen.changed(
        account=loaded.account.changed(instruments=named | loaded.instruments),
        usual_output=_usual_output(next(iter(by_symbol(loaded.signals).values()))),
        version=next(iter(by_symbol(loaded.signals).values())).version,
        usual_side=sides.pop() if sides in ({"long"}, {"short"}) else None,
    )
    # Left out where they say nothing, so that the caller can pass them beside these.
    unsaid = {
        key for key in ("cost", "usual_side", "usual_output", "reverse", *OUTPUT_KEYS) if not getattr(settings, key)
    }
    return {key: value for key, value in settings if key not in unsaid}


def _usual_output(source: SignalSource) -> Output | None:
    """Not as `logit` itself, which a caller may pass beside the other settings."""
    form = source.form
    return Output(**{form.key: getattr(source, form.key)}) if form and not form.is_score else None


def _with_setting(content: Any, key: str, value: Any, shorthand: str) -> dict[str, Any]:
    """A copy in which the dotted `key` is `value`. A plain value on the way stands for its `shorthand` key."""
    if isinstance(content, Settings):
        content = content.as_given()
    if not isinstance(content, Mapping):
        content = {} if content is None else {shorthand: content}
    name = next((name for name in content if f"{key}.".startswith(f"{name}.")), key.split(".")[0])
    rest = key.removeprefix(str(name)).removeprefix(".")
    return {**content, name: _with_setting(content.get(name), rest, value, shorthand) if rest else value}
