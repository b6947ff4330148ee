"""`mien publish model` and `mien publish space`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Option, Typer, prompt

from mien.cli.console import print_message

if TYPE_CHECKING:
    from pydantic import SecretStr

    from mien.publish.repos import RepoFiles

app = Typer(help="Upload to the Hugging Face Hub.", no_args_is_help=True)

ModelKind = Literal["detector", "face", "identity", "expression", "micro", "caption"]
RepoArgument = Annotated[str, Argument(metavar="OWNER/NAME", help="Created if it does not exist.")]
PublicOption = Annotated[bool, Option("--public", help="Let anyone see it. [default: private]")]
DryRunOption = Annotated[bool, Option("--dry-run", help="Show what would be uploaded, and stop.")]
HubModelOption = Annotated[
    str | None, Option(metavar="REPO[@REVISION]", help="A model on the Hub, or 'shipped'.")
]


@app.command()
def model(
    kind: Annotated[ModelKind, Argument()],
    repo: RepoArgument,
    model: Annotated[
        str | None,
        Option(
            help="A directory, a Hub repo id, a name from the Label tab, 'personal' or 'shipped'."
            " [default: the active model]"
        ),
    ] = None,
    scores: Annotated[
        list[Path] | None,
        Option(help="JSON from `mien evaluate`, for the card. Repeatable. [default: training's]"),
    ] = None,
    public: PublicOption = False,
    dry_run: DryRunOption = False,
) -> None:
    """Upload a model's weights and a card with its scores. Prints OWNER/NAME@COMMIT."""
    from emotion_core.storage.workspace import Workspace
    from mien.publish import model as publishing
    from mien.publish.repos import TargetRepo

    target, workspace = TargetRepo(repo, "model", public), Workspace.default()
    source = publishing.resolve_model(kind, model, workspace)
    model_scores = publishing.load_scores(source, scores or (), workspace)
    files = publishing.collect_model_files(kind, source, target.repo_id, model_scores)
    print_message(f"The {kind} model {source.name}: {', '.join(files)}; {_format_size(files)}.")
    if not model_scores and not publishing.is_shipped(kind, source):
        print_message(
            "Its card has no scores. Save the output of `mien evaluate`, and pass it as --scores."
        )
    if dry_run:
        print(_read_content(files["README.md"]).decode(), end="")
        return
    url, commit = publishing.publish_model(kind, files, target)
    print_message(f"It is at {url}, and is {'public' if public else 'private'}.")
    print(f"{target.repo_id}@{commit}")


@app.command()
def space(
    repo: RepoArgument,
    hardware: Annotated[
        str | None,
        Option(help="cpu-basic, zerogpu, or a paid one such as t4-small. [default: cpu-basic]"),
    ] = None,
    detector_model: HubModelOption = None,
    face_model: HubModelOption = None,
    identity_model: HubModelOption = None,
    expression_model: HubModelOption = None,
    micro_model: HubModelOption = None,
    caption_model: HubModelOption = None,
    backup: Annotated[
        str | None,
        Option(help="For labels: a private dataset repo, or a directory on a mounted bucket."),
    ] = None,
    quota_gb: Annotated[float | None, Option(min=0.1, help="Disk space for uploads.")] = None,
    password: Annotated[
        bool, Option("--password", help="Prompt for the visitors' password, or read MIEN_PASSWORD.")
    ] = False,
    token: Annotated[
        bool,
        Option("--token", help="Prompt for the Space's own Hub token, or read MIEN_SPACE_TOKEN."),
    ] = False,
    public: PublicOption = False,
    dry_run: DryRunOption = False,
) -> None:
    """Create or update a Space that runs the app. Prints its URL."""
    from emotion_core.config import get_config
    from mien.publish.repos import TargetRepo
    from mien.publish.space import SpaceSettings, publish_space
    from mien.publish.space_files import collect_space_files

    target, config = TargetRepo(repo, "space", public), get_config()
    files, untracked_paths = collect_space_files()
    for path in untracked_paths:
        print_message(f"Excluded, since git does not track it: {path}")
    if dry_run:
        print(*files, sep="\n")
        return
    models = {
        "detector": detector_model,
        "face": face_model,
        "identity": identity_model,
        "expression": expression_model,
        "micro": micro_model,
        "caption": caption_model,
    }
    settings = SpaceSettings(
        hardware,
        {kind: name for kind, name in models.items() if name},
        backup,
        quota_gb,
        _read_secret(config.password, "Password for visitors", confirm=True) if password else None,
        _read_secret(config.space_token, "The Space's token").strip() if token else None,
    )
    print(publish_space(files, settings, target))
    print_message(
        f"Uploaded {len(files)} files, {_format_size(files)}."
        f" The Space is {'public' if public else 'private'}; the Hub now builds it."
    )
    if public and expression_model not in (None, "shipped"):
        print_message(
            "Visitors can download a personal model, which holds the expression model's weights."
        )


def _read_secret(configured: "SecretStr | None", label: str, confirm: bool = False) -> str:
    """Secrets are never arguments, which would stay in the shell's history."""
    if configured:
        return configured.get_secret_value()
    return prompt(label, hide_input=True, confirmation_prompt=confirm, err=True)


def _read_content(file: Path | bytes) -> bytes:
    return file if isinstance(file, bytes) else file.read_bytes()


def _format_size(files: "RepoFiles") -> str:
    return f"{sum(len(_read_content(file)) for file in files.values()) / 1e6:.1f} MB"
