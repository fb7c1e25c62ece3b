"""Declaring an estimator's parameters as the fields of a dataclass."""

import annotationlib
from dataclasses import dataclass
from typing import Any, dataclass_transform


@dataclass_transform(eq_default=False)
def parameters[Kind: type[Any]](kind: Kind) -> Kind:
    """Give a class the constructor that `@dataclass` writes from its annotated fields.

    The rules are those of dataclasses: inherited fields come first, those after `_: KW_ONLY` are
    keyword-only, and a `ClassVar` is no parameter.

    The dataclass itself is a twin, kept in `_dataclass`. Dask, pandas and polars take an instance
    of a dataclass to be nothing but its fields, so they would drop a model's fitted attributes, and
    Dask would mistake two fits with the same parameters for each other.
    """
    hints = annotationlib.get_annotations(kind, format=annotationlib.Format.FORWARDREF)
    defaults = {name: value for name, value in vars(kind).items() if name in hints}
    bases = tuple(filter(None, (vars(base).get("_dataclass") for base in kind.__mro__[1:])))
    body = {"__annotations__": hints, "__module__": kind.__module__, "__doc__": kind.__doc__}
    kind._dataclass = dataclass(eq=False, repr=False)(type(kind.__name__, bases, body | defaults))
    kind.__init__ = kind._dataclass.__init__
    return kind
