import numpy as np
import pytest

from mist_dist.corpus.vocabulary import Vocabulary
from mist_dist.errors import InputError
from mist_dist.model.start.embeddings import read_embeddings

VOCABULARY = Vocabulary.of(["obama", "at", "Senate", "new york", "rare"], np.ones(5), np.ones(5))


@pytest.mark.parametrize("header", ["", "7 2\n"])
def test_a_word_takes_its_own_vector_or_that_of_another_case(tmp_path, header):
    lines = ["Obama 1.0 0", "AT 9.0 9", "at name@domain.com 7.0 7", ". . . 5.0 5", "at 2.0 0"]
    (tmp_path / "v.txt").write_text(header + "\n".join([*lines, "senate 3.0 0", "New_York 4.0 0 "]))
    words, vectors = read_embeddings(str(tmp_path / "v.txt"), VOCABULARY, 1)
    assert words.tolist() == [0, 1, 2, 3]
    assert (vectors[:, 0] / vectors[3, 0]).tolist() == pytest.approx([-1, -1 / 3, 1 / 3, 1])


@pytest.mark.parametrize("line", ["at 0.5", "at 0.5 0.5 0.5", "at one two"])
def test_a_line_of_another_length_is_refused(tmp_path, line):
    (tmp_path / "v.txt").write_text(f"obama 0.1 0.2\n{line}\n")
    with pytest.raises(InputError, match="same count of numbers"):
        read_embeddings(str(tmp_path / "v.txt"), VOCABULARY, 1)
