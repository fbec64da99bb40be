"""Times as people type them."""

import re
from datetime import UTC, datetime, timedelta, tzinfo

TIME_HELP = "a date such as 2026-03-01, or an age such as 12h, 3d, 2w, 6m or 1y"

_HOURS = {"h": 1, "d": 24, "w": 7 * 24, "m": 30 * 24, "y": 365 * 24}


def parse_time(text: str, *, end_of_day: bool = False, local: bool = False, zone: tzinfo = UTC) -> datetime:
    """A date or time without an offset is in `zone`, or with `local` in this machine's zone.

    Raises ValueError with what is accepted.
    """
    text = text.strip()
    try:
        if age := re.fullmatch(r"(\d{1,4}) ?([hdwmy])", text.lower()):
            return datetime.now(UTC) - timedelta(hours=int(age[1]) * _HOURS[age[2]])
        time = datetime.fromisoformat(text)
        if end_of_day and len(text) <= len("2026-03-01"):
            time += timedelta(days=1, microseconds=-1)
            time = time.replace(fold=1)  # Where clocks go back at midnight, the day's last hour comes twice.
        if not (time.tzinfo or local):
            time = time.replace(tzinfo=zone)
        return time.astimezone(UTC)
    except (ValueError, OverflowError):
        raise ValueError(f"must be {TIME_HELP}") from None
