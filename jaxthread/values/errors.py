"""The exception that means the input, not the program, is at fault."""


class InputError(ValueError):
    """A file, sequence or option cannot be used. The message is one line and names the cause."""


class Unreachable(InputError):
    """The network or a server is at fault, and may be well again later."""
