"""How an object says which of its attributes a state file keeps."""

from collections.abc import Iterator
from typing import Any, ClassVar

import numpy as np


class Stateful:
    """`SAVED` names the attributes that are state: arrays, other stateful objects, or lists of those.

    Together they are the schema of a state file. See pipeline/state.py before changing one.
    """

    SAVED: ClassVar[tuple[str, ...]] = ()

    def saved_arrays(self, prefix: str = "") -> Iterator[tuple[str, Any, str]]:
        """Each array's dotted name, the object that holds it, and its attribute there."""
        for attribute in self.SAVED:
            value = getattr(self, attribute)
            if isinstance(value, np.ndarray):
                yield prefix + attribute, self, attribute
            elif isinstance(value, list):
                for number, item in enumerate(value):
                    yield from item.saved_arrays(f"{prefix}{attribute}.{number}.")
            else:
                yield from value.saved_arrays(f"{prefix}{attribute}.")
