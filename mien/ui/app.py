"""Builds the Gradio app from its panels, and serves it."""

import os
import signal
import threading

import gradio as gr
from starlette.middleware import Middleware

from annotate.backup.backends import create_backup_backend
from emotion_core.results.web import SHARED_STYLE_PATH
from emotion_core.storage.workspace import Workspace
from mien.server.access import AccessMiddleware
from mien.server.api import add_endpoints
from mien.server.context import Server, is_loopback
from mien.server.memory import configure_allocator
from mien.server.password import create_auth_options
from mien.server.routes import STATIC_DIRECTORY, create_file_routes
from mien.server.uploads import create_upload_routes
from mien.ui import footer, label_tab, live_tab, photo_tab, video_tab, workspace_panel
from mien.ui.panel import create_panel

_CACHE_LIFETIME_S = 3600
_TABS = {"Live": live_tab, "Video": video_tab, "Label": label_tab, "Photo": photo_tab}


def build_blocks(server: Server) -> gr.Blocks:
    with gr.Blocks(
        title="Mien",
        analytics_enabled=False,
        fill_width=True,
        delete_cache=(_CACHE_LIFETIME_S, _CACHE_LIFETIME_S),
    ) as blocks:
        create_panel(server, "workspace", workspace_panel.ACTIONS)
        with gr.Tabs(elem_id="tabs"):
            for title, tab in _TABS.items():
                with gr.Tab(title):
                    create_panel(server, title.lower(), tab.ACTIONS)
        create_panel(server, "notice", footer.ACTIONS)
    add_endpoints(blocks, server)
    blocks.space_id = None  # otherwise Gradio adds a badge that calls the Hub and Google Fonts
    return blocks


def launch(host: str | None = None, port: int | None = None) -> None:
    """Serve the app until Ctrl-C or SIGTERM."""
    host = host or os.environ.get("GRADIO_SERVER_NAME", "127.0.0.1")
    is_private = is_loopback(host) and "SPACE_ID" not in os.environ
    configure_allocator(is_shared=not is_private)
    server = Server(Workspace.default(), is_private, create_backup_backend())
    if server.backups:
        server.backups.start()
    fonts = ["Inter", "ui-sans-serif", "system-ui", "sans-serif"]
    blocks = build_blocks(server)
    blocks.launch(
        server_name=host,
        server_port=port,
        theme=gr.themes.Base(primary_hue="indigo", neutral_hue="slate", font=fonts),
        css_paths=[*sorted(STATIC_DIRECTORY.rglob("*.css")), SHARED_STYLE_PATH],
        favicon_path=STATIC_DIRECTORY / "icon.svg",
        footer_links=[],
        max_file_size=server.get_limits(is_private).upload_bytes,
        run_history=False,
        enable_monitoring=False,
        ssr_mode=False,
        prevent_thread_lock=True,
        app_kwargs={
            "routes": create_file_routes(server.links) + create_upload_routes(server),
            "middleware": [Middleware(AccessMiddleware)],
        },
        **create_auth_options(),
    )
    for target in (server.preload_models, server.run_cleanup_loop):
        threading.Thread(target=target, daemon=True).start()
    if threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the final sync runs
    try:
        blocks.block_thread()
    finally:
        server.jobs.cancel_all()
        if server.backups:
            server.backups.sync_backups()
