"""Run-time type checks of the public functions' arguments, derived from their annotations."""

import builtins
import inspect
import numbers
import os
from collections import ChainMap
from collections.abc import Callable, Iterator
from functools import wraps
from types import NoneType
from typing import Any, BinaryIO, TypeAliasType, Union, cast, get_args, get_origin

from textloc.errors import TextlocError

# NumPy's scalars are registered with these abstract classes.
_NUMBER_CLASSES: dict[Any, type] = {int: numbers.Integral, float: numbers.Real}
_DISPLAY_NAMES: dict[Any, str] = {NoneType: "None", os.PathLike: "Path"}


def check_type(name: str, value: Any, annotation: Any) -> None:
    """Raise a `TextlocError` that names the parameter `name` unless `value` is of the type `annotation`."""
    if not _is_instance(value, annotation):
        expected = " or ".join(dict.fromkeys(map(_format_type, _iter_union_members(annotation))))
        actual = type(value).__name__
        if isinstance(value, list | tuple) and value:
            actual += f" of {', '.join(sorted({type(item).__name__ for item in value}))}"
        raise TextlocError(f"{name} must be {expected}, not {actual}")


def check_argument_types[Function: Callable[..., Any]](function: Function) -> Function:
    """Decorate `function` to raise `TextlocError` for an argument of the wrong type, or an unknown keyword.

    None selects the default of any parameter that has one.
    """
    signature, namespace = inspect.signature(function), _AnnotationNamespace(function.__globals__, vars(builtins))
    annotations = {
        name: eval(annotation, {}, namespace) if isinstance(annotation, str) else annotation
        for name, parameter in signature.parameters.items()
        if (annotation := parameter.annotation) is not parameter.empty
    }
    accepts_any_keyword = any(parameter.kind is parameter.VAR_KEYWORD for parameter in signature.parameters.values())

    @wraps(function)
    def call_checked(*args: Any, **kwargs: Any) -> Any:
        if not accepts_any_keyword and (unknown := kwargs.keys() - signature.parameters.keys()):
            names = ", ".join(name for name in signature.parameters if name != "self")
            raise TextlocError(f"unknown parameter {min(unknown)!r}: choose from {names}")
        bound = signature.bind(*args, **kwargs)
        for name, value in bound.arguments.items():
            default, annotation = signature.parameters[name].default, annotations.get(name, Any)
            if value is None and default is not signature.empty and not _is_instance(None, annotation):
                bound.arguments[name] = default
            else:
                check_type(name, value, annotation)
        return function(*bound.args, **bound.kwargs)

    return cast(Function, call_checked)


class _UnresolvedType(type):
    """The stand-in for a class, or its module, that is imported only for type checking."""

    def __getattr__(cls, name: str) -> type:
        if name.startswith("_"):
            raise AttributeError(name)
        return _UnresolvedType(name, (), {})

    def __instancecheck__(cls, value: Any) -> bool:
        return type(value).__module__ != "builtins"


class _AnnotationNamespace(ChainMap[str, Any]):
    def __missing__(self, name: str) -> type:
        return _UnresolvedType(name, (), {})


def _iter_union_members(annotation: Any) -> Iterator[Any]:
    if isinstance(annotation, TypeAliasType):
        yield from _iter_union_members(annotation.__value__)
    elif get_origin(annotation) is Union:
        for member in get_args(annotation):
            yield from _iter_union_members(member)
    elif isinstance(origin := get_origin(annotation), TypeAliasType):  # such as NumPy's NDArray[...]
        yield from _iter_union_members(origin)
    else:
        yield _UnresolvedType("file", (), {}) if annotation is BinaryIO else annotation  # files are duck-typed


def _is_instance(value: Any, annotation: Any) -> bool:
    return any(_is_member_instance(value, member) for member in _iter_union_members(annotation))


def _is_member_instance(value: Any, member: Any) -> bool:
    cls = get_origin(member) or member
    if cls is Any:
        return True
    if cls is bool:
        return isinstance(value, numbers.Integral) or type(value).__name__ == "bool"  # also 0, 1 and NumPy's bool
    if not isinstance(value, _NUMBER_CLASSES.get(cls, cls)) or isinstance(value, bool):
        return False
    if isinstance(value, list | tuple | set | bytes) and get_args(member):
        return all(_is_instance(item, get_args(member)[0]) for item in value)
    return True


def _format_type(member: Any) -> str:
    cls = get_origin(member) or member
    name = _DISPLAY_NAMES.get(cls, cls.__name__)
    return f"{name} of str" if get_args(member) == (str,) and cls is not os.PathLike else name
