"""Opens analyses through a cache, because a page sends many requests about each one."""

from emotion_core.errors import MienError
from emotion_core.results.analysis import Analysis
from emotion_core.storage.analysis_store import find_state_path
from emotion_core.storage.cache import PathCache
from mien.server.context import RequestContext

_analyses = PathCache[Analysis](24)


def open_analysis(context: RequestContext, analysis_id: str) -> Analysis:
    directory = context.workspace.get_analysis_directory(analysis_id)
    if not (state_path := find_state_path(directory)):
        raise MienError("this analysis is no longer in the workspace")
    mtime_ns = state_path.stat().st_mtime_ns
    return _analyses.get(directory, mtime_ns, lambda: Analysis(directory, context.workspace))
