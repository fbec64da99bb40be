"""What the home page's controls show. It is read from the address as the filters are, so that they cannot disagree."""

from datetime import date
from typing import get_origin

from kapacitor_server.gateway.callers import HttpRequest
from kapacitor_server.search.arguments import SearchArguments
from kapacitor_server.sessions.filters import SessionFilters

_YES = ("1", "on", "t", "true", "y", "yes")
_NO = ("0", "off", "f", "false", "n", "no")
_SWITCHES = [name for name, field in SearchArguments.model_fields.items() if field.annotation is bool]
_WITH_OWN_CONTROL = ("q", "whose", "repo", "author", "provider", "since", "until", "branch", "file", "speaker", "mode")
_CHECKBOXES = (("include", "tool_output"), ("include", "thinking"), ("all_terms", "true"), ("exact", "true"))


def given_filters(request: HttpRequest) -> dict[str, list[str]]:
    """Each filter in the address, with its values as the controls spell them. Those that change nothing are left out."""
    given = {}
    for name, field in SearchArguments.model_fields.items():
        parameter = "q" if name == "query" else name
        values = request.query_params.getall(parameter, []) or request.query_params.getall(name, [])
        values = [value for value in values if value.strip()]
        if get_origin(field.annotation) is not list:
            values = values[-1:]
        spelled = [each for value in values for each in _spelled(name, value)]
        if spelled and name != "offset":
            given[parameter] = list(dict.fromkeys(spelled))
    return given


def _spelled(name: str, value: str) -> list[str]:
    if name == "query":
        return [value]
    value = value.strip()
    if name == "include":
        return [tier.strip() for tier in value.split(",") if tier.strip()]
    if name in ("repo", "provider"):
        value = value.lower()
    if (name, value) in (("repo", "all"), ("mode", "both")) or (name in _SWITCHES and value.lower() in _NO):
        return []
    if name in _SWITCHES and value.lower() in _YES:
        return ["true"]
    return [value]


def without_control(given: dict[str, list[str]]) -> list[tuple[str, str]]:
    """The names and values that only an address can set."""
    pairs = [(name, value) for name, values in given.items() for value in values]
    return [pair for pair in pairs if pair[0] not in _WITH_OWN_CONTROL and pair not in _CHECKBOXES]


def not_dates(given: dict[str, list[str]]) -> list[str]:
    """Which of `since` and `until` hold something that a date picker cannot show, such as an age."""
    return [name for name in ("since", "until") if name in given and not _is_date(given[name][0])]


def _is_date(text: str) -> bool:
    try:
        return date.fromisoformat(text).isoformat() == text
    except ValueError:
        return False


def waiting_for_a_query(given: dict[str, list[str]]) -> list[str]:
    """The given filters that apply only to a search, while there is none."""
    return [] if "q" in given else [name for name in given if name not in SessionFilters.model_fields]
