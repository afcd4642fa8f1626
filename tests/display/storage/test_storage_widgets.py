import re
import threading

import ml_dtypes
import numpy as np
import pytest
from playwright.sync_api import expect

from autodiff import checkpoint
from autodiff.display.storage import browse, watch_cache
from cache import BlockCache, CachingFileSystem, NetworkError, default_filesystem
from tests.cache.server import noise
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


def shown_figures(markup):
    return {label: value for value, label in re.findall("<b>([^<]*)</b> <span>([^<]*)<", markup)}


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
    page.get_by_alt_text("Heat map").hover(position={"x": 5, "y": 5})
    expect(page.locator(".ads-readout")).to_have_text("[0, 0] = −20")
    pixels = page.get_by_alt_text("Heat map").evaluate("""async (image) => {
        await image.decode();
        const context = new OffscreenCanvas(2, 2).getContext("2d");
        context.drawImage(image, 0, 0);
        return [...context.getImageData(0, 0, 2, 2).data];
    }""")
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
    page.get_by_alt_text("Heat map").hover()
    expect(page.locator(".ads-readout")).to_have_text("[0, 1] = ∞")
    for name in tree:
        page.get_by_role("button", name=name, exact=True).click()
        expect(page.locator(".ads-name")).to_have_text(name)
        assert 'NaN"' not in page.content() and "NaN," not in page.content()
    assert page.locator("img:not(.ads-heat)").count() == 0
    page.set_content(browse(opened).picture())
    assert page.locator("img:not([src^='data:'])").count() == 0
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


def test_a_large_tensor_is_sampled_and_no_secret_is_shown(tmp_path, server):
    checkpoint.save(tmp_path / "a", {"table": np.ones((2**14, 1024), np.int8)})
    fs = CachingFileSystem()
    url = server.put("a", (tmp_path / "a").read_bytes())
    widget = browse(url.replace("//", "//me:hunter2@") + "?signature=s3cret", fs)
    assert "A sample: 1,024 of 16,384 rows." in widget.detail["pane"]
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
    expect(live).to_contain_text("Blocks in file order")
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
    assert shown_figures(widget.live["tiers"])["misses"] == "2"
    assert shown_figures(widget.replayed)["misses"] == "2"
    widget.close()


def test_the_default_is_the_cache_that_checkpoints_share(run):
    checkpoint.load(run / "step1.safetensors")
    widget = watch_cache()
    widget.close()
    assert (
        shown_figures(widget.live["tiers"])["hits"] == f"{default_filesystem().stats.hits:,}" != "0"
    )


def publish(server, path, name, tree):
    checkpoint.save(path / name, tree)
    return server.put(name, (path / name).read_bytes())


@pytest.mark.browser
@pytest.mark.parametrize("where", ["local", "sampled"])
@pytest.mark.parametrize(
    "shape", [(), (7,), (1_200_001,), (50_000, 33), (3, 700, 600), (9, 5, 7, 4001)]
)
def test_every_index_that_the_heat_map_shows_works_on_the_array(
    page, server, tmp_path, shape, where
):
    size = int(np.prod(shape))
    array = (np.random.default_rng(0).permutation(size) - size // 2).astype(np.int32).reshape(shape)
    url = publish(server, tmp_path, "a", {"x": array})
    mount(page, browse(url if where == "sampled" else tmp_path / "a", CachingFileSystem()))
    image = page.get_by_alt_text("Heat map")
    box = image.bounding_box()
    for across, down in [(0.01, 0.02), (0.5, 0.4), (0.97, 0.96)]:
        image.hover(position={"x": across * box["width"], "y": down * box["height"]})
        index, value = page.locator(".ads-readout").inner_text().split(" = ")
        assert eval(f"array{index}") == int(value.replace("−", "-"))
    if where == "local":
        expect(figure(page, "max")).to_have_text(str(array.max()))


@pytest.mark.parametrize("layout", ["rows", "fortran", "deflated"])
def test_a_scan_in_pieces_agrees_with_numpy(tmp_path, monkeypatch, layout):
    monkeypatch.setattr("autodiff.display.storage.survey.PIECE_VALUES", 1000)
    array = np.random.default_rng(0).normal(size=(30, 11, 170)) + np.arange(30)[:, None, None]
    array[17, 3, 99], array[0, 0, :17] = np.nan, 0
    save = np.savez_compressed if layout == "deflated" else np.savez
    save(tmp_path / "a.npz", x=np.asfortranarray(array) if layout == "fortran" else array)
    detail = browse(tmp_path / "a.npz").detail
    shown = shown_figures(detail["pane"].replace("−", "-"))
    for name in ("min", "max", "mean", "std"):
        assert float(shown[name]) == pytest.approx(getattr(np, f"nan{name}")(array), rel=1e-4)
    assert (shown["NaN or infinite"], shown["zeros"]) == ("1", "0.03%")
    counts = re.findall(r": ([\d,]+)</title>", detail["pane"])
    assert sum(int(count.replace(",", "")) for count in counts) == array.size - 1
    readings = dict(zip(detail["heat"]["indices"], detail["heat"]["texts"], strict=True))
    assert readings[np.ravel_multi_index((17, 3, 99), array.shape)] == "NaN"
    assert np.nanargmax(array) in readings


def test_whole_numbers_and_shares_are_not_rounded_into_others(tmp_path):
    array = np.zeros(10_000, np.int64)
    array[5] = 2**62 + 12345
    checkpoint.save(tmp_path / "a", {"ints": array, "floats": np.array([123456.0])})
    widget = browse(tmp_path / "a")
    shown = shown_figures(widget.detail["pane"])
    assert (shown["max"], shown["zeros"]) == (str(array[5]), "99.99%")
    widget.selected = "floats"
    assert widget.detail["heat"]["texts"] == ["123456"]


@pytest.mark.browser
def test_a_sample_says_so_at_each_figure_and_offers_a_scan(page, server, tmp_path):
    array = np.ones((4096, 512), np.float16)
    array[200, 7], array[201, 9] = 100, np.nan
    mount(page, browse(publish(server, tmp_path, "a", {"x": array}), CachingFileSystem()))
    expect(figure(page, "max in sample")).to_have_text("1")
    expect(figure(page, "NaN or infinite in sample")).to_have_text("0")
    page.get_by_role("button", name="Scan all 4 MiB").click()
    expect(figure(page, "max")).to_have_text("100")
    expect(figure(page, "NaN or infinite")).to_have_text("1")
    expect(page.locator(".ads-detail")).not_to_contain_text("sample")


@pytest.mark.parametrize("where", ["local", "remote"])
def test_files_that_are_saved_again_replace_the_old_run(server, tmp_path, where):
    def save_run(gain):
        urls = [publish(server, tmp_path, f"{n}", {"w": WEIGHTS * n * gain}) for n in (1, 2, 3)]
        return urls if where == "remote" else [tmp_path / f"{n}" for n in (1, 2, 3)]

    widget = browse(save_run(1000), CachingFileSystem())
    fresh = browse(save_run(1), CachingFileSystem())
    widget.step = fresh.step = 1
    assert widget.detail["pane"] == fresh.detail["pane"]


@pytest.mark.browser
def test_reloading_finds_new_steps(page, run):
    mount(page, browse(run))
    checkpoint.save(run / "step11.safetensors", {"w": WEIGHTS * np.nan})
    page.get_by_role("button", name="Reload").click()
    expect(page.locator(".ads-position")).to_have_text("1 of 4")
    expect(page.get_by_label("Trend").locator("circle")).to_have_count(1)


@pytest.mark.browser
def test_a_network_error_keeps_the_list_and_can_be_retried(page, server, tmp_path):
    url = publish(server, tmp_path, "a", {"w": WEIGHTS, "bias": np.full(3, 7)})
    mount(page, browse(url, CachingFileSystem(retries=0)))
    server.faults.append(503)
    page.get_by_role("button", name="bias").click()
    expect(page.get_by_role("alert")).to_contain_text("503")
    expect(page.locator("tbody tr")).to_have_count(2)
    page.get_by_role("button", name="Try again").click()
    expect(figure(page, "max")).to_have_text("7")


def test_a_folder_opens_although_its_first_file_is_damaged(run):
    (run / "step1.safetensors").write_bytes(b"")
    widget = browse(run)
    assert (widget.step, shown_figures(widget.detail["pane"])["max"]) == (1, "4")
    with pytest.raises(checkpoint.DamagedFileError):
        browse(run / "step1.safetensors")


@pytest.mark.browser
@pytest.mark.parametrize("honours_range", [True, False])
def test_the_cache_widget_agrees_with_the_servers_log(page, server, honours_range):
    server.honours_range = honours_range
    url, kib = server.put("a", noise(768 * 1024)), 1024
    fs = CachingFileSystem(retries=0)
    fs.cat_file(url, 0, 256 * kib)
    mount(page, widget := watch_cache(fs))
    live, on_disk = page.locator(".ads-live"), 256 if honours_range else 768
    expect(figure(live, "fetched")).to_have_text(f"{server.bytes_sent // kib} KiB")
    expect(figure(live, "hits")).to_have_text("0")
    expect(live).to_contain_text(f"8 of 24 blocks in memory · {on_disk} KiB on disk")
    expect(live.locator(".ads-cell .ads-on-disk")).to_have_count(on_disk // 32)
    widget.close()


@pytest.mark.browser
def test_the_cache_widget_shows_the_disk_tier_and_a_failed_read(page, server):
    url = server.put("a", noise(2**20))
    CachingFileSystem().cat_file(url, 0, 2**19)
    server.requests.clear()
    fs = CachingFileSystem(retries=0)
    file = fs.open(url)
    file.read(2**19)
    server.faults.append(503)
    with pytest.raises(NetworkError):
        file.read()
    mount(page, widget := watch_cache(fs))
    live = page.locator(".ads-live")
    expect(figure(live, "from disk")).to_have_text("512 KiB")
    expect(figure(live, "fetched")).to_have_text(f"{server.bytes_sent // 1024} KiB")
    expect(figure(live, "failed reads")).to_have_text("1")
    expect(page.locator(".ads-reads tbody tr").first).to_contain_text("failed: NetworkError")
    widget.close()


@pytest.mark.browser
def test_still_pictures_need_no_script_and_show_no_folder(page, run):
    fs = CachingFileSystem()
    widgets = [browse(run, fs), watch_cache(fs)]
    widgets[0].step = 2
    shown = "".join(widget._repr_mimebundle_()[0]["text/html"] + repr(widget) for widget in widgets)
    assert str(run) not in shown and "<script" not in shown and "<button" not in shown
    page.set_content(shown)
    expect(figure(page, "max")).to_have_text("20")
    expect(figure(page, "misses").first).to_have_text(str(fs.stats.misses))
    for name in ("Histogram", "Trend", "Heat map", "Hit rate by budget"):
        assert page.get_by_alt_text(name).evaluate("image => image.decode().then(() => true)")
    widgets[1].close()


def test_a_long_file_says_how_many_blocks_share_a_cell():
    cache = small_cache()
    cache.read("long", 16 * 100_000, 1)
    widget = watch_cache(cache)
    assert "blocks per cell" in widget.picture()
    widget.close()
