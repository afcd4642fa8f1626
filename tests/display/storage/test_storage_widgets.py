import threading

import ml_dtypes
import numpy as np
import pytest
from playwright.sync_api import expect

from autodiff import checkpoint
from autodiff.display.storage import browse, watch_cache
from cache import BlockCache, CachingFileSystem, default_filesystem
from tests.cache.server import Server
from tests.display.storage.mounting import mount

MARKUP = '<img src=x onerror="throw 1">'
WEIGHTS = np.array([[-2.0, 0.0], [1.0, 2.0]])


@pytest.fixture
def run(tmp_path):
    for step in (1, 2, 10):
        tree = {"bias": np.full(3, step), "w": WEIGHTS * step}
        checkpoint.save(tmp_path / f"step{step}.safetensors", tree, {"step": str(step)})
    return tmp_path


def figure(scope, label):
    return scope.locator(f".ads-figure:has(span:text-is('{label}')) b")


def small_cache():
    return BlockCache(lambda name, offset, length: bytes(length), block_size=16, max_bytes=32)


@pytest.mark.browser
def test_choosing_tensors_and_scrubbing(page, run):
    widget = browse(run)
    mount(page, widget)
    expect(figure(page, "max")).to_have_text("2")
    page.get_by_label("Checkpoint").fill("2")
    expect(figure(page, "max")).to_have_text("20")
    expect(page.locator(".ads-title")).to_contain_text("step10")
    expect(page.get_by_label("Trend")).to_be_visible()
    page.get_by_label("Heat map").hover(position={"x": 5, "y": 5})
    expect(page.locator(".ads-readout")).to_have_text("[0, 0] = −20")
    pixels = page.evaluate(
        "[...document.querySelector('canvas').getContext('2d').getImageData(0, 0, 2, 2).data]"
    )
    negative, zero, _, positive = np.reshape(pixels, (4, 4))
    assert negative[2] > negative[0] and positive[0] > positive[2] and zero[3] == 0

    page.get_by_label("Filter").fill("BI")
    expect(page.locator("tbody tr")).to_have_count(1)
    page.get_by_role("button", name="bias").press("Enter")
    expect(figure(page, "mean")).to_have_text("10")
    assert (widget.step, widget.selected) == (2, "bias")


@pytest.mark.browser
def test_awkward_tensors_and_names(page, tmp_path):
    tree = {
        MARKUP: np.array([[np.nan, np.inf, 1.0]]),
        "all-nan": np.full(2, np.nan),
        "huge": np.array([-1.7e308, 1.7e308]),
        "tiny": np.array([5e-324, 1e-323]),
        "scalar": np.array(0),
        "empty": np.zeros((0, 2)),
        "flags": np.ones((2, 3, 4), bool),
        "complex": np.array([3 + 4j], np.complex64),
        "narrow": np.ones(300, ml_dtypes.bfloat16),
    }
    checkpoint.save(tmp_path / "a", tree, {MARKUP: MARKUP})
    opened = checkpoint.open(tmp_path / "a")
    mount(page, browse([opened, opened]))
    expect(figure(page, "NaN or infinite")).to_have_text("2")
    page.get_by_label("Heat map").hover()
    expect(page.locator(".ads-readout")).to_have_text("[0, 1] = ∞")
    for name in tree:
        page.get_by_role("button", name=name, exact=True).click()
        expect(page.locator(".ads-name")).to_have_text(name)
        assert 'NaN"' not in page.content() and "NaN," not in page.content()
    assert page.locator("img").count() == 0
    page.set_content(opened._repr_html_())
    expect(page.locator("td").first).to_have_text(MARKUP)
    assert page.locator("img").count() == 0


@pytest.mark.browser
def test_a_damaged_step_shows_its_error_and_the_rest_work(page, run):
    (run / "step2.safetensors").write_bytes(b"")
    mount(page, browse(run))
    page.get_by_label("Checkpoint").fill("1")
    expect(page.get_by_role("alert")).to_contain_text("it is empty")
    page.get_by_label("Checkpoint").fill("2")
    expect(figure(page, "min")).to_have_text("−20")


@pytest.mark.browser
def test_arrow_keys_scrub_in_a_page_that_wants_them_too(page, run):
    mount(page, browse(run))
    page.evaluate("document.body.addEventListener('keydown', (event) => event.preventDefault())")
    page.get_by_label("Checkpoint").press("ArrowRight")
    expect(figure(page, "max")).to_have_text("4")


@pytest.mark.browser
def test_themes(page, run):
    mount(page, browse(run))
    panel = page.locator(".ads")
    expect(panel).to_have_css("color", "rgb(0, 0, 0)")
    page.emulate_media(color_scheme="dark")
    expect(panel).to_have_css("color", "rgb(255, 255, 255)")
    page.evaluate("document.body.dataset.jpThemeLight = 'true'")
    expect(panel).to_have_css("color", "rgb(0, 0, 0)")


def test_a_large_tensor_is_sampled_and_no_secret_is_shown(tmp_path):
    checkpoint.save(tmp_path / "a", {"table": np.ones((2**14, 1024), np.int8)})
    fs = CachingFileSystem()
    with Server() as server:
        url = server.put("a", (tmp_path / "a").read_bytes())
        widget = browse(url.replace("//", "//me:hunter2@") + "?signature=s3cret", fs)
    assert widget.detail["note"] == "A sample: 1,024 of 16,384 rows."
    assert fs.stats.bytes_fetched < 2**22
    shown = repr([widget, widget.get_state(), watch_cache(fs).get_state()])
    assert url in shown and "hunter2" not in shown and "s3cret" not in shown


def test_bad_arguments(tmp_path):
    with pytest.raises(FileNotFoundError, match="holds no"):
        browse(tmp_path)
    with pytest.raises(ValueError, match="empty"):
        browse([])
    with pytest.raises(TypeError, match="Save a tree"):
        browse({"w": WEIGHTS})
    with pytest.raises(TypeError, match="CachingFileSystem"):
        watch_cache("path")


@pytest.mark.browser
def test_the_cache_widget_shows_blocks_and_replays(page):
    cache = small_cache()
    widget = watch_cache(cache)
    push = mount(page, widget)
    expect(page.locator(".ads-live")).to_contain_text("No reads yet")
    for offset in (0, 16, 32, 0, 16, 32, 16):
        cache.read(MARKUP, offset, 1)
    widget.refresh()
    push()
    live, replay = page.locator(".ads-live"), page.locator(".ads-replay")
    for label, count in {"hits": "1", "misses": "6", "evictions": "4"}.items():
        expect(figure(live, label)).to_have_text(count)
        expect(figure(replay, label)).to_have_text(count)
    expect(page.locator(".ads-cell")).to_have_text(["", "1", "2"])
    expect(page.locator(".ads-chip")).to_have_text(["#2", "#1"])
    page.get_by_label("Budget", exact=True).fill("6")
    expect(figure(replay, "hits")).to_have_text("4")
    page.get_by_label("Block size").fill("6")
    expect(figure(replay, "hits")).to_have_text("6")
    expect(replay.locator("polyline")).to_have_count(2)
    assert (cache.max_bytes, page.locator("img").count()) == (32, 0)
    widget.close()


def test_the_cache_widget_follows_reads_by_itself():
    cache = small_cache()
    widget = watch_cache(cache)
    replayed = threading.Event()
    widget.observe(lambda change: replayed.set(), "replayed")
    cache.read("a", 0, 32)
    assert replayed.wait(10)
    assert widget.live["misses"] == widget.replayed["misses"] == 2
    widget.close()


def test_the_default_is_the_cache_that_checkpoints_share(run):
    checkpoint.load(run / "step1.safetensors")
    widget = watch_cache()
    widget.close()
    assert widget.live["hits"] == default_filesystem().stats.hits > 0
