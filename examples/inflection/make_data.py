"""Prints the nouns of an invented language as UniMorph would: lemma, form and tags, with tabs between."""

import itertools
import random

LEMMAS, FORMS_EACH = 400, 3
# A, O and U are a, o and u after a stem with back vowels, and otherwise ä, ö and y.
CASES = {"NOM": "", "GEN": "n", "ACC": "tA", "DAT": "lOn", "ABL": "stU", "ESS": "nA"}
WEAK_CASES = {"GEN", "DAT", "ABL"}
WEAK_GRADE = {"kk": "k", "pp": "p", "tt": "t", "k": "g", "p": "v", "t": "d", "nt": "nn", "mp": "mm"}


def stem(rng: random.Random) -> list[str]:
    """Consonants and vowels in turn, for two to four syllables. The vowels e and i are neutral."""
    vowels = rng.choice(["aouei", "äöyei"])
    sounds = [rng.choice("ptkmnslrvhj"), rng.choice(vowels)]
    for _ in range(rng.randint(1, 3)):
        sounds += [rng.choice([*WEAK_GRADE, *"mnslrh"]), rng.choice(vowels)]
    return sounds


def inflect(sounds: list[str], case: str, number: str) -> str:
    *front, consonant, vowel = sounds
    if case in WEAK_CASES:  # Consonant gradation.
        consonant = WEAK_GRADE.get(consonant, consonant)
    if number == "PL":  # Reduplication of the first syllable.
        front = front[:2] + front
    harmony = str.maketrans("AOU", "aou" if set(sounds) & set("aou") else "äöy")
    return "".join([*front, consonant, vowel, CASES[case].translate(harmony)])


def main() -> None:
    rng = random.Random(0)
    stems: dict[str, list[str]] = {}
    while len(stems) < LEMMAS:
        sounds = stem(rng)
        stems["".join(sounds)] = sounds
    cells = list(itertools.product(CASES, ["SG", "PL"]))
    for lemma, sounds in stems.items():
        for case, number in rng.sample(cells, FORMS_EACH):
            print(lemma, inflect(sounds, case, number), f"N;{case};{number}", sep="\t")


if __name__ == "__main__":
    main()
