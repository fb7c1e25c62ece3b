"""The words that scikit-learn uses as the defaults of parameters which it is changing."""


def is_given(value: object) -> bool:
    """Whether the caller has replaced a default of "deprecated" or "warn"."""
    return not (isinstance(value, str) and value in ("deprecated", "warn"))
