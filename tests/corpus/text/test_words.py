import unicodedata

import pyarrow as pa
import pytest
from corpus_views import read
from hypothesis import given, settings
from hypothesis import strategies as st

from mist_dist.corpus.ragged import to_lists
from mist_dist.corpus.read.sources import InMemory
from mist_dist.corpus.text.tokenizer import tokenize
from mist_dist.errors import InputError
from mist_dist.settings.data import DataSettings


def words(*texts, **options):
    return [tokens for _, _, tokens in read(InMemory(texts, [0] * len(texts)), **options)]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("The State of the World: information research", "state world information research"),
        ("In 1990 the 21st x-ray cost $5.5bn, i.e. 3%", "ray cost"),
        ("The nation’s U.S. troops won't leave.Taxes rise", "nation u.s troops leave taxes rise"),
        ("COVID-19, G20, 3D and snake_case", "covid g20 3d snake_case"),
        ("<p>Trade &amp; oil</p> https://a.org/x?y=1 me@a.org \\emph{tax}", "trade oil tax"),
        ("ﬁnance ＴＡＸ Acme™ eco\u00adnomy\u00a0jobs 😀", "finance tax acme economy jobs"),
        ("L'état de la France et l’économie qu'elle veut", "état france économie veut"),
        ("El trabajo de los españoles y la paz en el mundo", "trabajo españoles paz mundo"),
        ("Мы говорим о мире и о войне", "говорим мире войне"),
        ("भारत की सरकार और जनता", "भारत सरकार जनता"),
        ("我が国の経済は回復しております。", "我が国 経済 回復"),
        ("中国的经济和文化正在发展。", "中国 经济 文化 发展"),
        ("災害に対し、対話を通じて支援します。（拍手）", "災害 対話 支援"),
        ("Debemos proteger la paz, y quiero decirlo tantas veces", "proteger paz decirlo"),
        ("Call :c:func:`malloc` or :mod:`asyncio`", "call malloc asyncio"),
        ("war war war", "war war war"),
    ],
)
def test_words(text, expected):
    assert words(text) == [expected.split()]


def test_composed_and_decomposed_accents_are_one_word():
    assert words(f"Été {unicodedata.normalize('NFD', 'été')}", language="none") == [["été", "été"]]


def test_each_document_loses_the_stop_words_of_its_own_language():
    english = "The war is over and the son of a man will die in his car"
    french = "Nous présentons dans cet article une méthode pour les langues, car son corpus manque"
    german = "Der Krieg war lang und die Armee ist nicht mehr in der Stadt"
    expected = [
        ["war", "son", "man", "die", "car"],
        ["présentons", "article", "méthode", "langues", "corpus", "manque"],
        ["krieg", "armee", "stadt"],
    ]
    assert words(english, french, german, *[english] * 5)[:3] == expected
    assert words(english, french, german, *[german] * 5)[:3] == expected


def test_short_texts_take_the_language_of_the_corpus():
    assert words("Der Krieg war lang und die Armee ist fort", "die Stadt")[1] == ["stadt"]


def test_stop_word_settings():
    text = "the war und peace"
    assert words(text, language="none") == [["the", "war", "und", "peace"]]
    assert words(text, language="de") == [["the", "peace"]]
    assert words(text, language="en", stop_words=["Peace"], keep_words=["the"]) == [
        ["the", "war", "und"]
    ]
    with pytest.raises(InputError, match=r"data.language must be .*not 'english'"):
        words(text, language="english")


def test_phrases_cross_no_stop_word_punctuation_or_document():
    found = words("Foreign trade-deficit of China, tariffs", "oil prices", phrases=3)
    assert found == [
        [
            *("foreign", "foreign trade", "foreign trade deficit", "trade", "trade deficit"),
            *("deficit", "china", "tariffs"),
        ],
        ["oil", "oil prices", "prices"],
    ]


def test_token_lists_are_untouched():
    assert words(["The", "a", "1", "New York", None], ("é",)) == [
        ["The", "a", "1", "New York"],
        ["é"],
    ]


def test_limits(monkeypatch):
    assert words("war " + "x" * 101) == [["war"]]
    with pytest.raises(InputError, match="1,001 bytes, and the limit is 1,000"):
        words(["x" * 1001])
    monkeypatch.setattr("mist_dist.corpus.text.rows.MOST_DOCUMENT_BYTES", 10)
    with pytest.raises(InputError, match="document 1 has 13 bytes, and the limit is 10"):
        words("war", "war and peace")


PARTS = [
    " ",
    "\n",
    "\r",
    "\0",
    ".",
    "'",
    "-",
    "_",
    "<",
    "war",
    "the",
    "é",
    "\u0301",
    "经济",
    "\u2028",
]


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.lists(st.text() | st.lists(st.sampled_from(PARTS)).map("".join), min_size=1, max_size=4))
def test_a_text_gives_the_same_words_in_any_company(texts):
    def split(column):
        found = tokenize(column, DataSettings(language="en,auto", phrases=2))
        assert len(found.words.unique()) == len(found.words) and (found.starts >= 0).all()
        assert set(found.offsets) <= set(found.sentences)
        return to_lists(found.words.take(found.codes), found.offsets).to_pylist()

    column = pa.array(texts, pa.string())
    assert split(column) == [split(column.slice(row, 1))[0] for row in range(len(texts))]
