"""The errors that arise when an environment or a policy returns a value that cannot be used."""

from paceline.base.errors import InputError

CONVERSION_ERRORS = (LookupError, TypeError, ValueError, OverflowError)
"""What Python and NumPy raise when a value has the wrong type, shape, length or keys."""


class MalformedResultError(InputError):
    """An environment or a policy returned a value that cannot be used.

    The message says only what is wrong. `results.add_location_to_errors` turns it into a sentence
    that also names the environment and the step.
    """
