"""What search knows of writing systems: which have a stemmer, and which put no spaces between words."""

import re

# A word does not say which language it is in, so each script gets one Snowball stemmer.
_STEMMED_SCRIPTS = {
    "greek": range(0x0370, 0x0400),
    "russian": range(0x0400, 0x0530),
    "armenian": range(0x0530, 0x0590),
    "yiddish": range(0x0590, 0x0600),
    "arabic": range(0x0600, 0x0700),
    "hindi": range(0x0900, 0x0980),
    "tamil": range(0x0B80, 0x0C00),
}
ENGLISH = "english"
STEMMERS = (ENGLISH, *_STEMMED_SCRIPTS)
_STEMMER_BY_CHARACTER = {chr(code): name for name, codes in _STEMMED_SCRIPTS.items() for code in codes}

CJK = "\u3040-\u30ff\u3400-\u4dbf\u4e00-\u9fff\uac00-\ud7af\uf900-\ufaff\U00020000-\U0002fa1f"
_BOPOMOFO_AND_YI = "\u3105-\u312f\ua000-\ua48c"
# These blocks are without their digits and punctuation.
_CLUSTERED = (
    "\u0e01-\u0e3a\u0e40-\u0e4e"  # Thai
    "\u0e81-\u0ece\u0edc-\u0edf"  # Lao
    "\u0f40-\u0f84\u0f86-\u0fbc"  # Tibetan
    "\u1000-\u103f\u1050-\u108f"  # Myanmar
    "\u1780-\u17d3\u17dd"  # Khmer
    "\u1950-\u1974\u1980-\u19c9\u1a20-\u1a7f"  # Tai Le, New Tai Lue and Tai Tham
    "\u1b00-\u1b4c\ua980-\ua9c0"  # Balinese and Javanese
)
UNSPACED = CJK + _BOPOMOFO_AND_YI + _CLUSTERED
"""The characters of the scripts that are written without spaces, for use between a pattern's brackets."""

_VOWEL_BEFORE = "[\u0e40-\u0e44\u0ec0-\u0ec4]"
_VOWEL_AFTER = "[\u0e30\u0e32\u0e33\u0eb0\u0eb2\u0eb3]"
_BASE = rf"(?=\w)[{_CLUSTERED}]"
_MARK = rf"(?!\w)[{_CLUSTERED}]"
_STACKED_CONSONANT = f"[\u1039\u17d2]{_BASE}"
CLUSTER = f"[{CJK}{_BOPOMOFO_AND_YI}]|{_VOWEL_BEFORE}?{_BASE}(?:{_STACKED_CONSONANT}|{_MARK}|{_VOWEL_AFTER})*"
"""A piece of unspaced text inside which no word ends: a CJK character, or a consonant with its vowels and tone."""

clusters = re.compile(CLUSTER).findall
_STARTS_UNSPACED = re.compile(f"[{UNSPACED}]")
_ALL_CLUSTERED = re.compile(f"[{_CLUSTERED}]+")


def is_clustered(text: str) -> bool:
    """Whether all of it is in Thai or a script that is written like Thai."""
    return bool(_ALL_CLUSTERED.fullmatch(text))


def is_unspaced(word: str) -> bool:
    return bool(_STARTS_UNSPACED.match(word))


def stemmer_for(word: str) -> str:
    """Stemmers work on endings, so the last character decides."""
    return _STEMMER_BY_CHARACTER.get(word[-1:], ENGLISH)


def alphabet_of(stemmer: str) -> list[str]:
    """The letters and signs of a script other than Latin, without its capitals."""
    return [character for character in map(chr, _STEMMED_SCRIPTS[stemmer]) if not character.isupper()]
