"""The live page, and the same figures for Prometheus."""

import http.client
import itertools
import os
import shutil
import time
from urllib.parse import urlsplit

import pytest
from live import until

import fanfold as ff
from fanfold import stream


def get(url, path, **headers):
    connection = http.client.HTTPConnection(urlsplit(url).netloc, timeout=10)
    try:
        connection.request("GET", path, headers=headers)
        response = connection.getresponse()
        return response.status, response.read().decode()
    finally:
        connection.close()


@pytest.fixture
def running():
    def readings():
        for number in itertools.count():
            yield number % 5, "broken" if number == 3 else number
            if number % 200 == 199:
                time.sleep(0.01)

    topology = stream.Topology("sensors")
    cleaned = topology.bolt(
        "clean", lambda each: (each[0], each[1] + 0.5), topology.spout("readings", readings())
    )
    means = topology.bolt(
        "means", stream.window(ff.mean, 500, key=0, value=1), cleaned.fields(0), parallelism=2
    )
    topology.sink("store", lambda window: None, means.global_())
    topology.sink("audit", lambda each: None, means.late, cleaned)
    topology.dead_letters(lambda letter: None)
    with topology.start(page=0) as running:
        until(lambda: running.metrics()["dead-letters"].acked)
        yield running


def test_the_page_is_on_loopback_and_answers_only_to_its_own_name(running):
    assert running.url.startswith("http://127.0.0.1:")
    assert [get(running.url, path)[0] for path in ("/", "/status.json", "/../server.py")] == [200, 200, 404]
    assert get(running.url, "/", Host="elsewhere.example")[0] == 403


def test_a_port_that_is_taken_or_wrong_is_named(running):
    topology = stream.Topology("second")
    topology.spout("in", [])
    with pytest.raises(ff.ServerError, match="cannot serve the page"):
        topology.start(page=urlsplit(running.url).port)
    with pytest.raises(ff.InputError, match="such as 8080"):
        topology.start(page=True)


@pytest.mark.suite("stream")
def test_prometheus_reads_the_same_figures(running):
    from prometheus_client.parser import text_string_to_metric_families

    before, text, after = running.metrics(), get(running.url, "/metrics")[1], running.metrics()
    samples = [each for family in text_string_to_metric_families(text) for each in family.samples]
    clean = {
        (each.name, each.labels.get("le")): each.value
        for each in samples
        if each.labels["component"] == "clean"
    }
    assert clean["fanfold_failed_total", None] == 1
    assert before["clean"].emitted <= clean["fanfold_emitted_total", None] <= after["clean"].emitted
    buckets = [count for (_, bound), count in clean.items() if bound]
    assert buckets == sorted(buckets) and buckets[-2] == buckets[-1] == clean["fanfold_acked_total", None]


@pytest.mark.suite("stream")
def test_chromium_shows_the_graph_the_totals_and_moving_charts(running):
    from playwright.sync_api import expect, sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page, errors = browser.new_page(viewport={"width": 1200, "height": 900}), []
        page.on("pageerror", lambda error: errors.append(error))
        page.on("console", lambda message: errors.append(message.text) if message.type == "error" else None)
        page.goto(running.url)
        expect.set_options(timeout=30_000)
        expect(page.locator("h1")).to_have_text("sensors")
        expect(page.locator(".node .title")).to_have_text(["readings", "clean", "means", "store", "audit"])
        expect(page.locator("#graph")).to_contain_text("late, shuffle")
        row = page.locator("#totals tr").nth(1).locator("td")
        expect(row.nth(4)).to_have_text("1")
        expect(row.nth(3)).not_to_have_text(row.nth(3).inner_text())
        page.wait_for_selector("path.p99[d*='L']", state="attached")
        if picture := os.environ.get("FANFOLD_SCREENSHOT"):
            page.wait_for_timeout(8000)
            page.screenshot(path=picture)
        assert errors == []
        running.stop()
        expect(page.locator("#state")).to_contain_text("Not answering")
        browser.close()
