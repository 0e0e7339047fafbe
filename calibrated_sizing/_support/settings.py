"""The base of every group of settings: frozen, validated, with short errors."""

from collections.abc import Mapping
from functools import reduce
from operator import or_
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    ValidationInfo,
    field_serializer,
    model_validator,
)
from pydantic_core import ErrorDetails

from calibrated_sizing._support.errors import InputError, suggest

if TYPE_CHECKING:
    from pydantic._internal._model_construction import ModelMetaclass as _Model
else:
    _Model = type(BaseModel)


class _ShortErrors(_Model):
    # Overriding __init__ instead would make pydantic call it for nested models and lose the key's path.
    def __call__(cls, *args: Any, **settings: Any) -> Any:
        if args:
            raise InputError(f"{cls.__name__} was given {args[0]!r}; name each setting, as in window=500")
        try:
            return super().__call__(**settings)
        except ValidationError as error:
            raise InputError(f"{cls.__name__}: {_explain(error)}") from None


class Settings(BaseModel, metaclass=_ShortErrors):
    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        defer_build=True,
        coerce_numbers_to_str=True,
        use_attribute_docstrings=True,
    )

    @model_validator(mode="before")
    @classmethod
    def _check_keys(cls, given: Any) -> Any:
        if not isinstance(given, Mapping):
            return given
        fields = cls.__pydantic_fields__
        for key, value in given.items():
            if key not in fields:
                if cls.model_config["extra"] == "forbid":
                    raise ValueError(f"unknown key {key!r}; {suggest(key, fields)}")
            elif isinstance(value, bool) and fields[key].annotation not in (bool, bool | None):
                raise ValueError(f"{key} is {str(value).lower()}, but it is not a switch; give it a value")
        return given

    @classmethod
    def parse(cls, given: Any, source: str, folder: Path = Path()) -> Self:
        """Validate `given`. Errors name `source`, and paths are relative to `folder`."""
        try:
            return cls.model_validate(given, context=folder)
        except ValidationError as error:
            raise InputError(f"{source}: {_explain(error)}") from None

    def changed(self, **settings: Any) -> Self:
        """A copy with these settings, which must be valid already."""
        return self.model_copy(update=settings)

    def as_given(self) -> dict[str, Any]:
        """The keys that would make these settings again."""
        return {name: value for name, value in self if name in {*self.model_fields_set, "type"}}


class Choice(Settings):
    """Settings that a config picks by their `type`, such as a calibrator or a rule."""

    type: str

    @property
    def is_subclassed(self) -> bool:
        """Whether it is the user's subclass of one of ours."""
        return not self.__class__.__module__.startswith("calibrated_sizing.")

    @field_serializer("type", check_fields=False)
    def _name_subclass(self, name: str) -> str:
        """Written under its parent's name, a subclass would be read back as its parent."""
        return f"{self.__class__.__module__}:{self.__class__.__name__}" if self.is_subclassed else name


def _resolve(path: Path, info: ValidationInfo) -> Path:
    return (Path(info.context or "") / path.expanduser()).resolve()


FilePath = Annotated[Path, AfterValidator(_resolve)]


def chooser(*classes: type[Choice], own: type[Choice]) -> BeforeValidator:
    """A validator that builds one of `classes` from its name, or from a mapping whose `type` is its name.

    The user's own class, named as "file.py:Class" or given as an object, becomes `own`.
    """
    kinds = {kind.model_fields["type"].default: kind for kind in classes}

    def choose(given: Any, info: ValidationInfo) -> Settings:
        if isinstance(given, Choice):
            return given
        if isinstance(given, type) and issubclass(given, classes):
            return given()
        if isinstance(given, Mapping) and "model" in given and "type" not in given:
            return own.model_validate(dict(given))
        if not isinstance(given, Mapping | Settings | str | int | float | list | None):
            return own.model_validate({"model": given})
        settings = dict(given) if isinstance(given, Mapping) else {"type": given}
        name = settings.get("type")
        if name is None:
            raise ValueError(f"no `type` given; {suggest('', kinds)}")
        if isinstance(name, str) and ":" in name:
            return own.model_validate(settings, context=info.context)
        if not isinstance(name, str) or name not in kinds:
            raise ValueError(f"unknown type {name!r}; {suggest(name, kinds)}")
        return kinds[name].model_validate(settings, context=info.context)

    names = Annotated[str, Field(json_schema_extra={"anyOf": [{"enum": [*kinds]}, {"pattern": ":"}]})]
    return BeforeValidator(choose, json_schema_input_type=reduce(or_, (*classes, own, names)))


def _explain(error: ValidationError) -> str:
    return "\n".join(_explain_one(details) for details in error.errors()[:5])


def _explain_one(details: ErrorDetails) -> str:
    key = ".".join(str(part) for part in details["loc"])
    if details["type"] == "missing":
        return f"{key} is missing; add it"
    if details["type"] == "value_error":
        return f"{key}: {details['ctx']['error']}".removeprefix(": ")
    wanted = details["msg"].replace("Input should", "it should")
    if details["type"] in ("model_type", "dict_type"):
        wanted = "it should be a mapping of `key: value` pairs"
    return f"{key or 'the top level'} is {repr(details['input'])[:60]}; {wanted}"
