import base64
import email.utils
import os
import pickle
import signal
import ssl
import threading
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import pytest
import trustme

from cache import (
    AccessDeniedError,
    CacheError,
    CachingFileSystem,
    DownloadLimitError,
    FileChangedError,
    NetworkError,
    NotFoundError,
)
from tests.cache.server import Server, noise, unused_url

KiB = 1024
SIZE = 512 * KiB
OLD, NEW = noise(SIZE, 1), noise(SIZE, 2)
FAR = 256 * KiB


def read_at(file, offset, length=100):
    return file.read_ranges([(offset, length)])[0]


def test_reopening_costs_one_request_on_the_same_connection(server):
    fs, url = CachingFileSystem(), server.put("a", OLD)
    assert fs.cat(url) == OLD
    assert (len(server.requests), server.bytes_sent) == (2, SIZE)
    assert fs.cat(url) == OLD
    assert (len(server.requests), server.connections) == (3, 1)
    assert fs.stats.bytes_fetched == server.bytes_sent


@pytest.mark.parametrize("size", [0, 1, 64 * KiB, 64 * KiB + 1])
def test_small_files(server, size):
    assert CachingFileSystem().cat(server.put("a", OLD[:size])) == OLD[:size]


@pytest.mark.parametrize("budget", [0, SIZE])
@pytest.mark.parametrize("replacement", [NEW, NEW[:1000]], ids=["same size", "shorter"])
@pytest.mark.parametrize("etag", ["strong", "unchecked", "weak", "head"])
def test_a_file_replaced_while_open(server, etag, replacement, budget):
    server.etag = "strong" if etag == "unchecked" else etag
    server.honours_if_match = etag == "strong"
    fs, url = CachingFileSystem(max_bytes=budget), server.put("a", OLD)
    file = fs.open(url)
    assert read_at(file, 0) == OLD[:100]
    server.put("a", replacement)
    with pytest.raises(FileChangedError, match="Open it again"):
        read_at(file, FAR)
    assert fs.cat(url) == replacement


def test_an_etag_on_head_does_not_vouch_for_earlier_bytes(server):
    server.etag = "head"
    fs, url = CachingFileSystem(), server.put("a", NEW)
    server.faults.append((206, {"Content-Range": f"bytes 0-65535/{SIZE}"}, OLD[: 64 * KiB]))
    assert fs.cat(url) == NEW


@pytest.mark.parametrize("etag", [None, "weak"])
def test_without_a_strong_validator_opens_share_nothing(server, etag):
    server.etag = etag
    fs, url = CachingFileSystem(), server.put("a", OLD)
    first = fs.open(url)
    assert first.read() == fs.cat(url) == OLD
    assert server.bytes_sent == 2 * (64 * KiB + SIZE)
    assert fs.disk.files() == []
    first.close()
    assert fs.cache.bytes_used == 0


@pytest.mark.parametrize("fault", [503, 429, "cut", "shifted", "drop"])
def test_retries_are_bounded_and_store_nothing_partial(server, fault, pauses):
    fs = CachingFileSystem(retries=2)
    file = fs.open(server.put("a", OLD))
    held = fs.cache.bytes_used
    server.faults.extend([fault] * 5)
    with pytest.raises(NetworkError, match="3 attempt"):
        read_at(file, FAR)
    assert (len(server.faults), fs.cache.bytes_used, len(pauses)) == (2, held, 2)
    assert read_at(file, FAR, FAR) == OLD[FAR:]


def test_retry_after_is_honoured(server, pauses):
    fs, url = CachingFileSystem(), server.put("a", b"data")
    date = email.utils.formatdate(time.time() + 40, usegmt=True)
    server.faults.extend([(429, {"Retry-After": "7"}), (503, {"Retry-After": date})])
    assert fs.cat(url) == b"data"
    assert pauses == [7, pytest.approx(35, abs=5)]
    server.faults.append((429, {"Retry-After": "3600"}))
    with pytest.raises(NetworkError, match="wait 3600 s"):
        fs.cat(url)


def test_a_silent_server_times_out(server):
    release = threading.Event()
    server.faults.append(release.wait)
    with pytest.raises(NetworkError, match="timed out"):
        CachingFileSystem(timeout=0.05, retries=0).open(server.put("a", OLD))
    release.set()


def test_a_server_that_ignores_ranges_is_downloaded_once(server):
    server.honours_range = False
    fs, url = CachingFileSystem(), server.put("a", OLD)
    file = fs.open(url)
    assert [read_at(file, FAR), read_at(file, 0)] == [OLD[FAR : FAR + 100], OLD[:100]]
    assert len(server.requests) == 1
    again = fs.open(url)
    assert read_at(again, 0) == OLD[:100]
    assert len(server.requests) == 2
    assert again.read() == OLD
    with pytest.raises(DownloadLimitError, match="max_download"):
        CachingFileSystem(max_download=SIZE - 1, disk=False).open(url)


def test_a_server_that_stops_honouring_ranges(server):
    fs, url = CachingFileSystem(disk=False), server.put("a", OLD)
    file, stale = fs.open(url), fs.open(url)
    server.honours_range = server.honours_if_match = False
    assert read_at(file, FAR) == OLD[FAR : FAR + 100]
    server.put("a", NEW)
    with pytest.raises(FileChangedError):
        stale.read()


def test_a_server_that_compresses_unasked(server):
    server.compresses = True
    assert CachingFileSystem().cat(server.put("a", OLD)) == OLD
    with pytest.raises(DownloadLimitError):
        CachingFileSystem(max_download=SIZE).open(server.put("zeros", bytes(4 * SIZE)))


def test_down_forbidden_and_missing_differ_and_show_no_secret(server):
    fs = CachingFileSystem(retries=0)

    def with_secrets(url):
        return url.replace("//", "//me:hunter2@") + "/a?signature=s3cret"

    server.faults.append(403)
    cases = [
        (AccessDeniedError, server.url),
        (NotFoundError, server.url),
        (NetworkError, unused_url()),
    ]
    for error, url in cases:
        with pytest.raises(error) as caught:
            fs.open(with_secrets(url))
        text = "".join(traceback.format_exception(caught.value))
        assert f"{url}/a" in text
        assert "hunter2" not in text and "s3cret" not in text
    server.put("a", OLD)
    shown = repr([fs.open(with_secrets(server.url)), fs, fs.cache.snapshot()])
    assert "hunter2" not in shown and "s3cret" not in shown
    with pytest.raises(NetworkError):
        fs.exists(unused_url())


def test_a_password_that_breaks_the_url_is_not_shown(server):
    with pytest.raises(CacheError) as caught:
        CachingFileSystem().open(server.url.replace("//", "//localhost:hun/ter2@") + "/a")
    assert str(caught.value).startswith(f"{server.url}/a does not lead")


def test_credentials_stay_with_their_server(server, other_server):
    server.redirects["/a"] = {"Location": "/b"}
    server.redirects["/b"] = {"Location": other_server.put("c", OLD)}
    fs = CachingFileSystem(headers={"X-Api-Key": "key"})
    assert fs.cat(server.url.replace("//", "//me:pw@") + "/a") == OLD
    basic = "Basic " + base64.b64encode(b"me:pw").decode()
    sent = [(each.headers["Authorization"], each.headers["X-Api-Key"]) for each in server.requests]
    assert sent == [(basic, "key")] * 2
    assert len(other_server.requests) == 2
    for request in other_server.requests:
        assert not {"Authorization", "X-Api-Key"} & set(request.headers)


@pytest.mark.parametrize("status", [400, 403, 404, 410])
def test_an_expired_redirect_is_followed_afresh(server, other_server, status):
    server.redirects["/a"] = {"Location": other_server.put("c", OLD) + "?signature=1"}
    file = CachingFileSystem().open(server.url + "/a")
    other_server.faults.append(status)
    assert file.read() == OLD
    assert len(server.requests) == 2


@pytest.mark.parametrize(("to", "message"), [("/a", "redirects"), ("file:///a", "valid http")])
def test_bad_redirects(server, to, message):
    server.redirects["/a"] = {"Location": to}
    with pytest.raises(CacheError, match=message):
        CachingFileSystem().open(server.url + "/a")


def test_proxies_come_from_the_environment(server, other_server, monkeypatch):
    url = server.put("a", b"direct")
    other_server.put("a", b"proxied")
    monkeypatch.setenv("http_proxy", other_server.url.replace("//", "//me:pw@"))
    monkeypatch.setenv("no_proxy", "")
    assert CachingFileSystem().cat(url) == b"proxied"
    assert other_server.requests[0].target == url
    assert "Proxy-Authorization" in other_server.requests[0].headers
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    assert CachingFileSystem().cat(url) == b"direct"


def test_threads_that_want_one_block_make_one_request(server):
    file = CachingFileSystem().open(server.put("a", OLD))
    server.latency = 0.05
    with ThreadPoolExecutor(8) as pool:
        assert set(pool.map(read_at, [file] * 8, [FAR] * 8)) == {OLD[FAR : FAR + 100]}
    assert len(server.requests) == 2


def test_scattered_ranges_are_fetched_at_the_same_time(server):
    file = CachingFileSystem().open(server.put("a", OLD))
    offsets = range(128 * KiB, SIZE, 64 * KiB)
    barrier = threading.Barrier(len(offsets), timeout=10)
    server.faults.extend([barrier.wait] * len(offsets))
    assert file.read_ranges((at, 9) for at in offsets) == [OLD[at : at + 9] for at in offsets]
    assert not barrier.broken


def test_a_read_to_a_block_edge_fetches_no_more(server):
    file = CachingFileSystem().open(server.put("a", OLD))
    file.seek(FAR)
    file.read(32 * KiB)
    assert [request.sent for request in server.requests] == [64 * KiB, 32 * KiB]


def test_a_read_larger_than_the_cache_fetches_each_byte_once(server):
    fs = CachingFileSystem(max_bytes=128 * KiB, max_request=64 * KiB)
    file = fs.open(server.put("a", OLD))
    file.seek(64 * KiB)
    assert file.read() == OLD[64 * KiB :]
    assert (server.bytes_sent, fs.stats.evictions, fs.cache.bytes_used) == (SIZE, 0, 0)


def test_sequential_reads_are_fetched_ahead(server):
    data = noise(8 * SIZE)
    file = CachingFileSystem().open(server.put("a", data))
    assert b"".join(iter(lambda: file.read(8 * KiB), b"")) == data
    assert server.bytes_sent == len(data)
    assert len(server.requests) < 15


@pytest.mark.parametrize("budget", [SIZE, 128 * KiB], ids=["kept", "streamed"])
def test_ctrl_c_leaves_the_cache_usable_and_the_buffer_alone(server, budget):
    fs = CachingFileSystem(max_bytes=budget, max_request=32 * KiB, workers=2)
    file = fs.open(server.put("a", OLD))
    release = threading.Event()

    def interrupt():
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        release.wait(10)

    server.faults.extend([release.wait, interrupt])
    buffer = bytearray(SIZE)
    usual = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            file.readinto(buffer)
    finally:
        signal.signal(signal.SIGINT, usual)
    left_as = bytes(buffer)
    release.set()
    assert file.read() == OLD
    assert buffer == left_as
    assert fs.cache.snapshot().bytes_in_flight == 0


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.parametrize("where", ["local", "http"])
def test_forked_workers_share_an_open_file(server, tmp_path, where):
    (tmp_path / "a").write_bytes(OLD)
    path = tmp_path / "a" if where == "local" else server.put("a", OLD)
    file = CachingFileSystem(max_request=32 * KiB).open(path)
    read_at(file, FAR, 128 * KiB)  # Starts the threads and connections that the children inherit.
    children = []
    for _ in range(3):
        if (child := os.fork()) == 0:
            try:
                signal.signal(signal.SIGALRM, signal.SIG_DFL)
                signal.alarm(20)
                os._exit(int(read_at(file, 0, SIZE) != OLD))
            finally:
                os._exit(2)
        children.append(child)
    assert read_at(file, 0, SIZE) == OLD
    assert [os.waitpid(child, 0)[1] for child in children] == [0, 0, 0]


def test_a_token_from_a_file_may_end_in_a_newline(server):
    fs = CachingFileSystem(headers={"Authorization": "Bearer token\r\n"})
    assert fs.cat_file(server.put("file", b"data")) == b"data"
    assert server.requests[0].headers["Authorization"] == "Bearer token"


def test_mistyped_credentials_stay_out_of_errors(server, tmp_path):
    secret, url = "hunter2", f"{server.url}/missing"
    fs = CachingFileSystem(storage_options={"hf": {"endpoint": server.url, "token": False}})
    server.redirects["/moved"] = {"Location": f"http://[broken?key={secret}"}
    for attempt in (
        lambda: CachingFileSystem(headers={"Authorization": f"Bearer\n{secret}"}).open(url),
        lambda: fs.open(Path(f"{url}?key={secret}")),
        lambda: fs.open(f"hf://me:{secret}@owner/model/file"),
        lambda: fs.open(f"hf://owner/model/file?token={secret}"),
        lambda: fs.open(f"{server.url}/moved"),
        lambda: fs.get(f"{url}?key={secret}", tmp_path / "copy"),
    ):
        with pytest.raises(CacheError) as caught:
            attempt()
        assert secret not in "".join(traceback.format_exception(caught.value))


def test_the_methods_of_fsspec_take_signed_urls_and_ranges(server, tmp_path):
    fs = CachingFileSystem()
    signed, plain = server.put("a", b"abcdef") + "?key=1", server.put("b", b"ghi")
    assert fs.cat(signed, start=1, end=3) == b"bc"
    assert fs.cat([signed, plain]) == {signed: b"abcdef", plain: b"ghi"}
    assert fs.cat_ranges([signed, plain], (0, 1), (2, 3)) == [b"ab", b"hi"]
    fs.get(signed, tmp_path)
    assert (tmp_path / "a").read_bytes() == b"abcdef"


def test_a_replacement_of_equal_size_changes_the_ukey(server):
    fs = CachingFileSystem()
    keys = [fs.ukey(server.put("file", data)) for data in (b"old", b"old", b"new")]
    assert keys[0] == keys[1] != keys[2]


def test_a_range_that_is_shorter_than_asked_is_continued(server):
    server.longest_range = 10_000
    assert CachingFileSystem(retries=0).cat(server.put("a", OLD)) == OLD
    assert server.bytes_sent == SIZE


@pytest.mark.parametrize("head_fault", [None, 405])
@pytest.mark.parametrize("size", [10, SIZE])
def test_a_server_that_does_not_give_the_total(server, size, head_fault):
    server.gives_total, server.head_fault = False, head_fault
    file = CachingFileSystem().open(server.put("a", OLD[:size]))
    assert (file.size, read_at(file, size - 5)) == (size, OLD[size - 5 : size])
    assert head_fault or server.bytes_sent <= 96 * KiB


@pytest.mark.parametrize("fault", [400, 403, 405, 500, 501, 503, "drop"])
def test_head_may_fail_where_get_works(server, fault, pauses):
    server.etag, server.head_fault = None, fault
    assert CachingFileSystem().cat(server.put("a", OLD)) == OLD
    assert pauses == []


def test_a_cut_answer_with_no_length_is_never_the_file(server, pauses):
    server.honours_range = server.gives_length = False
    url = server.put("a", OLD)
    server.faults.append("cut")
    assert CachingFileSystem(disk=False).cat(url) == OLD  # HEAD gave the length.
    server.faults.extend(["cut"] * 5)
    with pytest.raises(NetworkError, match="broke"):
        CachingFileSystem(disk=False).cat(url)
    server.head_gives_length = False
    server.faults.append("cut")
    with pytest.raises(NetworkError, match="does not say how long"):
        CachingFileSystem(disk=False).cat(url)
    server.compresses = True  # The end of a gzip stream can be recognised.
    server.faults.append("cut")
    assert CachingFileSystem(disk=False).cat(url) == OLD


@pytest.mark.parametrize("honours_range", [True, False])
@pytest.mark.parametrize("encoding", ["compress", "gzip, aes128gcm", "br"])
def test_an_encoding_that_we_cannot_decode_is_refused(server, encoding, honours_range, pauses):
    server.headers["Content-Encoding"], server.honours_range = encoding, honours_range
    # Where a decoder for br is installed, it finds that these bytes are not br.
    with pytest.raises(NetworkError, match="attempt|encoding" if encoding == "br" else encoding):
        CachingFileSystem().cat(server.put("a", OLD))


@pytest.mark.parametrize("age", [None, 0])
@pytest.mark.parametrize("kept", [0, 100 * KiB])
def test_without_a_validator_versions_are_never_mixed(server, kept, age):
    server.etag = None
    if age is not None:
        server.headers["Last-Modified"] = email.utils.formatdate(time.time() + 5, usegmt=True)
    fs, url = CachingFileSystem(max_bytes=0), server.put("a", OLD)
    early, late = fs.open(url), fs.open(url)
    assert read_at(early, FAR) == OLD[FAR : FAR + 100]
    start = read_at(late, 0)
    replacement = OLD[:kept] + NEW[kept:]
    server.put("a", replacement)
    assert early.read() == OLD
    if kept:
        assert start + read_at(late, 100, SIZE) == replacement
    else:
        with pytest.raises(FileChangedError):
            read_at(late, FAR)


def test_an_old_date_pins_ranges(server):
    server.etag = None
    server.headers["Last-Modified"] = email.utils.formatdate(1e9, usegmt=True)
    file = CachingFileSystem().open(server.put("a", OLD))
    assert read_at(file, FAR) == OLD[FAR : FAR + 100]
    assert server.bytes_sent == 96 * KiB
    server.put("a", NEW)
    server.headers["Last-Modified"] = email.utils.formatdate(usegmt=True)
    with pytest.raises(FileChangedError):
        file.read()


@pytest.mark.parametrize("oddity", ["no ranges", "gzip", "no validator", "short"])
def test_the_bytes_fetched_are_those_that_the_server_sent(server, oddity):
    server.honours_range, server.compresses = oddity != "no ranges", oddity == "gzip"
    server.etag = None if oddity == "no validator" else "strong"
    server.longest_range = 1000 if oddity in ("short", "gzip") else SIZE
    fs = CachingFileSystem()
    assert fs.cat_file(server.put("a", OLD), FAR, FAR + 9) == OLD[FAR : FAR + 9]
    assert (fs.stats.fetches, fs.stats.bytes_fetched) == (len(server.gets), server.bytes_sent)


def test_a_first_read_is_a_miss_and_a_failed_one_is_marked(server):
    fs = CachingFileSystem(retries=0)
    file = fs.open(server.put("a", OLD))
    read_at(file, 0)
    assert (fs.stats.hits, fs.stats.misses, len(server.requests)) == (0, 1, 1)
    server.faults.append(503)
    with pytest.raises(NetworkError):
        read_at(file, FAR)
    assert [read.error for read in fs.cache.snapshot().reads] == [None, "NetworkError"]


def test_a_rate_limit_is_waited_out(server, pauses, caplog):
    fs, url = CachingFileSystem(), server.put("a", b"data")
    server.faults.append((429, {"RateLimit": '"resolvers";r=0;t=240'}))
    server.faults.append((429, {"RateLimit": '"resolvers";r=10;t=200', "Retry-After": "2"}))
    assert fs.cat(url) == b"data"
    assert pauses == [241, 2]
    assert "Waiting 241 s" in caplog.text


def test_certificates(tmp_path, monkeypatch, pauses):
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "authority.pem")
    for name in ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"):
        monkeypatch.delenv(name, raising=False)
    server = Server()
    server.socket = context.wrap_socket(server.socket, server_side=True)
    with server:
        url = server.put("a", OLD).replace("http", "https")
        for platform in ("linux", "another system, where truststore is used"):
            with monkeypatch.context() as patch:
                patch.setattr("cache.sources.client.sys", SimpleNamespace(platform=platform))
                with pytest.raises(NetworkError, match=r"not trusted.*REQUESTS_CA_BUNDLE"):
                    CachingFileSystem().open(url)
                patch.setenv("REQUESTS_CA_BUNDLE", str(tmp_path / "absent.pem"))
                with pytest.raises(CacheError, match=r"absent\.pem"):
                    CachingFileSystem().open(url)
                patch.setenv("REQUESTS_CA_BUNDLE", str(tmp_path / "authority.pem"))
                assert CachingFileSystem(disk=False).cat(url) == OLD
    assert pauses == []


def test_a_pickled_file_opens_the_same_version(server):
    file = CachingFileSystem(headers={"X-Key": "k"}, disk=False).open(server.put("a", OLD))
    file.seek(FAR)
    copy, stale = pickle.loads(pickle.dumps(file)), pickle.loads(pickle.dumps(file))
    assert copy.read() == OLD[FAR:]
    assert {request.headers["X-Key"] for request in server.requests} == {"k"}
    server.put("a", NEW)
    with pytest.raises(FileChangedError):
        stale.read()
