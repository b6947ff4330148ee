"""Ownership of annotator names."""

import pytest

from annotate.invitations import claim_name, create_invitation
from annotate.store import open_label_store
from emotion_core import MienError
from tests.support.labelled import make_label, store_labels

HOST = None


def claim_in_workspace(workspace, guest_id, name):
    with open_label_store(workspace, write=True) as store:
        claim_name(store, guest_id, name)


@pytest.mark.parametrize(("owner", "other"), [(HOST, "a"), ("a", HOST), ("a", "b")])
def test_name_has_one_owner_before_any_answer(workspace, owner, other):
    claim_in_workspace(workspace, owner, "Ana")
    with pytest.raises(MienError, match="somebody else labels as"):
        claim_in_workspace(workspace, other, " ANA")
    claim_in_workspace(workspace, owner, "ana")


@pytest.mark.parametrize("other", [HOST, "b"])
def test_new_invitation_releases_only_names_without_answers(workspace, other):
    claim_in_workspace(workspace, "a", "Ana")
    claim_in_workspace(workspace, "a", "Unused")
    store_labels(workspace, [make_label(1, by="Ana")])
    create_invitation(workspace)
    with pytest.raises(MienError, match="somebody else labels as"):
        claim_in_workspace(workspace, other, "Ana")
    claim_in_workspace(workspace, other, "Unused")
    claim_in_workspace(workspace, "a", "Ana")


def test_guest_cannot_take_an_imported_name(workspace):
    store_labels(workspace, [make_label(1, by="Ana")])
    with pytest.raises(MienError, match="somebody else labels as"):
        claim_in_workspace(workspace, "a", "Ana")
