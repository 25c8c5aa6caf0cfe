"""BLEU's and chrF's statistics are counted here, and must be sacrebleu's to the last count."""

from itertools import zip_longest

import pytest
from hypothesis import given
from hypothesis import strategies as st
from rapidfuzz.distance import Levenshtein
from sacrebleu.metrics import BLEU, CHRF

from s2sbench.data.tokenizers import Words
from s2sbench.measure.accuracy import References
from s2sbench.plugins.text_metrics import Bleu, Chrf

PIECES = {
    "13a": ["a", "b", "ab", "a b", " ", " ", ".", ",", "1", "-", "&amp;", "<skipped>", "'", "é", "😀", "\t"],
    "zh": ["今天", "天", "下雨", "。", "1", ".", " "],
    "char": ["あ", "あい", "오늘", "a", " ", "."],
}


@pytest.mark.parametrize("script", PIECES)
@given(data=st.data())
def test_each_sentences_statistics_equal_sacrebleus(script, data):
    texts = st.lists(st.sampled_from(PIECES[script]), max_size=14).map("".join)
    sentences = data.draw(st.lists(st.tuples(texts, st.lists(texts, min_size=1, max_size=3)), min_size=1))
    outputs, references = zip(*sentences, strict=True)
    streams = list(zip_longest(*references))
    for ours in (Bleu(), Chrf()):
        ours.prepare(references, str.split)
        theirs = CHRF()
        if isinstance(ours, Bleu):
            theirs = BLEU(tokenize=ours.scorer.tokenizer_signature, force=True)
        for texts in (outputs, [group[-1] for group in references]):
            expected = theirs._extract_corpus_statistics(texts, streams)
            assert ours.all_statistics(texts, references).tolist() == expected
        assert str(ours.scorer.get_signature()) == str(theirs.get_signature())


@given(
    st.lists(st.text("ab ,'.é\u0301«", min_size=1, max_size=12).map(Words().clean), min_size=2, max_size=2)
)
def test_token_error_counts_the_tokenizers_own_tokens(texts):
    output, reference = map(Words().split, texts)
    found = References([("a", texts[1])], Words()).statistics(texts[:1], ["token_error"])
    assert found["token_error"].tolist() == [[Levenshtein.distance(output, reference), len(reference)]]
