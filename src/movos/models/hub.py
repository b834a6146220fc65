"""Finding pretrained weights."""

from pathlib import Path

from movos.errors import MovosError
from movos.files import file_hash

# True: from the hub. False: a random start. A string: a local file, or the folder of a hub download.
Pretrained = bool | str
_WEIGHTS = "model.safetensors"
# The commit, and the SHA-256 of its weights. Weights that leave out their trunk hold for this one trunk only.
PINNED = {
    "facebook/dinov2-small": (
        "ed25f3a31f01632728cabb09d1542f84ab7b0056",
        "ae1e99fcefd534ed978cdeb8326f08030c96e28b7a81ffcbc98a857c84d14be1",
    ),
    "facebook/sam2.1-hiera-tiny": (
        "de431c4043854a71d8101e17995dfe596bf101a5",
        "48c14467e5cf9e51870511feb72c89688e82dd74523142c0538b663e193ac2a7",
    ),
    "timm/resnet18.a1_in1k": (
        "491b427b45c94c7fb0e78b5474cc919aff584bbf",
        "80c49dee3da4822c009c5a7fe591e9223c5a2cfcf95a4067ca4dfb5a7b89c612",
    ),
    "timm/resnet50.a1_in1k": (
        "767268603ca0cb0bfe326fa87277f19c419566ef",
        "773525d5821de224f8f30c33377b7a795d7863e08522698200d3217d3f2a41bb",
    ),
}


class DownloadError(MovosError):
    """Its advice fits every caller. One that can do without the download adds how."""


def pretrained_file(pretrained: Pretrained, repository: str, filename: str = _WEIGHTS) -> Path:
    """The weights, for a caller that reads them now. Pinned weights that are damaged are downloaded again."""
    if isinstance(pretrained, str):
        given = Path(pretrained).expanduser()
        for path in (given, given / filename):
            if path.is_file():
                return path
        raise MovosError(f"No pretrained weights at {given}. Fix the path, or start from backbone.pretrained=false.")
    path = hub_file(repository, filename)
    if repository in PINNED and filename == _WEIGHTS and file_hash(path) != PINNED[repository][1]:
        path = _download(repository, filename, PINNED[repository][0], is_damaged=True)
    return path


def hub_file(repository: str, filename: str = _WEIGHTS) -> Path:
    """A file in the hub's cache, unread. Its folder is named after its commit."""
    from huggingface_hub import try_to_load_from_cache

    revision = PINNED[repository][0] if repository in PINNED else "main"
    # Looking in the cache first keeps every later start quick, and working offline.
    cached = try_to_load_from_cache(repository, filename, revision=revision)
    return Path(cached) if isinstance(cached, str) else _download(repository, filename, revision)


def _download(repository: str, filename: str, revision: str, is_damaged: bool = False) -> Path:
    from huggingface_hub import constants, hf_hub_download

    try:
        return Path(hf_hub_download(repository, filename, revision=revision, force_download=is_damaged))
    except Exception as error:  # The hub's client raises its HTTP library's errors as well as its own.
        raise DownloadError(
            f"Cannot download {repository} from the Hugging Face hub ({type(error).__name__}), and "
            f"{constants.HF_HUB_CACHE} holds {'a damaged' if is_damaged else 'no'} copy. Connect once, "
            "or set HF_HOME to a folder that a connected machine has filled."
        ) from error
