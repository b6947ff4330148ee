from starlette.applications import Starlette
from starlette.testclient import TestClient

from mien.server.routes import FileLinks, create_file_routes


def test_the_least_recently_used_link_expires(tmp_path):
    links = FileLinks(lambda _: None, size=2)
    first, second = links.create_url(tmp_path / "1"), links.create_url(tmp_path / "2")
    assert links.create_url(tmp_path / "1") == first
    links.create_url(tmp_path / "3")
    assert links.create_url(tmp_path / "1") == first
    assert links.create_url(tmp_path / "2") != second


def test_guest_links_are_revoked_apart_from_the_hosts(tmp_path):
    (tmp_path / "file").write_text("content")
    links = FileLinks(lambda _: None)
    client = TestClient(Starlette(routes=create_file_routes(links)))
    host_url = links.create_url(tmp_path / "file")
    guest_url = links.reissue_for_guests(host_url)

    def get_statuses():
        return [client.get(url).status_code for url in (host_url, guest_url)]

    assert get_statuses() == [200, 200]
    links.revoke_under(tmp_path, guests_only=True)
    assert links.reissue_for_guests(host_url) != guest_url
    assert get_statuses() == [200, 404]
    links.revoke_under(tmp_path)
    assert get_statuses() == [404, 404]
