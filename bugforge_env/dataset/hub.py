"""Downloads dataset files from the Hugging Face Hub into its local cache."""

from pathlib import Path

from bugforge_env.errors import InputError


def download_files(repository: str, pattern: str) -> list[Path]:
    """Return the local paths of the files of the dataset `repository` that match the glob `pattern`.

    Raises:
        InputError: If the download fails or no file matches.
    """
    from huggingface_hub import snapshot_download  # slow to import

    hint = "download the files manually and pass their paths in the dataset options"
    try:
        directory = snapshot_download(repository, repo_type="dataset", allow_patterns=pattern)
    except Exception as error:  # the Hub client's exceptions have no common base class, and vary by version
        reason = str(error).strip().partition("\n")[0] or type(error).__name__
        raise InputError(f"cannot download {repository} ({reason}): {hint}") from error
    if files := sorted(Path(directory).glob(pattern)):
        return files
    raise InputError(f"{repository} holds no file that matches {pattern}: {hint}")
