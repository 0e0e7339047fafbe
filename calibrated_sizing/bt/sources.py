"""From the sizer's keys for the model's output, which may hold functions, to sources and to plain settings."""

from collections.abc import Mapping
from typing import Any

from calibrated_sizing.bt.feed import SignalData
from calibrated_sizing.bt.feed_reader import Source
from calibrated_sizing.signals.forms import FORMS, Form, Logit, Score
from calibrated_sizing.signals.outputs import Output


def take_sources(strategy: Any, settings: dict[str, Any]) -> list[tuple[Form, Source]]:
    """Each model's form and source. In `settings`, every source is replaced by a name, as `RunSettings` takes it."""
    if isinstance(models := settings.get("models"), Mapping):
        models = {name: dict(model) if isinstance(model, Mapping | Output) else model for name, model in models.items()}
        settings["models"] = models
        return [source for name, model in models.items() if isinstance(model, dict) for source in _take(model, name)]
    if sources := _take(settings, "signal"):
        return sources
    forms = [form for form in FORMS if form.is_score and any(_has_column(feed, form) for feed in strategy.datas)]
    has_logits = hasattr(strategy, "logit") or any(_has_logits(feed) for feed in strategy.datas)
    usual = settings.get("usual_output")
    if isinstance(usual, Output) and usual.form and not has_logits:
        return [(usual.form, getattr(usual, usual.form.key))]
    if forms and (settings.get("signal") == "score" or not has_logits):
        settings[forms[0].key] = forms[0].key
        return [(forms[0], forms[0].key)]
    return [(Score(), "score") if settings.get("signal") == "score" else (Logit(), "logit")]


def _take(keys: dict[str, Any], name: str) -> list[tuple[Form, Source]]:
    sources = [(form, keys[form.key]) for form in FORMS if keys.get(form.key) is not None]
    for form, source in sources:
        if isinstance(source, tuple | list):
            keys[form.key] = [part if isinstance(part, str) else name for part in source] if len(source) > 1 else name
        elif not isinstance(source, str):
            keys[form.key] = name
    return sources


def _has_logits(feed: Any) -> bool:
    return "logit" in (feed.given_lines if isinstance(feed, SignalData) else feed.getlinealiases())


def _has_column(feed: Any, form: Form) -> bool:
    names = feed.p.dataname.columns if isinstance(feed, SignalData) else ()
    return form.key in {*feed.getlinealiases(), *(str(name).strip().lower() for name in names)}
