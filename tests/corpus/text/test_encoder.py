"""Real encoders. `.ci/run` downloads them first, since tests reach only loopback."""

import sys

import numpy as np
import pandas as pd
import pytest
from huggingface_hub import try_to_load_from_cache

from mist_dist import Mist, load
from mist_dist.cli import main
from mist_dist.corpus.text import encoder
from mist_dist.errors import InputError

SUBJECTS = {
    "en": ["dog cat horse rabbit sheep cow", "bank loan tax debt salary budget"],
    "de": ["Hund Katze Pferd Kaninchen Schaf Kuh", "Kredit Steuer Schulden Gehalt Zinsen Geld"],
}


def downloaded(name):
    name = f"sentence-transformers/{name}"
    if not try_to_load_from_cache(name, "model.safetensors"):
        pytest.skip(f"needs {name} in the Hugging Face cache")
    return name


def corpus(*languages):
    rng = np.random.default_rng(0)
    rows = [
        (" ".join(rng.choice(words.split(), 3, False)), subject)
        for language in languages
        for subject, words in enumerate(SUBJECTS[language])
        for _ in range(40)
    ]
    return pd.DataFrame(rows, columns=["text", "subject"]).assign(time=rng.random(len(rows)))


def test_a_model_remembers_its_encoder_and_places_words_that_it_never_saw(tmp_path):
    corpus("en").to_csv(file := tmp_path / "rows.csv")
    settings = ["model.topics=2", "train.epochs=2", "tracking.enabled=false"]
    settings.append(f"data.encoder={downloaded('all-MiniLM-L6-v2')}")
    assert main(["train", str(file), "--out", str(tmp_path / "run"), *settings]) == 0
    texts = ["dog cat", "puppies and kittens", "bank loan", "mortgage interest payments"]
    dog, puppies, bank, mortgage = load(tmp_path / "run").transform(texts, [0.5] * 4).argmax(1)
    assert dog == puppies != bank == mortgage


def test_one_subject_in_two_languages_is_one_topic():
    rows, name = corpus("en", "de"), downloaded("paraphrase-multilingual-MiniLM-L12-v2")
    shares = Mist(2, epochs=4, settings={"data.encoder": name}).fit_transform(rows)
    assert abs(np.corrcoef(shares.argmax(1), rows["subject"])[0, 1]) > 0.95


def test_a_missing_model_or_extra_says_what_to_do(monkeypatch):
    model = Mist(2, settings={"data.encoder": "nobody/nothing"})
    with pytest.raises(InputError, match=r"cannot load data\.encoder=nobody/nothing\. Give"):
        model.fit(corpus("en"))
    monkeypatch.setitem(sys.modules, "sentence_transformers", None)
    with pytest.raises(InputError, match=r"pip install .*\[encoder\]"):
        encoder.encode_texts(["text"], "nobody/nothing")
