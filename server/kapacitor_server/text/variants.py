"""Other forms of a word: synonyms, irregular inflections, completions and typing mistakes."""

import unicodedata
from string import ascii_lowercase

from kapacitor_server.text.scripts import ENGLISH, alphabet_of, stemmer_for
from kapacitor_server.text.tokens import MAX_TERM_LENGTH, stem

# This is version 1 of the list. After a change, raise that number here and in docs/search.md.
# Synonyms are added to queries and never stored, so a change needs no reindex.
_SYNONYMS = """
auth authentication; authz authorization; db database; config configuration cfg; repo repository; env environment;
dir directory folder; doc documentation; arg argument; param parameter; func function; var variable; msg message;
err error; dep dependency; lib library; pkg package; impl implementation; init initialize; perf performance;
prod production; k8s kubernetes; postgres postgresql; js javascript; ts typescript; regex regexp; tmp temp temporary;
async asynchronous; ctx context; cmd command; spec specification; ref reference; dedupe deduplicate dedup"""

_IRREGULAR = """
begin began begun; break broke broken; bring brought; build built; buy bought; catch caught; choose chose chosen;
come came; draw drew drawn; drive drove driven; eat ate eaten; fall fell fallen; feel felt; find found; fly flew flown;
forget forgot forgotten; freeze froze frozen; get got gotten; give gave given; go went gone goes; grow grew grown;
hang hung; hear heard; hide hid hidden; hold held; keep kept; know knew known; lead led; leave left; lose lost;
make made; mean meant; meet met; override overrode overridden; overwrite overwrote overwritten; pay paid;
rebuild rebuilt; rewrite rewrote rewritten; run ran; say said; see saw seen; sell sold; send sent; show shown;
speak spoke spoken; spend spent; stick stuck; take took taken; teach taught; tell told; think thought;
throw threw thrown; understand understood; undo undid undone; win won; write wrote written;
child children; index indices; person people"""

# Endings that the stemmer removes or rewrites.
_ENDINGS = """
ation ations ator ate ing ed ies ied ion ment ity ive ize ization ence ance ent ly al er able ness y e"""


def _groups_by_stem(table: str) -> dict[str, list[str]]:
    """Reads groups of words that are separated by semicolons. The stem of each word leads to its whole group."""
    groups = {}
    for group in table.split(";"):
        words = group.split()
        for word in words:
            groups[stem(word)] = words
    return groups


_SYNONYM_GROUPS = _groups_by_stem(_SYNONYMS)
_IRREGULAR_GROUPS = _groups_by_stem(_IRREGULAR)


def inflections_of(term: str) -> tuple[str, ...]:
    """The term first, then the irregular forms that a stemmer cannot join: "why did we choose" finds "we chose"."""
    irregular_forms = map(stem, _IRREGULAR_GROUPS.get(term, ()))
    return tuple(dict.fromkeys([term, *irregular_forms]))


def unstemmed_form(word: str) -> str:
    """The term under which release 0.1.0 indexed a word that is not in Latin script. It is there until a reindex."""
    return unicodedata.normalize("NFKC", word).lower().replace("й", "и")[:MAX_TERM_LENGTH]


def synonyms_of(term: str) -> list[str]:
    return [word for word in _SYNONYM_GROUPS.get(term, ()) if stem(word) != term]


def stems_shorter_than(prefix: str) -> list[str]:
    """The stems that a search for this prefix would miss, because stemming cut into the prefix.

    `migrati*` must find "migration", which is indexed as `migrat`. So wherever the prefix stops part of the way
    through a common ending, the word is completed and stemmed.
    """
    words = [prefix]
    stemmer = stemmer_for(prefix)
    if stemmer != ENGLISH:  # There is no list of its endings, so each next letter is tried.
        words += [prefix + letter for letter in alphabet_of(stemmer)]
    for ending in _ENDINGS.split():
        for typed in range(1, len(ending) + 1):
            if prefix.endswith(ending[:typed]):
                words.append(prefix + ending[typed:])
    stems = {stem(word) for word in words}
    return sorted(found for found in stems if not found.startswith(prefix))


def one_edit_from(word: str) -> set[str]:
    """Every spelling with one letter dropped, swapped with the next, added or replaced."""
    # The alphabet of a word that is not ASCII is unknown, so only its own letters are tried.
    letters = set(ascii_lowercase if word.isascii() else word)
    edits: set[str] = set()
    for position in range(len(word) + 1):
        before = word[:position]
        current = word[position : position + 1]
        after = word[position + 1 :]
        dropped = before + after
        swapped = before + after[:1] + current + after[1:]
        added = [before + letter + current + after for letter in letters]
        replaced = [before + letter + after for letter in letters]
        edits.update([dropped, swapped], added, replaced)
    return edits - {word, ""}
