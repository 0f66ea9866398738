"""One spelling for each word, in languages with rules of their own and in damaged text."""

import babel
import pyarrow as pa
import pytest
import stopwordsiso

from mist_dist.corpus.ragged import to_lists
from mist_dist.corpus.text.content_words import KEPT
from mist_dist.corpus.text.spelling import fold
from mist_dist.corpus.text.stop_words import LANGUAGES, stop_list
from mist_dist.corpus.text.tokenizer import spelt_as_words, tokenize
from mist_dist.settings.data import DataSettings


def words(text, language):
    found = tokenize(pa.array([text]), DataSettings(language=language))
    return to_lists(found.words.take(found.codes), found.offsets)[0].as_py()


@pytest.mark.parametrize(
    ("language", "text", "expected"),
    [
        ("th", "ตำรวจกำลังทำงานในอำเภอ", "ตำรวจ กำลัง ทำงาน อำเภอ"),
        ("none", "ຄຳ ໜັງສື", "ຄຳ ໜັງສື"),
        ("tr", "IŞIK Irak'ın İstanbul KIRMIZI ışık", "ışık ırak istanbul kırmızı ışık"),
        ("en", "IRAQ İstanbul", "iraq istanbul"),
        ("el", "ΠΌΛΕΜΟΣ είναι πόλεμος", "πόλεμος πόλεμος"),
        ("lt", "Įstatymas tačiau už įstatymas", "įstatymas įstatymas"),
        ("hy", "Երևան Երեւան ինչո՞ւ", "երևան երևան ինչու"),
        ("ga", "na hÉireann tSráid nAthair nathair", "éireann sráid athair nathair"),
        ("ro", "ţară și țară Bucureşti", "țară țară bucurești"),
        ("uk", "сім’я сімʼя сім'я", "сім'я сім'я сім'я"),
        ("fa", "كتاب کتاب ايـران", "کتاب کتاب ایران"),
        ("de", "STRAẞE Straße", "straße straße"),
        ("ca", "coŀlegi col·legi", "col·legi col·legi"),
        ("nl", "Ĳsselmeer", "ijsselmeer"),
        ("it", "Quest'estate tutt'Italia vent'euro dell'Unione", "estate italia euro unione"),
        ("en", "O'Brien's Qur'an students’ tenant'll", "o'brien qur'an students tenant"),
        (
            "en",
            "govern-\nment unem-\r\n  ployment Regie\xad\nrung",
            "government unemployment regierung",
        ),
        ("en", "Anglo-\nSaxon micro-\nand macro", "anglo saxon micro macro"),
        (
            "en",
            r"news:\n\nflood river\nrainfall\r\nNurses\ttariff",
            "news flood river rainfall nurses tariff",
        ),
        ("en", r"\nabla loss \textbf{tax} \times C:\temp\new", "loss tax"),
        ("en", r"caf\u00e9 caf\xc3\xa9 caf&eacute; &lt;b&gt;nation&#39;s", "café café café nation"),
    ],
)
def test_words(language, text, expected):
    assert words(text, language) == expected.split()


@pytest.mark.parametrize(
    ("typed", "language"), [("ตำรวจ", "th"), ("IŞIK", "tr"), ("Ｔａｘ", "en"), ("Obama’s", "en")]
)
def test_a_question_is_spelt_as_the_text_was(typed, language):
    assert spelt_as_words([typed], DataSettings(language=language)) == words(typed, language)


@pytest.mark.parametrize(
    ("language", "kept", "dropped"),
    [
        ("ru", "россия война страна деньги работа женщина", "который очень потому"),
        ("ms", "malaysia ekonomi kerajaan minyak polis wanita", "yang dengan kerana bahawa"),
        ("no", "arbeid folk makt", "ikke også"),
        ("fa", "مردم حق", "این برای"),
        ("ko", "아이 전자", "그리고"),
        ("bg", "живот новина", "защото"),
        ("vi", "nhà người", "những"),
    ],
)
def test_stop_lists_keep_content_words(language, kept, dropped):
    assert words(f"{kept} {dropped}", language) == kept.split()


def test_every_correction_names_a_listed_word():
    for language, kept in KEPT.items():
        listed = set(map(fold, stopwordsiso.stopwords(language))) | {"grație"}
        assert set(fold(kept).split()) - listed == set(), language


def test_no_list_holds_the_name_of_a_country_or_of_a_currency():
    """CLDR's names, in each list's own language, are a source apart from the corrections."""
    for language in LANGUAGES:
        locale = babel.Locale.parse({"tl": "fil"}.get(language, language))
        names = {fold(name) for name in [*locale.territories.values(), *locale.currencies.values()]}
        assert {name for name in names & stop_list(language) if len(name) > 4} == set(), language
