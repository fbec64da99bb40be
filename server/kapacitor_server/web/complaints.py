"""Says what is wrong with a form's field in a person's words. The API's messages name the argument instead."""

from pydantic import ValidationError

from kapacitor_server.problems import Invalid

_SENTENCES = {
    "missing": "Fill this in.",
    "literal_error": "Choose one of the options.",
    "bool_parsing": "Choose one of the options.",
    "int_parsing": "Enter a whole number.",
}


def complaint_about_field(error: ValidationError) -> Invalid:
    first = error.errors()[0]
    field = str(first["loc"][0]) if first["loc"] else None
    return Invalid(_SENTENCES.get(first["type"]) or _as_sentence(first["msg"]), field=field)


def _as_sentence(message: str) -> str:
    """Our own checks word their complaints to follow a field's name, as in "must be between 1 and 50"."""
    complaint = message.removeprefix("Value error, ").rstrip(".")
    if complaint.startswith(("is ", "must ")):
        return f"This {complaint}."
    return f"{complaint[:1].upper()}{complaint[1:]}."
