"""`paceline watch`"""

from typing import Any

from paceline.cli.flags import PathText


def watch(folder: PathText = ".", /, *, port: str | None = None, host: str = "127.0.0.1") -> None:
    """Show runs, profiles and recordings in a browser, live.

    Example: paceline watch runs

    Args:
        folder: The folder to search, also for runs that start later. Default: the current folder.
        port: The port to listen on. 0 picks any free port. Default: 7223, or the next free one.
        host: The address to listen on, such as 0.0.0.0 in a container. With any address but the
            default, 127.0.0.1, a browser needs the token in the printed URL.
    """
    from paceline.viewer.serving import watch as serve

    options: dict[str, Any] = {"port": port, "host": host}
    serve(folder, **options)
