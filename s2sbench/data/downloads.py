"""Public data files: found under $S2SBENCH_DATA, or downloaded to the user's cache."""
# ruff: noqa: E501

import hashlib
import os
from pathlib import Path

from s2sbench.errors import UsageError

_RAW = "https://raw.githubusercontent.com"
_SCAN = f"{_RAW}/brendenlake/SCAN/c4b756cbc010d75c912f16c42c8f15dc6b7e6c8f"
_CNTK = f"{_RAW}/microsoft/CNTK/0ba41da07b9cef9e25c80777f48dbf0c041bbeee"
_FOLDERS = {  # By a part of the file's path.
    "tatoeba": f"{_RAW}/modelexlab/data/adddaf33ac35572bcfeb421efec29435e7ea9332",
    "multi30k": f"{_RAW}/multi30k/dataset/a3d2e0d26b56f3846f66a952536ffed4e401d05a/data/task1/tok",
    "cmudict": f"{_CNTK}/Examples/SequenceToSequence/CMUDict/Data",
    "simple": f"{_SCAN}/simple_split",
    "length": f"{_SCAN}/length_split",
    "addprim": f"{_SCAN}/add_prim_split",
}
_SHA256 = {
    "cmudict/cmudict-0.7b.test": "ece787fd3d88c7b130d43e7c2307ac11e6dfb4c052d661c37808ec7ed1df8574",
    "cmudict/cmudict-0.7b.train": "7f8789a979b1fed9c36b6c5448f162ce3e458f50f4e0c2d68e50a4f172fb0b2b",
    "multi30k/test_2016_flickr.lc.norm.tok.de": "c6a33d39d48f9f510de147651316cd9d918e09ad0219df734a2f16b6baccacc4",
    "multi30k/test_2016_flickr.lc.norm.tok.en": "5b7f32627cf99eced828311b955dae9800bb52bc8b91cf8b6526829e605b29d2",
    "multi30k/test_2016_flickr.lc.norm.tok.fr": "1463bd5960f9bfe098ec3cd752d3df0c49c84dc646fb518964a29232658cd836",
    "multi30k/train.lc.norm.tok.de": "cb5a23529b65ec2061f1dc446192a9c37382b63cc75f81a0be59d34894b3a505",
    "multi30k/train.lc.norm.tok.en": "08925f8e0572bcd5a006702fc5fe20e2d77c6917d4eebd576fc20de6693c2119",
    "multi30k/train.lc.norm.tok.fr": "8fa41bb718412bcb7c5dfa58603842810a01543eae86a51279f9886b901266e1",
    "multi30k/val.lc.norm.tok.de": "97232bd273eceb7207f689527386a97e4be2616b18ada47576bdaf96c8ae1f00",
    "multi30k/val.lc.norm.tok.en": "46573ce391ae227f1c72f873392436a20ef18e0a6d518098cfbd70b77c8572ec",
    "multi30k/val.lc.norm.tok.fr": "b303e301aa21fe7822a846b2b3fb2d5a1121ec807cd5b1d006fb7b2b5507168a",
    "scan/tasks_test_addprim_jump.txt": "8147ae2651422c701162e174d9d66158daa57858a26b30317ac61797118ac7a5",
    "scan/tasks_test_length.txt": "0760752ed34a75116ae11dcc1ee17526b7500060da1366540730fa24894d7db3",
    "scan/tasks_test_simple.txt": "1fe1c8f5a19d0dc40e41bab94278f45f66f3dc415a978bd29855a23440610fc6",
    "scan/tasks_train_addprim_jump.txt": "e3c78485692e028eed4205e1b8b3fd0e785ef2c12d45b5b89204dadf5b239e23",
    "scan/tasks_train_length.txt": "b034212dc7cf87ce62f3a067dd6ad49c4d5cd18d51d615d13825516bcb1ebbc2",
    "scan/tasks_train_simple.txt": "941bb8a088c5f53ceff12fde902dc008933cf0c4203cc672c47b5f79d73262dd",
    "tatoeba/fra-eng.zip": "161c93f18da3a7e6df611ed961426613260de8af06ccf8c79c977afe5135ac44",
}


def address(name: str) -> str:
    return next(f"{url}/{Path(name).name}" for part, url in _FOLDERS.items() if part in name)


def fetch(name: str) -> Path:
    """The path of a public file, whose hash has been checked."""
    root = os.environ.get("S2SBENCH_DATA")
    if root and (path := Path(root, name)).is_file():
        if hashlib.sha256(path.read_bytes()).hexdigest() != _SHA256[name]:
            raise UsageError(f"{path} is not the published file: its hash differs. Fetch {address(name)}.")
        return path

    import pooch

    path = Path(pooch.os_cache("s2sbench"), name)
    try:
        return Path(pooch.retrieve(address(name), _SHA256[name], fname=path.name, path=path.parent))
    except (OSError, ValueError) as error:
        cause = "its hash is wrong" if "hash" in str(error) else type(error).__name__
        raise UsageError(
            f"could not download {address(name)} ({cause}). Save it as {path}, "
            f"or as {name} in a folder named by $S2SBENCH_DATA."
        ) from error
