"""The errors that this package raises on purpose. Each names its cause and the way out."""


class Te2RulesError(Exception):
    """The root of this package's errors."""


class InputError(Te2RulesError, ValueError):
    """A setting, model, table or file cannot be used as given."""


class KeywordError(InputError, TypeError):
    """A call was given a keyword that it lacks. Python's own error for that is a TypeError."""


class SetupError(Te2RulesError):
    """Something that the run needs is not installed, here or on the executors."""
