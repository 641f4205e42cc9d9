"""Files from the Hugging Face hub."""

from pathlib import Path

from edgekiln.errors import ModelError

SCHEME = "hf://"


def download(repo: str, filename: str) -> Path:
    """Return the local copy of a hub file. The network is used only if there is none yet."""
    import huggingface_hub  # Slow to import, and most runs never need it.

    try:
        cached = huggingface_hub.try_to_load_from_cache(repo, filename)
        if isinstance(cached, str):
            return Path(cached)
        return Path(huggingface_hub.hf_hub_download(repo, filename))
    except Exception as error:  # The client and its transports share no narrower base.
        reason = str(error).strip().partition("\n")[0] or type(error).__name__
        raise ModelError(f"cannot download {SCHEME}{repo}/{filename}: {reason}") from error


def resolve(url: str) -> Path:
    """Return the local copy of `hf://owner/repo/path/to/file`."""
    parts = url.removeprefix(SCHEME).split("/")
    if not url.startswith(SCHEME) or len(parts) < 3 or {"", ".", ".."} & set(parts):
        raise ModelError(f"{url!r} is not of the form {SCHEME}owner/repo/path/to/file")
    return download("/".join(parts[:2]), "/".join(parts[2:]))
