import json
import re
import shutil
from contextlib import contextmanager

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import sync_playwright
from report_models import corpus, timed_model

from mist_dist import KernelTopicModel, Mist
from mist_dist.errors import InputError
from mist_dist.report import render


@pytest.fixture(scope="module")
def opened(tmp_path_factory):
    """Opens a page in Chromium, and fails if it raises an error or asks for any other file."""
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if not chromium:
        pytest.skip("needs chromium on PATH")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=["--disable-gpu"])
        window = browser.new_context(offline=True)

        @contextmanager
        def open_page(html):
            file = tmp_path_factory.mktemp("page") / "report.html"
            file.write_text(html, encoding="utf-8")
            page, problems, requests = window.new_page(), [], []
            page.on("pageerror", problems.append)
            page.on("console", lambda line: line.type == "error" and problems.append(line.text))
            page.on("request", lambda r: r.url.startswith("blob:") or requests.append(r.url))
            page.goto(file.as_uri())
            page.wait_for_selector("body[data-ready]")
            yield page
            page.close()
            assert problems == [] and {url.split("#")[0] for url in requests} == {file.as_uri()}

        yield open_page
        browser.close()


@pytest.fixture(scope="module")
def html():
    return render(timed_model().fitted_, title="Planted news")


@pytest.fixture
def page(opened, html):
    with opened(html) as page:
        yield page


def traces(page, plot):
    return page.evaluate("id => document.getElementById(id).data", plot)


def drawn(page):
    return set(page.eval_on_selector_all(".js-plotly-plot", "plots => plots.map(p => p.id)"))


def assert_same(shown, figure):
    assert len(shown) == len(figure.data)
    for trace, expected in zip(shown, figure.to_dict()["data"], strict=True):
        for key, value in expected.items():
            if key in "xy" and isinstance(value[0], float):
                np.testing.assert_allclose(trace[key], value, rtol=3e-3, atol=5e-5)
            else:
                assert trace[key] == value


def test_the_page_draws_the_same_figures_as_python(page):
    plots = timed_model().plots
    page.click("#list [data-topic='2']")
    page.fill("#query", "INTERNET")
    assert page.inner_text("#topic-id") == "2"
    assert page.inner_text("#list [data-topic='2'] .label") == plots.labels[2]
    assert_same(traces(page, "overview"), plots.overview())
    assert_same(traces(page, "shares"), plots.trends(2))
    assert_same(traces(page, "words"), plots.words(2))
    assert_same(traces(page, "changes"), plots.changes(2))
    assert_same(traces(page, "partners"), plots.partners(2))
    assert_same(traces(page, "usage"), plots.usage("internet"))
    assert_same(traces(page, "training-1"), plots.training("elbo"))


def test_sliders_reach_the_first_time(page):
    model, first = timed_model(), str(corpus()["time"].min())
    page.click("#list [data-topic='1']")
    page.fill("#time-slider", "0")
    page.fill("#matrix-time", "0")
    assert page.get_attribute("#time-slider", "aria-valuetext") == first
    assert page.inner_text("#words-at") == page.inner_text("#matrix-at") == first
    assert_same(traces(page, "words"), model.plots.words(1, at=first))
    assert (
        traces(page, "matrix")[0]["z"] == model.plots.correlations(first).to_dict()["data"][0]["z"]
    )


def test_representative_documents_are_the_topics_own(page):
    page.click("#list [data-topic='0']")
    ids = [source.split(" · ")[0] for source in page.locator("#examples cite").all_inner_texts()]
    assert len(set(ids)) == 5
    assert (timed_model().transform(corpus().query("id in @ids"))[:, 0] > 0.8).all()


def test_search(page):
    page.fill("#query", "teleg")
    page.click("#suggestions button")
    assert page.inner_text(".word") == "telegraph"
    nearest = timed_model().nearest_words("telegraph", 12)["word"]
    assert page.locator("#neighbours button").all_inner_texts() == list(nearest)
    page.fill("#query", "zebra")
    assert "Not among" in page.inner_text("#suggestions") and not page.is_visible("#usage")


def test_the_legend_opens_a_topic(page):
    entry = page.locator("#overview .legend .traces").last
    topic = entry.text_content().split()[0]
    entry.click()
    page.wait_for_function("id => document.getElementById('topic-id').textContent == id", arg=topic)


def point(page, plot, x, y):
    """Where on the screen a plot has those values."""
    page.locator(f"#{plot}").evaluate("node => node.scrollIntoView({behavior: 'instant'})")
    script = """([id, x, y]) => {
        const node = document.getElementById(id), box = node.getBoundingClientRect();
        const {xaxis, yaxis} = node._fullLayout;
        return [box.left + xaxis._offset + xaxis.d2p(x), box.top + yaxis._offset + yaxis.d2p(y)];
    }"""
    return page.evaluate(script, [plot, x, y])


@pytest.mark.parametrize("height", [0.12, 0.5, 0.88])
def test_the_pointer_picks_the_layer_that_it_is_in(page, height):
    below = 0
    for layer in traces(page, "overview"):
        place = len(layer["x"]) // 2
        page.mouse.move(
            *point(page, "overview", layer["x"][place], below + height * layer["y"][place])
        )
        page.locator("#overview .hovertext", has_text=layer["name"][:12]).wait_for(timeout=5000)
        page.mouse.down()
        page.mouse.up()
        page.wait_for_url(f"**#topic={layer['meta']}&time={layer['x'][place][:4]}*", timeout=5000)
        page.wait_for_timeout(700)  # for the scrolling, and so that clicks are not double
        below += layer["y"][place]


def test_the_address_holds_the_view(page):
    page.fill("#time", "2013-05")
    page.press("#time", "Enter")
    page.click("#list [data-topic='1']")
    page.fill("#query", "telegraph")
    page.click("#list [data-topic='3']")
    page.reload()
    page.wait_for_selector("body[data-ready]")
    assert (page.inner_text("#topic-id"), page.inner_text(".word")) == ("3", "telegraph")
    page.go_back()
    page.wait_for_function("() => document.getElementById('topic-id').textContent == '1'")
    shown = page.inner_text("#leaders-at")
    assert shown.startswith("2013-05") and page.inner_text("#words-at").startswith("2013-05")
    leader = timed_model().trends(shown).nlargest(1, "share")
    assert page.inner_text("#leaders button").startswith(str(leader["topic"].item()))
    assert page.inner_text("#examples cite").split(" · ")[1][:4] in ("2012", "2013")


def test_a_click_on_the_trend_chooses_its_time(page):
    page.mouse.click(*point(page, "shares", "2007-07-01", 0.1))
    assert page.input_value("#time").startswith("2007-0")


def test_saved_files_name_what_they_show(page):
    page.click("#list [data-topic='2']")
    saved = []
    for button in "Save as PNG", "Save the numbers as CSV":
        with page.expect_download() as download:
            page.locator(f"#shares [data-title='{button}']").dispatch_event("click")
        saved.append(download.value)
    assert re.fullmatch(r"Planted-news-topic-2-.*share-over-time\.png", saved[0].suggested_filename)
    numbers = pd.read_csv(saved[1].path()).query("measure == 'upper'")["value"]
    np.testing.assert_allclose(numbers, timed_model().trends().query("topic == 2").upper, 1e-3)


def test_the_filter_a_phrase_and_the_pairs(page):
    page.fill("#filter", "t2_")
    assert page.locator("#list button:visible").count() == 1
    page.fill("#query", "Internet-19 prices")
    assert page.inner_text(".word") == "internet"
    assert page.locator("#strongest tr").count() == page.locator("#changed tr").count() == 6


def test_a_phone_gets_a_wide_matrix_and_plots_that_let_it_scroll(page):
    page.set_viewport_size({"width": 390, "height": 800})
    page.wait_for_function("() => document.getElementById('matrix')._fullLayout.width < 390")
    assert page.evaluate("document.getElementById('matrix')._fullLayout.xaxis._length") > 220
    assert page.evaluate("document.getElementById('shares')._fullLayout.dragmode") is False
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    page.set_viewport_size({"width": 1280, "height": 800})
    page.locator("#overview .legend").wait_for()


def test_users_text_stays_text(opened):
    words = ["</script>", "<b>bold</b>", "<img src=x>", "<!--", "&lt;", "$x$", "%{y}", "{{7*7}}"]
    words += ["1990", '"quoted"']
    rows = pd.DataFrame({"id": [f"<i>{row}</i>" for row in range(30)], "time": range(30)})
    model = Mist(2, epochs=0.5).fit(rows.assign(text=[words] * 30))
    with opened(render(model.fitted_)) as page:
        assert sorted(page.locator("#words .ytick").all_text_contents()) == sorted(words)
        legend = page.locator("#overview .legendtext").all_text_contents()
        assert sorted(legend) == [f"{k} · {label}" for k, label in enumerate(model.plots.labels)]
        assert page.locator("#examples p").first.inner_text() == " ".join(words)
        assert page.locator("#examples cite").first.inner_text().startswith("<i>")
        assert page.locator("main b, main i, main img").count() == 0
        assert_same(traces(page, "words"), model.plots.words(int(page.inner_text("#topic-id"))))


ALWAYS = {"overview", "words", "usage", "training-0", "training-1"}


def test_a_product_model_without_correlations_on_zoned_timestamps(opened):
    times = pd.date_range("2020-03-01 09:00", periods=100, freq="min", tz="Asia/Tokyo")
    model = Mist(3, epochs=1, likelihood="product", settings={"model.correlations": False})
    with opened(render(model.fit(corpus()["text"][:100], times).fitted_)) as page:
        assert drawn(page) == ALWAYS | {"shares", "changes", "trajectory"}
        assert traces(page, "shares")[0]["x"][0] == "2020-03-01 09:00:00"
        assert page.inner_text("h1") == "3 topics, 2020-03-01 09:00 to 2020-03-01 10:39"


def test_one_distinct_time(opened):
    model = Mist(3, epochs=1).fit(corpus()["text"][:100], [1999] * 100)
    with opened(render(model.fitted_)) as page:
        assert drawn(page) == ALWAYS | {"matrix"}
    with pytest.raises(InputError, match="more than one time"):
        model.plots.trends()


@pytest.mark.parametrize("timed", [False, True])
def test_a_kernel_topic_model_with_metadata(opened, timed):
    rows = corpus()[:100]
    metadata = pd.DataFrame({"party": ["<b>Left</b>", "Right"] * 50, "age": range(100)})
    model = KernelTopicModel(3, epochs=1)
    model.fit(rows["text"], rows["time"] if timed else None, metadata=metadata)
    with opened(render(model.fitted_)) as page:
        assert ("shares" in drawn(page)) == timed and "changes" not in drawn(page)
        topic = int(page.inner_text("#topic-id"))
        plot = page.locator("#own-effects > div", has_text="By party").locator(".plot").first
        assert sorted(plot.locator(".ytick").all_text_contents()) == ["<b>Left</b>", "Right"]
        assert_same(plot.evaluate("plot => plot.data"), model.plots.effects(topic, "party"))
    table = model.effects().query("topic == @topic and feature == 'party'")
    shares = model.plots.effects(topic, "party").data[0].x
    np.testing.assert_allclose(shares, table["share"], rtol=1e-3)


def test_200_topics_and_a_large_vocabulary_fit_in_10_mb():
    random = np.random.default_rng(0)
    text = [[f"長い言葉{n}" for n in row] for row in random.integers(12_000, size=(1200, 50))]
    model = Mist(200, epochs=0.04, min_df=1).fit(text, np.arange(1200))
    html = render(model.fitted_)
    assert len(html.encode()) < 10_000_000
    assert f"holds 5,000 of the {len(model.vocabulary_):,} words" in html
    data = json.loads(re.search(r'type="application/json">(.*?)</script>', html)[1])
    assert len(data["topics"]) == 200 and len(data["overview"]["series"]) == 21
    assert len({topic["series"]["colour"] for topic in data["topics"]}) == 200
