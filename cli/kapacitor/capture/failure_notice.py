"""Tells the person, once, at the start of a session, that recording has been failing for a day."""

import time

from kapacitor.capture import failures, spool

_DAY_SECONDS = 24 * 3600
# The reason is left to `doctor`. It may quote a server or name another session, and this text goes to a model.
_NOTICE = (
    "Kapacitor has been failing to record sessions on this machine for over a day. "
    "Tell the user so, and that running `kapacitor doctor` shows why and how to fix it."
)


def take_failure_notice() -> str:
    """The notice if it is due, which it then is not again until recording has recovered. It needs no server."""
    spell = failures.current_spell()
    if spell and spell.was_announced:
        return ""
    if not _has_failed_for_a_day(spell):
        return ""
    failures.note_announced()
    return _NOTICE


def _has_failed_for_a_day(spell: failures.Spell | None) -> bool:
    a_day_ago = time.time() - _DAY_SECONDS
    failed_jobs = [job for job in spool.waiting_jobs() if job.error]
    if any(job.queued_at < a_day_ago for job in failed_jobs):
        return True
    if spell is None or spell.since > a_day_ago:
        return False
    # One failure with nothing left waiting, and then a weekend, is not a day of failing.
    return bool(failed_jobs or spool.damaged_jobs() or failures.recent_failures())
