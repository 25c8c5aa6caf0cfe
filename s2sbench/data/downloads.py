"""Public data files: found under $S2SBENCH_DATA, or downloaded to the user's cache."""

import hashlib
import os
from pathlib import Path

from s2sbench.errors import UsageError

_RAW = "https://raw.githubusercontent.com"
_SCAN = f"{_RAW}/brendenlake/SCAN/c4b756cbc010d75c912f16c42c8f15dc6b7e6c8f"
_CNTK = f"{_RAW}/microsoft/CNTK/0ba41da07b9cef9e25c80777f48dbf0c041bbeee"
_G2P = f"{_RAW}/sigmorphon/2021-task1/821bcdece5a47820872215969f275004b0abe80c/data"
_FOLDERS = {  # By a part of the file's path.
    "tatoeba": f"{_RAW}/modelexlab/data/adddaf33ac35572bcfeb421efec29435e7ea9332",
    "multi30k": f"{_RAW}/multi30k/dataset/a3d2e0d26b56f3846f66a952536ffed4e401d05a/data/task1/tok",
    "cmudict": f"{_CNTK}/Examples/SequenceToSequence/CMUDict/Data",
    "simple": f"{_SCAN}/simple_split",
    "length": f"{_SCAN}/length_split",
    "addprim": f"{_SCAN}/add_prim_split",
    "g2p/low": f"{_G2P}/low",
    "g2p/medium": f"{_G2P}/medium",
}


def _sha256(name: str) -> str:
    lines = Path(__file__).with_name("SHA256SUMS").read_text("ascii").splitlines()
    return {file: digest for digest, file in map(str.split, lines)}[name]


def address(name: str) -> str:
    return next(f"{url}/{Path(name).name}" for part, url in _FOLDERS.items() if part in name)


def fetch(name: str) -> Path:
    """The path of a public file, whose hash has been checked."""
    root = os.environ.get("S2SBENCH_DATA")
    if root and (path := Path(root, name)).is_file():
        if hashlib.sha256(path.read_bytes()).hexdigest() != _sha256(name):
            raise UsageError(f"{path} is not the published file: its hash differs. Fetch {address(name)}.")
        return path

    import pooch

    path = Path(pooch.os_cache("s2sbench"), name)
    try:
        return Path(pooch.retrieve(address(name), _sha256(name), fname=path.name, path=path.parent))
    except (OSError, ValueError) as error:
        cause = "its hash is wrong" if "hash" in str(error) else type(error).__name__
        raise UsageError(
            f"could not download {address(name)} ({cause}). Save it as {path}, "
            f"or as {name} in a folder named by $S2SBENCH_DATA."
        ) from error
