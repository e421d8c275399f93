"""The dates that a spreadsheet makes of what was typed, as when 1/2 becomes 2-Jan."""

import re

DAY = r"(?:0?[1-9]|[12]\d|3[01])"
TIME = r"(?:[ t]\d\d?:\d\d.*)?"
IN_DIGITS = re.compile(
    rf"(?:\d{{4}}([-/.]){DAY}\1{DAY}|{DAY}([-/.]){DAY}\2(?:\d\d){{1,2}}|\d+月\d+日){TIME}"
)
IN_WORDS = re.compile(rf"(?:\d\d?[-/. ]+)?([^\W\d]{{3,}})(?:[-/., ]+\d{{1,4}}){{0,2}}\.?{TIME}")
MONTHS = (
    "january february march april may june july august september october november december "
    "januar februar märz mrz mai juni juli oktober dezember "
    "janvier février mars avril juin juillet août décembre enero abril agosto diciembre"
)


def is_date(text: str) -> bool:
    text = text.lower()
    if (found := IN_WORDS.fullmatch(text)) and any(map(str.isdigit, text)):
        return any(month.startswith(found[1]) for month in MONTHS.split())
    return bool(IN_DIGITS.fullmatch(text))
