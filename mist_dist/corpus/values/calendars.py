"""The names of months, weekdays and halves of the day in other languages, which ICU supplies."""

import re
from datetime import date
from functools import cache

from dateutil.parser import parserinfo

# Where two spell a word alike, the first wins. Croatian is left out: its listopad is October.
LANGUAGES = "es fr de it pt nl sv da nb fi pl cs sk ro hu ca el ru uk bg tr id ms he ar hi"
FILLERS = (
    r" (?:del?|um|à|às|alle|a las?|om|klo?\.?|в|о) |(?<=\d)(?:er|º|o)\b"
    r"| (?:[гр]\.|Uhr|uur)(?= |,|$)"
    r"|[(（][月火水木金土日월화수목금토일][)）]|(?:星期|周)[一二三四五六日天]|.(?:曜日|요일)"
)
HALVES = {"上午": "AM", "午前": "AM", "오전": "AM", "下午": "PM", "午後": "PM", "오후": "PM"}
ENGLISH = parserinfo()


def in_english(text: str) -> str:
    """A date such as "martes, 3 de marzo de 2020" in words that dateutil knows."""

    def translate(word: re.Match[str]) -> str:
        name = word[0].lower()
        english = ENGLISH.month(name) or ENGLISH.weekday(name) is not None or ENGLISH.ampm(name)
        return word[0] if english or ENGLISH.jump(name) else _names().get(name, word[0])

    text = re.sub(rf"({'|'.join(HALVES)}) ?([\d:]+)", lambda m: f" {m[2]} {HALVES[m[1]]}", text)
    text = re.sub(r"\b([ap])\. ?m\.", r"\1m", re.sub(FILLERS, " ", text))
    text = re.sub(r"(?i)^mar\b\.?,? (?=\d+ [^\W\d])|-feira\b", "", text)  # mardi, martes, martedì
    return re.sub(r"[^\s\d.,:/()+-]+", translate, text).strip(" .,")


@cache
def _names() -> dict[str, str]:
    """Each month's English name, and nothing for a weekday, which the date implies."""
    from icu4py.messageformat import MessageFormat

    def spelt(language: str, codes: list[str], day: date) -> list[str]:
        names = MessageFormat(" ".join(f"{{day,date,{code}}}" for code in codes), language)
        return re.findall(r"[^\s\d.,-]{2,}", names.format({"day": day}).lower())

    names: dict[str, str] = {}
    for language in reversed(LANGUAGES.split()):
        for day in range(1, 8):
            names |= dict.fromkeys(spelt(language, ["EEEE", "EEE"], date(2001, 1, day)), "")
    for language in reversed(LANGUAGES.split()):
        for month, (english, *_) in enumerate(ENGLISH.MONTHS, 1):
            words = spelt(language, ["MMMM", "LLLL", "MMM"], date(2001, month, 15))
            names |= {word: english for word in words if len(word) > 2}
    return names
