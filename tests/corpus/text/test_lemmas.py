import pytest

from mist_dist import Mist
from mist_dist.errors import InputError


def vocabulary(texts, **data):
    settings = {f"data.{key}": value for key, value in data.items()}
    model = Mist(2, epochs=0.1, min_df=1, settings=settings)
    return model.fit(texts * 3, range(len(texts) * 3))


@pytest.mark.parametrize(
    ("language", "texts", "expected"),
    [
        ("en", ["Mice chased tariffs", "the mouse chases a tariff"], "chase mouse tariff"),
        ("de", ["Häuser und Kinder", "das Haus des Kindes"], "haus kind"),
        ("ru", ["войны и налоги", "война без налогов"], "война налог"),
        ("es", ["impuestos y las naciones", "impuesto de la nación"], "impuesto nación"),
        ("ko", ["정부가 예산을", "정부는 예산이"], "예산 정부"),
    ],
)
def test_inflections_count_as_one_word(language, texts, expected):
    model = vocabulary(texts, language=language, lemmas=True)
    assert sorted(model.vocabulary_) == expected.split()
    assert len(model.word_trajectory(texts[0].split()[0], at=1)) == 1  # as it was written


def test_a_language_without_a_dictionary_is_named():
    with pytest.raises(InputError, match=r"no dictionary for data\.language=none"):
        vocabulary(["red apples", "green pears"], language="none", lemmas=True)


def test_a_chinese_name_is_found_whole_among_phrases():
    model = vocabulary(["温家宝访问德国", "记者采访温家宝"], language="zh", phrases=3)
    assert "温家宝" in model.vocabulary_
