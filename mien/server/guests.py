"""The allowlist of what a guest may do in the host's workspace: view, label and download.

The Live and Photo tabs are not listed, because they always use the guest's own workspace.
"""

GUEST_ACTIONS = {
    "video": {
        "get_library", "get_overview", "get_timeline", "list_frames", "get_adjacent_time",
        "get_still", "prepare_playback", "prepare_download", "list_events", "get_event",
        "get_job_status", "cancel_job",
    },
    "label": {
        "list_sources", "begin_round", "list_candidates", "get_stills", "get_event_frames",
        "get_run_frames", "add_event", "save_answers", "get_label_counts", "get_agreement",
        "get_unit_suggestion", "preview_split", "start_export", "get_job_status", "cancel_job",
    },
}  # fmt: skip
GUEST_LANES = ("analysis", "playback", "overlay", "tables")  # whose jobs a guest may poll
HOST_ONLY_MESSAGE = "only the person who invited you can do that here"
