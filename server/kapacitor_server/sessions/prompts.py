"""Tells what a prompt asks from its greetings, commands and role-play. Pure."""

import re

from kapacitor_server.text.tokens import query_terms

_FILLER = frozenset(
    query_terms(
        "hi hello hey yo thanks thank ok okay yes yeah yep sure continue go ahead please proceed good morning "
        "afternoon evening claude codex gemini great cool let test testing ready help today image going quick question"
    )
)
_SLASH_COMMAND = re.compile(r"/[\w:-]+(?:\s+|$)")
_LINK = re.compile(r"https?://\S+")

_ROLE = re.compile(
    r"""(?ix)(?:please\ )?(?:
        (?:(?:imagine|pretend|assume|suppose)\ (?:that\ )?)?you(?:\ are|['’]re)\ (?:now\ )?(?:acting\ as\ )?
            (?:(?:an?|the|my|our)\ (?!bit\b|little\b|lot\b|one\b)|claude\b|codex\b|gemini\b|chatgpt\b)
        |(?:i\ (?:want|need|would\ like)\ you\ to\ |you\ will\ )?(?:act|behave|role-?play)\ (?:as|like)\b
        |pretend\ to\ be\b|(?:take\ on|assume|play)\ the\ role\b|your\ role\ is\b|(?:role|persona):
        |base\ directory\ for\ this\ skill:)"""
)
_MORE_ROLE = re.compile(
    r"(?i)you(?:['’]re| are| have| know| always| never| speciali[sz]e| excel| care| write| think| value)\b"
    r"|your (?:expertise|role|style|tone|answers)\b|(?:be|stay) (?:concise|thorough|precise|brief)\b|think step"
)
_ROLE_AS_CLAUSE = re.compile(
    r"(?i)(?:acting )?as an? [\w -]{0,40}(?:expert|engineer|developer|reviewer|architect|specialist)[\w -]{0,30}, "
)
_TASK_AFTER_ROLE = re.compile(
    r"(?i)(?:\btasked with |\byour (?:task|job|goal) is to |(?:,| and) (?=(?:please|review|fix|find|write|explain|help)\b))"
)
_TASK_LEAD_IN = re.compile(r"(?i)^(?:your (?:task|job|goal) is(?: to|:)|task:)\s*")
_FRAME = re.compile(
    r"(?i)(?:\s+|</?[\w-]+>|#+ *(?:your )?(?:role|persona|system|task|instructions|context|goal):? *\n)*"
)
_SENTENCE_END = re.compile(r"(?<=[.!?])[\s<]|\n")
_LONGEST_PREAMBLE_SENTENCES = 20
_SKILL_OPENING = "Base directory for this skill:"
_SKILL_ARGUMENTS = "\nARGUMENTS:"


def without_preamble(prompt: str) -> str:
    """What follows an opening such as "You are an expert reviewer." Empty if the prompt holds nothing else."""
    if prompt.startswith(_SKILL_OPENING):
        return prompt.partition(_SKILL_ARGUMENTS)[2].strip()
    rest = _unframed(prompt)
    if clause := _ROLE_AS_CLAUSE.match(rest):
        return rest[clause.end() :]
    if not _ROLE.match(rest):
        return prompt
    for _ in range(_LONGEST_PREAMBLE_SENTENCES):
        if not _ROLE.match(rest) and not _MORE_ROLE.match(rest):
            break
        sentence = _SENTENCE_END.split(rest, maxsplit=1)[0]
        if task := _TASK_AFTER_ROLE.search(sentence):
            return rest[task.end() :]
        rest = _unframed(rest[len(sentence) :])
    return _TASK_LEAD_IN.sub("", rest)


def _unframed(text: str) -> str:
    """Without the tags and headings that a template puts before each of its parts."""
    return _FRAME.sub("", text, count=1)


def substance(prompt: str) -> int:
    """How many of its words say something. A greeting, a link or a slash command has none."""
    if _SLASH_COMMAND.match(prompt):
        return 0
    return len(query_terms(_LINK.sub("", prompt[:400])).keys() - _FILLER)


def telling_prompts(prompts: list[str]) -> list[str]:
    """Those that say something, in order. A slash command's arguments count only if no prompt says enough."""
    without_commands = [_SLASH_COMMAND.sub("", prompt, 1) for prompt in prompts]
    for candidates, least_substance in ((prompts, 2), (without_commands, 2), (prompts, 1)):
        if telling := [prompt for prompt in candidates if substance(prompt) >= least_substance]:
            return telling
    return []
