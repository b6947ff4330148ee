"""`mien serve`."""

from typing import Annotated

from typer import Option


def serve(
    port: Annotated[
        int | None, Option(min=1, max=65535, help="[default: the first free one from 7860]")
    ] = None,
    host: Annotated[str, Option(help="0.0.0.0 accepts remote connections.")] = "127.0.0.1",
) -> None:
    """Serve the web app.

    On a shared server, MIEN_PASSWORD sets a password, MIEN_BACKUP a directory or a private
    dataset for backups of the labels, and MIEN_QUOTA_GB the visitors' disk quota.
    """
    from mien.ui.app import launch

    launch(host, port)
