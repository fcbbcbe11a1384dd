"""The exception for errors that the user can correct."""


class TextlocError(Exception):
    """An invalid path, option, address or file. The command line prints the message on one line, with no traceback."""
