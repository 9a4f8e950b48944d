"""Validates parsed YAML and JSON with pydantic. A failure is one line that names the file, the key and the value."""

import reprlib
from collections.abc import Iterable
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    FiniteFloat,
    ValidationError,
    ValidatorFunctionWrapHandler,
    WrapValidator,
    model_validator,
)
from pydantic_core import ErrorDetails, PydanticCustomError

from probloc_ros.errors import InputError

# How to complete "It must be ..." for the error types of pydantic that name Python types.
_EXPECTED_BY_ERROR_TYPE = {
    "model_type": "a mapping of keys to values",
    "dict_type": "a mapping of keys to values",
    "tuple_type": "a list",
}


def describe_expected_value(description: str) -> WrapValidator:
    """Return an annotation that reports any failure of the annotated value as "It must be `description`"."""

    def validate_value(value: Any, handler: ValidatorFunctionWrapHandler) -> Any:
        try:
            return handler(value)
        except (ValidationError, TypeError, OverflowError):
            raise PydanticCustomError("expected", "{description}", {"description": description}) from None

    return WrapValidator(validate_value)


def _reject_boolean(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("a boolean is not a number")
    return value


Number = Annotated[
    FiniteFloat, BeforeValidator(_reject_boolean), describe_expected_value("a number")
]  # quoted numbers are accepted
Point = Annotated[tuple[Number, Number], describe_expected_value("a list of 2 numbers")]
Text = Annotated[str, Field(min_length=1, coerce_numbers_to_str=True), describe_expected_value("text")]


class Document(BaseModel):
    """A mapping in a file. Unknown keys are ignored, and a null value counts as an absent key."""

    model_config = ConfigDict(frozen=True, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _check_keys(cls, values: Any) -> Any:
        """Reject a misspelt optional list, whose contents would otherwise be dropped silently."""
        if not isinstance(values, dict):
            return values
        for name, field in cls.model_fields.items():
            is_absent_list = field.default == () and name not in values
            if is_absent_list and (key := _find_similar_key(name, values.keys() - cls.model_fields.keys(), 0.85)):
                raise PydanticCustomError(
                    "misspelt", '"{key}" is not read. Is it "{name}", misspelt?', {"key": key, "name": name}
                )
        return {key: value for key, value in values.items() if value is not None}


class VersionedDocument(Document):
    """The top level of a file in one of probloc's own formats, all of which are at version 1."""

    version: Annotated[
        Number, Field(le=1), describe_expected_value("at most 1 for this release of probloc_ros; upgrade it")
    ] = 1


DocumentType = TypeVar("DocumentType", bound=Document)


def validate_document(schema: type[DocumentType], document: Any, path: str | Path) -> DocumentType:
    """Return `document`, which was parsed from the file `path`, as an instance of `schema`; or raise InputError."""
    try:
        return schema.model_validate(document)
    except ValidationError as error:
        raise InputError(f"{path}: {_format_error(error.errors()[0])}") from None


def _format_error(error: ErrorDetails) -> str:
    location = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in error["loc"]).lstrip(".")
    if error["type"] == "misspelt":
        return error["msg"]
    if error["type"] == "missing":
        key = _find_similar_key(str(error["loc"][-1]), error["input"], 0.8)
        return f'"{location}" is missing. ' + (f'Is "{key}" misspelt?' if key else "Add it.")
    subject = f'"{location}"' if location else "the content"
    value = "empty" if error["input"] is None else reprlib.repr(error["input"])
    expected = _EXPECTED_BY_ERROR_TYPE.get(error["type"], error["msg"].removeprefix("Input should be "))
    return f"{subject} is {value}. It must be {expected}."


def _find_similar_key(name: str, keys: Iterable[object], min_similarity: float) -> str | None:
    candidates = {str(key).lower(): str(key) for key in keys}
    return next((candidates[match] for match in get_close_matches(name, candidates, 1, min_similarity)), None)
