"""`paceline watch`"""

from typing import Any

from paceline.cli.flags import PathText


def watch(folder: PathText = ".", /, *, port: str | None = None, host: str = "127.0.0.1") -> None:
    """Show runs, profiles and recordings in a browser, live.

    Example: paceline watch runs

    Args:
        folder: Where to look for them, also for those that start later. Default: this folder.
        port: Default: 7223, or the next that is free. 0 takes any.
        host: The address to listen on, such as 0.0.0.0 in a container. With any but 127.0.0.1,
            the token in the printed address is required.
    """
    from paceline.viewer.serving import watch as serve

    options: dict[str, Any] = {"port": port, "host": host}
    serve(folder, **options)
