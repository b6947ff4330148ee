"""A workspace's invitation for guest annotators, and the owner of each annotator name.

Only the digest of the invitation's secret is stored, on disk and in backups.
"""

import hashlib
import hmac
import secrets

from pydantic import BaseModel

from annotate.store import LabelStore, open_label_store
from emotion_core.errors import MienError
from emotion_core.results.labels import validate_annotator
from emotion_core.storage.workspace import Workspace

METADATA_KEY = "invitation"
MAX_NAMES = 200
# Stored separately from the invitation, which a restore fills in only where none is stored.
_HOST_NAMES_KEY = "host names"


class Invitation(BaseModel):
    digest: str | None = None  # None once revoked
    # Guest ids by case-folded name. Release 0.1.0 stored None for a name that any guest may claim.
    names: dict[str, str | None] = {}


def create_invitation(workspace: Workspace) -> str:
    """Replace the invitation, and return the new secret."""
    secret = secrets.token_hex(16)
    _replace_invitation(workspace, _hash_secret(secret))
    return secret


def revoke_invitation(workspace: Workspace) -> None:
    _replace_invitation(workspace, None)


def has_invitation(workspace: Workspace) -> bool:
    with open_label_store(workspace) as store:
        return _load_invitation(store).digest is not None


def is_valid_secret(workspace: Workspace, secret: str) -> bool:
    with open_label_store(workspace) as store:
        return hmac.compare_digest(_load_invitation(store).digest or "", _hash_secret(secret))


def claim_name(store: LabelStore, guest_id: str | None, name: str) -> None:
    """Reserve `name` for a guest, or with `guest_id=None` for the host.

    Answers under one name replace each other, so this raises if the name has another owner.
    """
    key, invitation = validate_annotator(name).casefold(), _load_invitation(store)
    host_names = store.get_metadata(_HOST_NAMES_KEY) or []
    owner_id = invitation.names.get(key)
    if guest_id is None and owner_id is None:
        if key not in host_names:
            store.set_metadata(_HOST_NAMES_KEY, [*host_names, key][-MAX_NAMES:])
    elif guest_id != owner_id:
        is_used = key not in invitation.names and key in _list_used_names(store)
        if owner_id or is_used or key in host_names:
            raise MienError(f"somebody else labels as '{name}' here; choose another name")
        if len(invitation.names) >= MAX_NAMES:
            raise MienError(f"this workspace has reached the limit of {MAX_NAMES} guest names")
        invitation.names[key] = guest_id
        store.set_metadata(METADATA_KEY, invitation.model_dump())


def _replace_invitation(workspace: Workspace, digest: str | None) -> None:
    """Also releases the guest names that have no answers."""
    with open_label_store(workspace, write=True) as store:
        used_names = _list_used_names(store)
        names = {
            key: owner for key, owner in _load_invitation(store).names.items() if key in used_names
        }
        store.set_metadata(METADATA_KEY, Invitation(digest=digest, names=names).model_dump())


def _list_used_names(store: LabelStore) -> set[str]:
    return {name.casefold() for name in store.list_annotators()}


def _load_invitation(store: LabelStore) -> Invitation:
    return Invitation(**store.get_metadata(METADATA_KEY) or {})


def _hash_secret(secret: str) -> str:
    return hashlib.sha256(secret.encode()).hexdigest()
