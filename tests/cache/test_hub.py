"""The Hub's conventions, against a loopback imitation of it."""

import hashlib

import pytest
from huggingface_hub import constants, hf_hub_download, hf_hub_url

from cache import (
    AccessDeniedError,
    CacheError,
    CachingFileSystem,
    NotFoundError,
    OfflineError,
)
from tests.cache.server import noise

OLD, NEW = noise(200_000, 1), noise(200_000, 2)
FIRST, SECOND = "1" * 40, "2" * 40
URL = "hf://me/model/dir/a"


@pytest.fixture(autouse=True)
def settings(server, tmp_path, monkeypatch):
    monkeypatch.setattr(constants, "ENDPOINT", server.url)
    template = server.url + "/{repo_id}/resolve/{revision}/{filename}"
    monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setenv("HF_TOKEN", "tok")
    for name in ("HF_HUB_OFFLINE", "HF_HUB_DISABLE_IMPLICIT_TOKEN"):
        monkeypatch.setattr(constants, name, False)
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def publish(server, other_server):
    def publish(commit, data, repository="me/model"):
        digest = hashlib.sha256(data).hexdigest()
        for revision in ("main", commit):
            server.redirects[f"/{repository}/resolve/{revision}/dir/a"] = {
                "Location": other_server.put(digest, data).replace("127.0.0.1", "localhost"),
                "X-Repo-Commit": commit,
                "X-Linked-Etag": f'"{digest}"',
                "X-Linked-Size": len(data),
            }

    return publish


def test_a_file_is_pinned_to_a_commit_and_the_token_stays_home(server, other_server, publish):
    fs, url = CachingFileSystem(), "hf://datasets/me/set/dir/a"
    publish(FIRST, OLD, "datasets/me/set")
    file = fs.open(url)
    publish(SECOND, NEW, "datasets/me/set")
    assert file.read() == OLD
    assert file.sibling("b") == f"hf://datasets/me/set@{FIRST}/dir/b"
    assert (fs.cat_file(url), fs.cat_file(file.sibling("a"))) == (NEW, OLD)
    assert {each.headers["Authorization"] for each in server.requests} == {"Bearer tok"}
    assert not any("Authorization" in each.headers for each in other_server.requests)


@pytest.mark.parametrize(
    ("options", "sent"), [({}, None), ({"token": True}, "Bearer tok"), ({"token": "x"}, "Bearer x")]
)
def test_the_implicit_token_can_be_disabled(server, publish, monkeypatch, options, sent):
    monkeypatch.setenv("HF_HUB_DISABLE_IMPLICIT_TOKEN", "1")
    publish(FIRST, OLD)
    assert CachingFileSystem(storage_options={"hf": options}).cat_file(URL) == OLD
    assert {each.headers.get("Authorization") for each in server.requests} == {sent}


def test_a_file_in_the_hubs_own_cache_is_used(server, other_server, publish, monkeypatch):
    publish(FIRST, OLD)
    assert hf_hub_url("me/model", "dir/a").startswith(server.url)
    hf_hub_download("me/model", "dir/a")
    other_server.requests.clear()
    fs = CachingFileSystem()
    assert fs.cat_file(URL) == OLD
    with monkeypatch.context() as patch:
        patch.setattr(constants, "HF_HUB_OFFLINE", True)
        server.requests.clear()
        assert CachingFileSystem().cat_file(URL) == OLD
        assert server.requests == []
    server.head_fault = (401, {"X-Error-Code": "GatedRepo"})
    assert fs.cat_file(URL) == OLD
    server.head_fault = None
    publish(SECOND, OLD)  # A commit that changes only other files.
    assert fs.cat_file(URL) == OLD
    assert (other_server.requests, fs.disk.files()) == ([], [])
    publish("3" * 40, NEW)
    assert fs.cat_file(URL) == NEW


def test_the_disk_tier_serves_a_later_commit_with_the_same_content(server, other_server, publish):
    publish(FIRST, OLD)
    CachingFileSystem().cat_file(URL)
    publish(SECOND, OLD)
    server.requests.clear(), other_server.requests.clear()
    assert CachingFileSystem().cat_file(URL) == OLD
    assert ([each.method for each in server.requests], other_server.requests) == (["HEAD"], [])


def test_offline_reads_only_what_is_on_this_machine(server, publish, monkeypatch):
    publish(FIRST, OLD)
    CachingFileSystem().cat_file(URL, 0, 100)
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    server.requests.clear()
    fs = CachingFileSystem()
    assert fs.cat_file(URL, 0, 100) == OLD[:100]
    for url in (URL, "hf://me/model/other"):
        with pytest.raises(OfflineError, match="HF_HUB_OFFLINE"):
            fs.cat_file(url)
    assert server.requests == []


def test_without_a_network_the_last_commit_serves_but_not_after_a_refusal(server, publish):
    publish(FIRST, OLD)
    CachingFileSystem().cat_file(URL)
    server.head_fault = "drop"
    server.faults.append("drop")
    assert CachingFileSystem(retries=0).cat_file(URL) == OLD
    server.head_fault = (403, {"X-Error-Code": "GatedRepo"})
    with pytest.raises(AccessDeniedError):
        CachingFileSystem().open(URL)


def test_a_mirror_that_refuses_head_and_gives_no_size(server, other_server):
    server.head_fault = 405
    link = {"Location": other_server.put("a", OLD), "X-Repo-Commit": FIRST}
    for revision in ("refs/pr/1", FIRST):
        server.redirects[f"/me/model/resolve/{revision}/a"] = link
    assert CachingFileSystem().cat_file("hf://me/model@refs/pr/1/a") == OLD


@pytest.mark.parametrize(
    ("status", "headers", "error", "message"),
    [
        (404, {"X-Error-Code": "RevisionNotFound"}, NotFoundError, "no such revision"),
        (404, {"X-Error-Code": "EntryNotFound"}, NotFoundError, "no such file"),
        (401, {"X-Error-Code": "RepoNotFound"}, NotFoundError, "no such repository"),
        (403, {"X-Error-Code": "GatedRepo"}, AccessDeniedError, "gated. Accept its terms"),
        (403, {"X-Error-Message": "It is disabled."}, AccessDeniedError, "It is disabled"),
        (401, {}, AccessDeniedError, "hf auth login"),
    ],
)
def test_the_hubs_reasons_are_passed_on(server, status, headers, error, message):
    server.head_fault = (status, headers)
    with pytest.raises(error, match=f"{URL}.*{message}"):
        CachingFileSystem().open(URL)


@pytest.mark.parametrize("url", ["hf://model/a", "hf://me/model/../a", "hf://me/model@..%2Fx/a"])
def test_a_malformed_address(server, url):
    with pytest.raises(CacheError, match="owner/repository"):
        CachingFileSystem().open(url)
    assert server.requests == []
