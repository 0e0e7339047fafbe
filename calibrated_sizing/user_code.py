"""A class of the user's, named in a config as "file.py:Class" or "package.module:Class"."""

import copy
import hashlib
import inspect
import sys
from collections.abc import Callable
from functools import cache, partial
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

from pydantic import ConfigDict, Field, ValidationInfo, model_validator
from pydantic.json_schema import SkipJsonSchema

from calibrated_sizing.errors import InputError, suggest
from calibrated_sizing.settings import Settings


class UserClass(Settings):
    """Any further keys are passed to the class."""

    model_config = ConfigDict(extra="allow")

    type: str = Field(pattern=r"^.+:\w+$")
    code: SkipJsonSchema[bytes | None] = Field(None, exclude=True, repr=False)
    """The file's content, carried along so that a worker needs no shared disk."""

    model: SkipJsonSchema[Any] = Field(None, exclude=True, repr=False)
    """From Python: the class itself, or an instance to copy."""

    @model_validator(mode="before")
    @classmethod
    def _read_file(cls, given: Any, info: ValidationInfo) -> Any:
        settings = {"type": given} if isinstance(given, str) else given
        if not isinstance(settings, dict) or settings.get("code"):
            return settings
        if (model := settings.get("model")) is not None and not isinstance(model, str):
            kind = model if inspect.isclass(model) else type(model)
            return settings | {"type": f"{kind.__module__}:{kind.__name__}"}
        place, colon, name = str(settings.get("type")).rpartition(":")
        if not colon:
            raise ValueError(f"type is {name!r}; name a class as 'file.py:Class'")
        if not place.endswith(".py"):
            return settings
        path = Path(info.context or "", place).resolve()
        try:
            return settings | {"type": f"{path}:{name}", "code": path.read_bytes()}
        except OSError as error:
            raise ValueError(f"{path}: {error.strerror}; paths are relative to the config") from None

    @property
    def arguments(self) -> dict[str, Any]:
        return dict(self.model_extra or {})

    def load(self) -> Any:
        if self.model is not None:
            return self.model
        place, _, name = self.type.rpartition(":")
        try:
            module = import_module(place) if self.code is None else _run_file(place, self.code)
        except (ImportError, SyntaxError) as error:
            raise InputError(f"{place} cannot be loaded: {error}; fix it or check its name") from None
        if not hasattr(module, name):
            classes = [key for key, value in vars(module).items() if inspect.isclass(value)]
            raise InputError(f"{place} has no class {name!r}; {suggest(name, classes)}")
        return getattr(module, name)

    def maker(self, *methods: str) -> Callable[[], Any]:
        """A function that makes a fresh instance, which must have these methods."""
        found = self.load()
        if missing := [method for method in methods if not callable(getattr(found, method, None))]:
            raise InputError(f"{self.type} has no `{missing[0]}` method; it needs {' and '.join(methods)}")
        if not inspect.isclass(found):
            return partial(copy.deepcopy, found)
        try:
            inspect.signature(found).bind(**self.arguments)
        except TypeError as error:
            raise InputError(f"{self.type}: {error}; give the keys that its constructor takes") from None
        return partial(found, **self.arguments)


@cache
def _run_file(path: str, code: bytes) -> ModuleType:
    module = ModuleType(f"{Path(path).stem}_{hashlib.sha256(code).hexdigest()[:8]}")
    module.__file__, sys.modules[module.__name__] = path, module
    if (folder := str(Path(path).parent)) not in sys.path:
        sys.path.append(folder)  # so that it can import its neighbours, as a script can
    exec(compile(code, path, "exec"), vars(module))
    return module
