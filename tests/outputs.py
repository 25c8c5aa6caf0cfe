"""References, and outputs of known quality, for comparisons that need no model."""

import random

WORDS = ["the", "river", "bright", "dog's", "café", "runs", "over", "a", "quiet,", "bridge", "and", "sings"]


def sentences(count, seed=0):
    rng = random.Random(seed)
    return [" ".join([*rng.choices(WORDS, k=rng.randint(4, 9)), "today."]).capitalize() for _ in range(count)]


def damaged(texts, share, seed=0):
    rng = random.Random(f"{share} {seed}")
    return [" ".join(rng.choice(WORDS) if rng.random() < share else w for w in t.split()) for t in texts]


def write(path, lines):
    path.write_text("".join(f"{line}\n" for line in lines), "utf-8")
    return path


def write_suite(folder, names):
    """Test files, and three seeds' outputs of a poor system and of a good one."""
    tests, shares = [], {"poor": 0.5, "good": 0.1}
    for number, name in enumerate(names):
        references = sentences(40, number)
        tests.append(write(folder / f"{name}.tsv", [f"source {i}\t{t}" for i, t in enumerate(references)]))
        for system, share in shares.items():
            for seed in range(3):
                write(folder / f"{system}.{name}.{seed}", damaged(references, share, seed))
    return tests, {system: [folder / f"{system}.{{data}}.{seed}" for seed in range(3)] for system in shares}
