"""What can go wrong between a name and its bytes. Every error here is an `OSError`."""

import re


class CacheError(OSError):
    """The base of this package's errors."""


class NotFoundError(CacheError, FileNotFoundError):
    """There is no such file."""


class FolderError(CacheError, IsADirectoryError):
    """The address names a folder, not a file."""


class AccessDeniedError(CacheError, PermissionError):
    """The file may not be read with these credentials."""


class NetworkError(CacheError, ConnectionError):
    """The server could not be reached, or kept failing."""


class OfflineError(NetworkError):
    """The Hub is switched off, and these bytes are not on this machine."""


class FileChangedError(CacheError):
    """The file is no longer the version that was opened."""

    @classmethod
    def of(cls, label: str) -> "FileChangedError":
        return cls(f"{label} changed after it was opened. Open it again to read the new version.")


class OutOfRangeError(CacheError):
    """A read starts at or beyond the end of the file."""


class InconsistentFileError(CacheError):
    """The fetched blocks disagree about where the file ends."""


class WaitTimeoutError(CacheError, TimeoutError):
    """Another reader's fetch took too long."""


class DownloadLimitError(CacheError):
    """The file can only be downloaded whole, and is too large for that."""


class MissingDriverError(CacheError):
    """The package that reads this kind of URL is not installed."""


def redact(url: str) -> str:
    """A URL without its user, password and query, where secrets travel. A path is unchanged."""
    if "://" not in url:
        return url
    # After a colon that no port follows comes a password, even one with an unescaped / or ?.
    without_user = re.sub(r"(?<=://)([^/?#]*@|[^/?#:\[]*:(?!\d*([/?#]|$)).*@)", "", url)
    return re.split(r"[?#]", without_user)[0]
