"""What one patient is, whatever anonymisers and exporters have done to the identifiers.

`exams` and `stacks` build on this to say what one exam and one stack of slices are.
"""

import datetime
import re
import unicodedata

from LungCADLib.scans.scan import Patient

# What is written in place of an identifier, and so is shared by many people.
PLACEHOLDER = re.compile(
    r"(anon(ym[a-z]*)?|de(id|identified)|removed|redacted|hidden|unknown|unk|unnamed|none|null|na"
    r"|no|empty|blank|dummy|default|patient|pat|subject|id|name|last|first|x|0)*"
    r"|(john|jane)doe|doe(john|jane)|9{4,}"
)
# Dates that were shifted, even by a century, keep their intervals. Only these are no dates at all.
REAL_YEARS = range(1902, 2900)
EPOCHS = (datetime.date(1904, 1, 1), datetime.date(1970, 1, 1))
# Letters that lose no accent by decomposing, and the ways that umlauts are spelt out.
RESPELLINGS = {"ø": "o", "æ": "a", "œ": "o", "ł": "l", "đ": "d", "ae": "a", "oe": "o", "ue": "u"}


def patient_differences(first: Patient, second: Patient) -> list[str]:
    """What says that these are two people. What either lacks says nothing."""
    keys = (patient_key(first), patient_key(second))
    differs = {
        "ID": all(keys) and keys[0] != keys[1],
        "name": _names_differ(first.name, second.name),
        "birth date": _births_differ(real_date(first.birth_date), real_date(second.birth_date)),
        "sex": first.sex and second.sex and first.sex != second.sex,
    }
    return [name for name in differs if differs[name]]


def needs_matching_anatomy(first: Patient, second: Patient) -> bool:
    """Whether the identifiers leave it open that these are two people.

    An ID alone does, since an anonymiser may have given the same one to everybody.
    """
    if not (identifier(first.id) and identifier(second.id)) or patient_differences(first, second):
        return True
    born = real_date(first.birth_date)
    has_birthday = born and born == second.birth_date and (born.month, born.day) != (1, 1)
    return not (has_birthday and _name_groups(first.name) and _name_groups(second.name))


def patient_key(patient: Patient) -> str:
    """The same for all of a patient's scans, and empty if nothing says whose a scan is."""
    return identifier(patient.id) or (identifier(patient.name) if _is_code(patient.name) else "")


def identifier(text: str) -> str:
    """Without case, accents, punctuation or leading zeros. A placeholder is empty."""
    plain = re.sub(r"(?<!\d)0+(?=\d)", "", "".join(_words(text)))
    return "" if PLACEHOLDER.fullmatch(plain[:64]) else plain


def real_date(date: datetime.date | None) -> datetime.date | None:
    return date if date and date.year in REAL_YEARS and date not in EPOCHS else None


def _words(text: str) -> list[str]:
    letters = unicodedata.normalize("NFKD", text.casefold())
    return re.findall(r"[^\W_]+", "".join(one for one in letters if not unicodedata.combining(one)))


def _is_code(name: str) -> bool:
    """A hash or a study number, which each export may make anew."""
    return any(map(str.isdigit, name))


def _name_groups(name: str) -> dict[bool, list[str]]:
    """The words of each way that DICOM writes a name, by whether it is in Latin letters."""
    groups: dict[bool, list[str]] = {}
    for group in name.split("="):
        # A letter that an exporter could not encode leaves a name that cannot be compared.
        if identifier(group) and not _is_code(group) and not re.search("[?\ufffd]|Ã[^A-Z]", group):
            spelt = " ".join(_words(group.replace("'", "")))
            for letters, plain in RESPELLINGS.items():
                spelt = spelt.replace(letters, plain)
            groups.setdefault(spelt.isascii(), spelt.split())
    return groups


def _names_differ(first: str, second: str) -> bool:
    one, other = _name_groups(first), _name_groups(second)
    scripts = one.keys() & other.keys()
    return bool(scripts) and not any(_is_one_name(one[key], other[key]) for key in scripts)


def _is_one_name(first: list[str], second: list[str]) -> bool:
    """In any order, and with or without initials, middle names and titles."""
    fewer, more = sorted((first, second), key=len)
    return "".join(first) == "".join(second) or all(
        any(word in (other, other[0]) or other == word[0] for other in more) for word in fewer
    )


def _births_differ(first: datetime.date | None, second: datetime.date | None) -> bool:
    """Anonymisers keep the year, or the year and the month, and write 1 for the rest."""
    if not (first and second):
        return False
    return not any(
        one in (other, other.replace(day=1), other.replace(month=1, day=1))
        for one, other in ((first, second), (second, first))
    )
